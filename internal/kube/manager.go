package kube

import (
	"context"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
)

// LeaseDuration is how long the manager's lease lasts without being renewed.
const LeaseDuration = time.Minute

// ManagerRuns reports whether some manager holds the lease, and keeps renewing it.
func ManagerRuns(ctx context.Context, cluster client.Reader, now time.Time) (bool, error) {
	var lease coordinationv1.Lease
	err := cluster.Get(ctx, client.ObjectKey{Namespace: v1alpha1.Namespace, Name: v1alpha1.LeaseName}, &lease)
	held := ptr.Deref(lease.Spec.HolderIdentity, "") != ""
	renewed := lease.Spec.RenewTime != nil && now.Sub(lease.Spec.RenewTime.Time) <= LeaseDuration
	return held && renewed, client.IgnoreNotFound(err)
}
