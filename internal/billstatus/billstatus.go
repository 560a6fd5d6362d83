// Package billstatus keeps in a ConfigMap why the manager cannot read a provider's bill, where `nebula doctor` finds it.
package billstatus

import (
	"context"
	"encoding/json"

	corev1 "k8s.io/api/core/v1"
	corev1apply "k8s.io/client-go/applyconfigurations/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/internal/inert"
	"github.com/nebula-gitops/nebula/providers"
)

const configMapName = "nebula-bills"

// Status is the outcome of the last read of one provider's bill. It is zero after a success.
type Status struct {
	Error string `json:"error,omitempty"`
	// Refused means that a right, a plan or a setting was missing.
	Refused bool `json:"refused,omitempty"`
}

// Of returns the status for the error of a read, which may be nil.
func Of(err error) Status {
	if err == nil {
		return Status{}
	}
	return Status{Error: inert.Message(err.Error()), Refused: providers.Refused(err, providers.Unauthorized)}
}

// Write stores one provider's status, and leaves the others alone.
func Write(ctx context.Context, cluster client.Writer, provider string, status Status) error {
	// A Status always encodes.
	text, _ := json.Marshal(status)
	configMap := corev1apply.ConfigMap(configMapName, v1alpha1.Namespace).WithData(map[string]string{provider: string(text)})
	return cluster.Apply(ctx, configMap, client.FieldOwner("nebula-"+provider), client.ForceOwnership)
}

// Read returns false if the manager has not tried to read the provider's bill.
func Read(ctx context.Context, cluster client.Reader, provider string) (Status, bool, error) {
	var configMap corev1.ConfigMap
	err := cluster.Get(ctx, client.ObjectKey{Namespace: v1alpha1.Namespace, Name: configMapName}, &configMap)
	text, tried := configMap.Data[provider]
	if !tried {
		return Status{}, false, client.IgnoreNotFound(err)
	}
	var status Status
	err = json.Unmarshal([]byte(text), &status)
	return status, true, err
}
