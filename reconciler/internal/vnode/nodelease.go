package vnode

import (
	"context"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/component-helpers/apimachinery/lease"
	"k8s.io/utils/clock"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
)

// These are a kubelet's.
const (
	leaseSeconds  = 40
	renewInterval = 10 * time.Second
)

// heartbeat renews one Node's Lease.
type heartbeat struct {
	node types.UID
	stop context.CancelFunc
}

// ensureHeartbeat starts a heartbeat unless the Node has one.
func (c *NodeController) ensureHeartbeat(ctx context.Context, node *corev1.Node) {
	if old, started := c.heartbeats[node.Name]; started {
		if old.node == node.UID {
			return
		}
		old.stop()
	}

	owner := metav1.OwnerReference{APIVersion: "v1", Kind: "Node", Name: node.Name, UID: node.UID}
	sign := func(lease *coordinationv1.Lease) error {
		lease.OwnerReferences = []metav1.OwnerReference{owner}
		// Admission renews the Lease for a while after this time.
		metav1.SetMetaDataAnnotation(&lease.ObjectMeta, v1alpha1.ManagerRenewedAnnotation, lease.Spec.RenewTime.UTC().Format(time.RFC3339))
		return nil
	}
	renewer := lease.NewController(clock.RealClock{}, c.Clientset, node.Name, leaseSeconds, nil, renewInterval,
		node.Name, corev1.NamespaceNodeLease, sign)
	// The heartbeat lasts until the process exits. A shutdown may wait for launches for longer than the
	// Node's Lease lasts, and Kubernetes would then mark all of the Node's Pods unready.
	beating, stop := context.WithCancel(context.WithoutCancel(ctx))
	c.heartbeats[node.Name] = heartbeat{node: node.UID, stop: stop}
	go renewer.Run(beating)
}
