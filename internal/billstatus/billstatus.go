// Package billstatus keeps in a ConfigMap why the manager cannot read a provider's bill, and what leaks the bills show, where `nebula doctor` finds it.
package billstatus

import (
	"context"
	"encoding/json"

	corev1 "k8s.io/api/core/v1"
	corev1apply "k8s.io/client-go/applyconfigurations/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/catalog"
	"github.com/nebula-gitops/nebula/internal/inert"
	"github.com/nebula-gitops/nebula/providers"
)

const (
	configMapName = "nebula-bills"
	// leaksKey is the name of no provider.
	leaksKey = "leaks"
)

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

// Leak is a resource of this install that was billed with no run.
type Leak struct {
	Provider string        `json:"provider"`
	Resource string        `json:"resource"`
	USD      catalog.Money `json:"usd"`
}

// Write stores one provider's status, and leaves the others alone.
func Write(ctx context.Context, cluster client.Writer, provider string, status Status) error {
	return write(ctx, cluster, provider, status)
}

// Read returns false if the manager has not tried to read the provider's bill.
func Read(ctx context.Context, cluster client.Reader, provider string) (Status, bool, error) {
	return read[Status](ctx, cluster, provider)
}

// WriteLeaks replaces the list of leaks.
func WriteLeaks(ctx context.Context, cluster client.Writer, leaks []Leak) error {
	return write(ctx, cluster, leaksKey, leaks)
}

// ReadLeaks returns false if the manager has had no bill to look through.
func ReadLeaks(ctx context.Context, cluster client.Reader) ([]Leak, bool, error) {
	return read[[]Leak](ctx, cluster, leaksKey)
}

func write[Value any](ctx context.Context, cluster client.Writer, key string, value Value) error {
	// These values always encode.
	text, _ := json.Marshal(value)
	configMap := corev1apply.ConfigMap(configMapName, v1alpha1.Namespace).WithData(map[string]string{key: string(text)})
	return cluster.Apply(ctx, configMap, client.FieldOwner("nebula-"+key), client.ForceOwnership)
}

func read[Value any](ctx context.Context, cluster client.Reader, key string) (Value, bool, error) {
	var configMap corev1.ConfigMap
	err := cluster.Get(ctx, client.ObjectKey{Namespace: v1alpha1.Namespace, Name: configMapName}, &configMap)
	var value Value
	text, found := configMap.Data[key]
	if !found {
		return value, false, client.IgnoreNotFound(err)
	}
	err = json.Unmarshal([]byte(text), &value)
	return value, true, err
}
