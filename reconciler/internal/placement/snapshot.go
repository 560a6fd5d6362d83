package placement

import (
	"context"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/catalog"
	"github.com/nebula-gitops/nebula/internal/kube"
	"github.com/nebula-gitops/nebula/internal/market"
	"github.com/nebula-gitops/nebula/internal/ranking"
	"github.com/nebula-gitops/nebula/reconciler/internal/lifecycle"
	"github.com/nebula-gitops/nebula/reconciler/internal/machine"
	"github.com/nebula-gitops/nebula/reconciler/internal/podspec"
	"github.com/nebula-gitops/nebula/reconciler/internal/volumes"
)

// Snapshot is a Pod's request with all that the cluster says about it. The
// controller takes it from its cache, and `nebula explain` from the API server.
type Snapshot struct {
	Request   ranking.Request
	Pool      v1alpha1.NodePool
	Namespace corev1.Namespace
	Prices    *catalog.Catalog
	// Providers has each of the pool's providers that has a virtual Node.
	Providers map[string]ranking.Provider
	Volumes   []volumes.Volume

	storage volumes.Storage
}

// TakeSnapshot returns a PendingReason if the Pod has no pool that it may use, or a PVC that it cannot have.
// The claim is the Pod's latest, or nil.
func TakeSnapshot(
	ctx context.Context, cluster client.Reader, prices *market.Catalog, candidates volumes.Candidates, pod *corev1.Pod, last *v1alpha1.NodeClaim,
) (*Snapshot, error) {
	poolName, request, err := requestOf(pod, last)
	if err != nil {
		return nil, PendingReason{Reason: "InvalidRequest", Message: strings.ReplaceAll(err.Error(), "\n", "; ")}
	}
	request.Needs = podspec.Needs(pod)
	request.UnfitFor = unfitFor(last)
	request.LastChance = last != nil && machine.IsLastStart(lifecycle.Claims{*last}.FailedStarts(pod))
	request.Seed = string(pod.UID)
	s := &Snapshot{Request: request}

	err = cluster.Get(ctx, client.ObjectKey{Name: poolName}, &s.Pool, client.UnsafeDisableDeepCopy)
	if apierrors.IsNotFound(err) {
		return nil, pendingf("PoolNotFound", "NodePool %q does not exist; the Pod starts when it does", poolName)
	}
	if err != nil {
		return nil, err
	}
	if err := cluster.Get(ctx, client.ObjectKey{Name: pod.Namespace}, &s.Namespace, client.UnsafeDisableDeepCopy); err != nil {
		return nil, err
	}
	if err := CheckNamespace(&s.Pool, &s.Namespace); err != nil {
		return nil, err
	}
	if v1alpha1.Paused(s.Pool.Annotations) {
		return nil, pendingf("PoolPaused", "NodePool %q is paused by its annotation %s", poolName, v1alpha1.PausedAnnotation)
	}

	s.Request.Served, err = isServed(ctx, cluster, pod)
	if err != nil {
		return nil, err
	}
	if err := s.readVolumes(ctx, cluster, pod, candidates); err != nil {
		return nil, err
	}
	s.Prices, err = prices.Get(ctx)
	if err != nil {
		return nil, err
	}
	return s, s.readProviders(ctx, cluster, pod)
}

// requestOf returns the pool and the machines for the Pod's next attempt.
func requestOf(pod *corev1.Pod, last *v1alpha1.NodeClaim) (string, ranking.Request, error) {
	if last == nil || !lifecycle.Bound(pod) {
		return podspec.Request(pod)
	}
	// A Pod's labels can be edited, and a restart must not change with them.
	shape, err := catalog.ShapeOf(last.Spec)
	return last.Spec.PoolRef, ranking.Request{Shape: shape, GPUTypes: slices.Clone(last.Spec.AcceleratorTypes)}, err
}

// isServed reports whether a Pod declares a port, and a Service selects it.
func isServed(ctx context.Context, cluster client.Reader, pod *corev1.Pod) (bool, error) {
	if len(podspec.TCPPorts(pod)) == 0 {
		return false, nil
	}
	var services corev1.ServiceList
	err := cluster.List(ctx, &services, client.InNamespace(pod.Namespace), client.UnsafeDisableDeepCopy)
	return slices.ContainsFunc(services.Items, func(service corev1.Service) bool { return kube.ServiceSelects(&service, pod) }), err
}

// unfitFor returns the providers at which one of the Pod's attempts could not start the agent in its image.
func unfitFor(last *v1alpha1.NodeClaim) []string {
	if last == nil {
		return nil
	}
	names := slices.Clone(last.Spec.UnfitFor)
	if last.Status.Reason == v1alpha1.ReasonUnfitImage {
		names = append(names, last.Spec.Provider)
	}
	return names
}

// CheckNamespace returns a PendingReason unless a namespace may spend from a pool.
func CheckNamespace(pool *v1alpha1.NodePool, namespace *corev1.Namespace) error {
	if pool.Spec.NamespaceSelector == nil {
		return nil
	}
	selector, err := metav1.LabelSelectorAsSelector(pool.Spec.NamespaceSelector)
	if err != nil {
		return pendingf("InvalidPool", "NodePool %q has an invalid namespaceSelector: %v", pool.Name, err)
	}
	if !selector.Matches(labels.Set(namespace.Labels)) {
		return pendingf("NamespaceNotAllowed", "the namespaceSelector of NodePool %q (%s) does not match namespace %q",
			pool.Name, selector, namespace.Name)
	}
	return nil
}

// readProviders learns of each provider from its virtual Node.
func (s *Snapshot) readProviders(ctx context.Context, cluster client.Reader, pod *corev1.Pod) error {
	s.Providers = map[string]ranking.Provider{}
	for _, entry := range s.Pool.Spec.Providers {
		var node corev1.Node
		err := cluster.Get(ctx, client.ObjectKey{Name: v1alpha1.NodeName(entry.Name)}, &node, client.UnsafeDisableDeepCopy)
		if apierrors.IsNotFound(err) {
			continue
		}
		if err != nil {
			return err
		}
		provider := market.ProviderOf(&node)
		provider.Obstacle = obstacleAt(&node, pod)
		s.Providers[entry.Name] = provider
	}
	return nil
}

// obstacleAt says why the Pod cannot run on the Node, or is empty.
func obstacleAt(node *corev1.Node, pod *corev1.Pod) string {
	if !lifecycle.Bound(pod) {
		return lifecycle.Obstacle(pod, node)
	}
	if pod.Spec.NodeName != node.Name {
		return "the Pod is bound to Node " + pod.Spec.NodeName
	}
	return ""
}

// Rank orders the pool's offers, given the blocks in force and a state that has what other claims have reserved.
func (s *Snapshot) Rank(blocks []v1alpha1.Block, taken ranking.State) []ranking.Candidate {
	taken.Providers = s.Providers
	taken.Blocks = blocks
	return ranking.Rank(s.Request, s.Pool.Spec, s.Prices, taken)
}
