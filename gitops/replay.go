package gitops

import (
	"context"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula-gitops/nebula/accrual"
	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/catalog"
	"github.com/nebula-gitops/nebula/internal/market"
	"github.com/nebula-gitops/nebula/internal/ranking"
	"github.com/nebula-gitops/nebula/providers"
)

// policy is pools and prices that past runs can be placed under again.
type policy struct {
	pools  map[string]*v1alpha1.NodePool
	prices *catalog.Catalog
	state  ranking.State
	// namespaces has the labels of those that are known.
	namespaces map[string]labels.Set

	placed map[question]placed
}

type question struct {
	pool, namespace, seed string
	shape                 catalog.Shape
}

// placed is a run's first choice, or why it has none.
type placed struct {
	offer     string
	rate      catalog.Rate
	rejection string
}

func newPolicy(pools map[string]*v1alpha1.NodePool, prices *catalog.Catalog, enabled []providers.Provider, namespaces map[string]labels.Set) *policy {
	p := &policy{pools: pools, prices: prices, namespaces: namespaces, placed: map[question]placed{}}
	p.state.Providers = map[string]ranking.Provider{}
	for _, provider := range enabled {
		p.state.Providers[provider.Name()] = ranking.Provider{Features: provider.Capabilities().Features}
	}
	return p
}

// currentPolicy is the cluster's own.
func currentPolicy(ctx context.Context, cluster client.Reader) (p *policy, err error) {
	p = newPolicy(map[string]*v1alpha1.NodePool{}, nil, nil, nil)
	var pools v1alpha1.NodePoolList
	if err := cluster.List(ctx, &pools); err != nil {
		return nil, err
	}
	for _, pool := range pools.Items {
		p.pools[pool.Name] = &pool
	}
	p.prices, p.state, err = market.Read(ctx, cluster)
	return p, err
}

// with returns the policy of just one pool, in place of its own.
func (p *policy) with(pool *v1alpha1.NodePool) *policy {
	other := *p
	other.pools, other.placed = map[string]*v1alpha1.NodePool{pool.Name: pool}, map[question]placed{}
	return &other
}

func (p *policy) place(run accrual.Run) placed {
	pool := p.pools[run.Pool]
	if pool == nil {
		return placed{rejection: fmt.Sprintf("there is no NodePool %s", run.Pool)}
	}
	q := question{pool: run.Pool, namespace: run.Pod.Namespace, shape: run.Shape}
	if pool.Spec.Strategy == v1alpha1.Weighted {
		q.seed = string(run.Pod.UID)
	}
	if _, known := p.placed[q]; !known {
		p.placed[q] = p.answer(pool, q)
	}
	return p.placed[q]
}

func (p *policy) answer(pool *v1alpha1.NodePool, q question) placed {
	selector, err := metav1.LabelSelectorAsSelector(pool.Spec.NamespaceSelector)
	if own, known := p.namespaces[q.namespace]; known && pool.Spec.NamespaceSelector != nil && err == nil && !selector.Matches(own) {
		return placed{rejection: "the namespaceSelector leaves its namespace out"}
	}
	first := ranking.Rank(ranking.Request{Shape: q.shape, Seed: q.seed}, pool.Spec, p.prices, p.state)[0]
	if first.Rejection != "" {
		return placed{rejection: first.String() + ": " + first.Rejection}
	}
	return placed{offer: first.String(), rate: first.Rate}
}
