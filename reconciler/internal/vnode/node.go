package vnode

import (
	"context"
	"errors"
	"net"
	"slices"
	"strings"
	"time"

	vknode "github.com/virtual-kubelet/virtual-kubelet/node"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/record"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/internal/kube"
	"github.com/nebula-gitops/nebula/providers"
	"github.com/nebula-gitops/nebula/reconciler/internal/watch"
)

// NodeController keeps a virtual Node for each provider that is enabled.
type NodeController struct {
	// Client reads from the cache, and Live from the API server.
	Client client.Client
	Live   client.Reader
	// Clientset is for virtual-kubelet, which makes the heartbeats.
	Clientset kubernetes.Interface
	// Providers has those that are enabled, by name.
	Providers map[string]providers.Provider
	// KubeletAddress is where the API server reaches the Kubelet.
	KubeletAddress *net.TCPAddr
	Events         record.EventRecorder
	Clock          clock.PassiveClock
	// Recheck is the time between looks at each Node.
	Recheck time.Duration

	// heartbeats goes by provider. It needs no lock, as the controller has a single worker.
	heartbeats map[string]heartbeat
}

// heartbeat is virtual-kubelet's controller of one Node's status and Lease.
type heartbeat struct {
	node types.UID
	done <-chan struct{}
	stop context.CancelFunc
}

// SetupWithManager adds the controller to the manager.
func (c *NodeController) SetupWithManager(mgr manager.Manager) error {
	c.heartbeats = map[string]heartbeat{}
	// A Node that does not exist yet has no event of its own.
	enabled := source.Func(func(_ context.Context, queue watch.Queue[reconcile.Request]) error {
		for name := range c.Providers {
			queue.Add(reconcile.Request{NamespacedName: client.ObjectKey{Name: v1alpha1.NodeName(name)}})
		}
		return nil
	})
	return builder.ControllerManagedBy(mgr).
		For(&corev1.Node{}).
		WatchesRawSource(enabled).
		WithOptions(controller.Options{RateLimiter: watch.Retries[reconcile.Request](c.Recheck)}).
		Complete(c)
}

// Reconcile creates, repairs or lets go of one Node.
func (c *NodeController) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	provider, virtual := strings.CutPrefix(request.Name, v1alpha1.NodeName(""))
	if !virtual {
		return reconcile.Result{}, nil
	}
	// The read is live, because the cache misses a Node that has lost its label.
	var node corev1.Node
	err := c.Live.Get(ctx, request.NamespacedName, &node)
	switch {
	case err == nil:
		err = c.maintain(ctx, provider, &node)
	case apierrors.IsNotFound(err) && c.Providers[provider] != nil:
		err = c.Client.Create(ctx, c.newNode(provider))
	default:
		return reconcile.Result{}, client.IgnoreNotFound(err)
	}
	if kube.IgnoreStale(err) != nil {
		return reconcile.Result{}, err
	}
	return reconcile.Result{RequeueAfter: c.Recheck}, nil
}

func (c *NodeController) maintain(ctx context.Context, provider string, node *corev1.Node) error {
	if c.Providers[provider] != nil {
		// A repair that fails must not hold up the heartbeat.
		repairErr := c.repair(ctx, provider, node)
		heartbeatErr := c.ensureHeartbeat(ctx, provider, node)
		if err := errors.Join(repairErr, heartbeatErr); err != nil {
			return err
		}
	}
	return c.finishDeletion(ctx, provider, node)
}

// repair puts back the taint and the finalizer. The heartbeat sees to the rest.
func (c *NodeController) repair(ctx context.Context, provider string, node *corev1.Node) error {
	taint := taintOf(provider)
	lacksTaint := !slices.ContainsFunc(node.Spec.Taints, func(other corev1.Taint) bool { return other.MatchTaint(&taint) })
	lacksFinalizer := node.DeletionTimestamp == nil && !controllerutil.ContainsFinalizer(node, v1alpha1.NodeFinalizer)
	if !lacksTaint && !lacksFinalizer {
		return nil
	}

	before := node.DeepCopy()
	if lacksTaint {
		node.Spec.Taints = append(node.Spec.Taints, taint)
	}
	if lacksFinalizer {
		controllerutil.AddFinalizer(node, v1alpha1.NodeFinalizer)
	}
	return c.Client.Patch(ctx, node, kube.GuardedPatch(before))
}

// finishDeletion lets a deleted Node go only when its provider has no claim. Kubernetes
// deletes the Pods of a Node that is gone, and the manager might crash before it has made a new one.
func (c *NodeController) finishDeletion(ctx context.Context, provider string, node *corev1.Node) error {
	if node.DeletionTimestamp == nil || !controllerutil.ContainsFinalizer(node, v1alpha1.NodeFinalizer) {
		return nil
	}
	var claims v1alpha1.NodeClaimList
	if err := c.Client.List(ctx, &claims, client.UnsafeDisableDeepCopy); err != nil {
		return err
	}
	if slices.ContainsFunc(claims.Items, func(claim v1alpha1.NodeClaim) bool { return claim.Spec.Provider == provider }) {
		c.Events.Event(node, corev1.EventTypeNormal, "DeletionDeferred", "the Node stays in service until its provider has no NodeClaim")
		return nil
	}
	before := node.DeepCopy()
	controllerutil.RemoveFinalizer(node, v1alpha1.NodeFinalizer)
	return c.Client.Patch(ctx, node, kube.GuardedPatch(before))
}

// ensureHeartbeat starts a heartbeat unless a sound one runs. A new one writes the
// Node's status at once, where the old one would wait for up to a minute.
func (c *NodeController) ensureHeartbeat(ctx context.Context, provider string, node *corev1.Node) error {
	if old, started := c.heartbeats[provider]; started {
		if old.running() && old.node == node.UID && isReady(node) {
			return nil
		}
		old.stop()
	}

	// The naive provider's ping always succeeds. That is right, as a cloud's outage says nothing about running Pods.
	leases := c.Clientset.CoordinationV1().Leases(corev1.NamespaceNodeLease)
	beater, err := vknode.NewNodeController(vknode.NaiveNodeProvider{}, c.newNode(provider), c.Clientset.CoreV1().Nodes(),
		vknode.WithNodeEnableLeaseV1(leases, 0))
	if err != nil {
		return err
	}
	// The heartbeat lasts until the process exits. A shutdown may wait for launches for longer than the
	// Node's Lease lasts, and Kubernetes would then mark all of the Node's Pods unready.
	beating, stop := context.WithCancel(context.WithoutCancel(ctx))
	c.heartbeats[provider] = heartbeat{node: node.UID, done: beater.Done(), stop: stop}
	// Err has the error of Run.
	go func() { _ = beater.Run(beating) }()
	select {
	case <-beater.Ready():
		return nil
	case <-beater.Done():
		return beater.Err()
	case <-ctx.Done():
		return nil
	}
}

func (h heartbeat) running() bool {
	select {
	case <-h.done:
		return false
	default:
		return true
	}
}

func isReady(node *corev1.Node) bool {
	return slices.ContainsFunc(node.Status.Conditions, func(condition corev1.NodeCondition) bool {
		return condition.Type == corev1.NodeReady && condition.Status == corev1.ConditionTrue
	})
}
