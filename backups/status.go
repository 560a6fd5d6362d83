package backups

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	corev1apply "k8s.io/client-go/applyconfigurations/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
)

// statusName is the ConfigMap in which `nebula doctor` finds the Status.
const statusName = "nebula-backups"

// Status is the outcome of the manager's last pass over the bucket. It is zero before the first.
type Status struct {
	// LastBackup is the time of the ledger's newest copy.
	LastBackup time.Time
	// Error is empty after a success.
	Error string
}

// ReadStatus reads the status from the cluster.
func ReadStatus(ctx context.Context, cluster client.Reader) (Status, error) {
	var configMap corev1.ConfigMap
	err := cluster.Get(ctx, client.ObjectKey{Namespace: v1alpha1.Namespace, Name: statusName}, &configMap)
	status := Status{Error: configMap.Data["error"]}
	// A time that does not parse reads as none.
	status.LastBackup, _ = time.Parse(time.RFC3339, configMap.Data["lastBackup"])
	return status, client.IgnoreNotFound(err)
}

func writeStatus(ctx context.Context, cluster client.Writer, status Status) error {
	data := map[string]string{"error": status.Error}
	if !status.LastBackup.IsZero() {
		data["lastBackup"] = status.LastBackup.UTC().Format(time.RFC3339)
	}
	configMap := corev1apply.ConfigMap(statusName, v1alpha1.Namespace).WithData(data)
	return cluster.Apply(ctx, configMap, client.FieldOwner("nebula"), client.ForceOwnership)
}
