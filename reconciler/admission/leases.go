package admission

import (
	"context"
	"errors"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/internal/kube"
	"github.com/nebula-gitops/nebula/reconciler/internal/waits"
)

const (
	leaseInterval = 5 * time.Second
	// leaseOverdue is past the manager's own 10 s, and well within the 40 s after which Kubernetes may give a Node up.
	leaseOverdue = 15 * time.Second
	// maxOutage bounds how long Pods count as ready while nobody follows their probes.
	maxOutage = 30 * time.Minute
)

// leaseKeeper renews the virtual Nodes' Leases while the manager does not. A Node whose Lease
// lapses turns all its Pods unready, which would take them out of their Services while they still serve.
type leaseKeeper struct {
	// nodes may be a cache, and cluster must not be.
	nodes   client.Reader
	cluster client.Client
	clock   clock.Clock
}

func (k leaseKeeper) run(ctx context.Context) {
	waits.Every(ctx, k.clock, leaseInterval, func(ctx context.Context) {
		// One call that hangs must not let the Leases lapse.
		call, cancel := context.WithTimeout(ctx, leaseInterval)
		defer cancel()
		if err := k.renewAll(call); err != nil && ctx.Err() == nil {
			log.FromContext(ctx).Error(err, "The virtual Nodes' Leases were not checked")
		}
	})
}

func (k leaseKeeper) renewAll(ctx context.Context) error {
	var nodes corev1.NodeList
	if err := k.nodes.List(ctx, &nodes, client.HasLabels{v1alpha1.ProviderLabel}, client.UnsafeDisableDeepCopy); err != nil {
		return err
	}
	var failures []error
	for _, node := range nodes.Items {
		if node.Name == v1alpha1.NodeName(node.Labels[v1alpha1.ProviderLabel]) {
			// A conflict means that another replica, or the manager, came first.
			failures = append(failures, kube.IgnoreStale(k.renew(ctx, node.Name)))
		}
	}
	return errors.Join(failures...)
}

func (k leaseKeeper) renew(ctx context.Context, node string) error {
	var lease coordinationv1.Lease
	if err := k.cluster.Get(ctx, client.ObjectKey{Namespace: corev1.NamespaceNodeLease, Name: node}, &lease); err != nil {
		return err
	}
	now := k.clock.Now()
	// A Lease that no manager has signed gets the zero time, which is long ago.
	byManager, _ := time.Parse(time.RFC3339, lease.Annotations[v1alpha1.ManagerRenewedAnnotation])
	if now.Sub(byManager) > maxOutage || lease.Spec.RenewTime == nil || now.Sub(lease.Spec.RenewTime.Time) < leaseOverdue {
		return nil
	}
	lease.Spec.RenewTime = new(metav1.NewMicroTime(now))
	return k.cluster.Update(ctx, &lease)
}
