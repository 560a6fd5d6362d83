package admission

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/catalog"
	"github.com/nebula-gitops/nebula/internal/market"
	"github.com/nebula-gitops/nebula/providers"
	"github.com/nebula-gitops/nebula/reconciler/internal/lifecycle"
	"github.com/nebula-gitops/nebula/reconciler/internal/volumes"
)

// Fleet is what a Pod is judged against. No Secret is part of it.
type Fleet struct {
	// Pool is nil if the Pod's does not exist.
	Pool *v1alpha1.NodePool
	// Budgets are all that there are, whether or not they select the Pod.
	Budgets []v1alpha1.Budget
	// Namespace is nil if its labels are not known.
	Namespace *corev1.Namespace
	// Prices is nil if only the pool could be read.
	Prices *catalog.Catalog
	// Nodes has the virtual Node of each provider that is enabled.
	Nodes map[string]*corev1.Node
	// Services has those of the hosts in the Pod's spec that were found to be Services.
	Services []string
	// Storage is nil if the Pod's PVCs could not be read.
	Storage *Storage
}

// Storage has the objects that say what a Pod's PVCs are.
type Storage = volumes.Storage

// NodesOf returns the Nodes that a manager with these providers would have.
func NodesOf(enabled []providers.Provider) map[string]*corev1.Node {
	nodes := map[string]*corev1.Node{}
	for _, provider := range enabled {
		node := &corev1.Node{}
		node.Name = v1alpha1.NodeName(provider.Name())
		node.Labels = lifecycle.NodeLabels(provider.Name())
		node.Annotations = lifecycle.NodeAnnotations(provider)
		node.Annotations[v1alpha1.NoAgentAnnotation], _ = providers.WhyNoAgent(provider)
		nodes[provider.Name()] = node
	}
	return nodes
}

// Cluster reads each Pod's fleet from a cluster.
type Cluster struct {
	// cached reads from a cache, and live from the API server.
	cached client.Reader
	live   client.Reader
	prices *market.Catalog
}

// NewCluster takes a reader that may be behind, and one that is not.
func NewCluster(cached, live client.Reader) *Cluster {
	return &Cluster{cached: cached, live: live, prices: &market.Catalog{Reader: cached}}
}

// FleetOf fails only if the Pod's selectors depend on a pool that cannot be read. Any other failure costs only warnings.
func (c *Cluster) FleetOf(ctx context.Context, pod *corev1.Pod) (Fleet, error) {
	pool, err := c.readPool(ctx, pod)
	if err != nil && hasForeignKeys(pod) {
		return Fleet{}, fmt.Errorf("the Pod's NodePool decides about its node selectors, and cannot be read now: %w", err)
	}
	fleet := Fleet{Pool: pool}
	if err == nil && c.readRest(ctx, &fleet, pod.Namespace) == nil {
		fleet.Services = c.findServices(ctx, pod)
		fleet.Storage = c.readStorage(ctx, pod)
		return fleet, nil
	}
	return Fleet{Pool: pool}, nil
}

// readPool asks the API server wherever a cache that is behind would do harm, as when a pool and its Pod are applied together.
func (c *Cluster) readPool(ctx context.Context, pod *corev1.Pod) (*v1alpha1.NodePool, error) {
	key := client.ObjectKey{Name: pod.Labels[v1alpha1.NodePoolLabel]}
	if key.Name == "" {
		return nil, nil
	}
	pool := &v1alpha1.NodePool{}
	if !hasForeignKeys(pod) && c.cached.Get(ctx, key, pool) == nil {
		return pool, nil
	}
	if err := c.live.Get(ctx, key, pool); err != nil {
		return nil, client.IgnoreNotFound(err)
	}
	return pool, nil
}

func (c *Cluster) readRest(ctx context.Context, fleet *Fleet, namespace string) error {
	var nodes corev1.NodeList
	if err := c.cached.List(ctx, &nodes, client.HasLabels{v1alpha1.ProviderLabel}, client.UnsafeDisableDeepCopy); err != nil {
		return err
	}
	fleet.Nodes = map[string]*corev1.Node{}
	for i, node := range nodes.Items {
		fleet.Nodes[node.Labels[v1alpha1.ProviderLabel]] = &nodes.Items[i]
	}
	var budgets v1alpha1.BudgetList
	if err := c.cached.List(ctx, &budgets, client.UnsafeDisableDeepCopy); err != nil {
		return err
	}
	fleet.Budgets = budgets.Items
	var err error
	fleet.Prices, err = c.prices.Get(ctx)
	if err != nil {
		return err
	}
	if fleet.Pool == nil {
		return nil
	}
	needsLabels := fleet.Pool.Spec.NamespaceSelector != nil || len(fleet.Budgets) > 0
	if !needsLabels {
		return nil
	}
	fleet.Namespace = &corev1.Namespace{}
	err = c.cached.Get(ctx, client.ObjectKey{Name: namespace}, fleet.Namespace)
	if apierrors.IsNotFound(err) {
		fleet.Namespace = nil
		return nil
	}
	return err
}

// readStorage asks the API server, as a PVC is often applied just before its Pod.
func (c *Cluster) readStorage(ctx context.Context, pod *corev1.Pod) *Storage {
	storage, err := volumes.Read(ctx, c.live, pod, nil)
	if err != nil {
		return nil
	}
	return &storage
}

// findServices looks up each host that may or may not be a Service, as the cluster's DNS would.
func (c *Cluster) findServices(ctx context.Context, pod *corev1.Pod) []string {
	var found []string
	for _, mention := range mentionsOf(pod) {
		name, namespace, _ := strings.Cut(mention.host, ".")
		key := client.ObjectKey{Namespace: cmp.Or(namespace, pod.Namespace), Name: name}
		if !mention.sure && c.cached.Get(ctx, key, &corev1.Service{}, client.UnsafeDisableDeepCopy) == nil {
			found = append(found, mention.host)
		}
	}
	return found
}
