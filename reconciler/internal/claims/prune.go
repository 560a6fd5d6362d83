package claims

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/nebula-gitops/nebula/reconciler/internal/cloud"
	"github.com/nebula-gitops/nebula/reconciler/internal/pods"
	"github.com/nebula-gitops/nebula/reconciler/internal/runtime"
	"github.com/nebula-gitops/nebula/reconciler/internal/waits"
)

// Pruner drops what the manager keeps for claims and Pods that are gone.
type Pruner struct {
	Pods     *pods.Cache
	LastSeen *cloud.LastSeen
	Tails    *runtime.Tails
	Clock    clock.Clock
	Interval time.Duration
}

// Start prunes until the context ends.
func (p *Pruner) Start(ctx context.Context) error {
	waits.Every(ctx, p.Clock, p.Interval, func(ctx context.Context) {
		if err := p.prune(); err != nil && ctx.Err() == nil {
			log.FromContext(ctx).Error(err, "Cannot remove the saved output of deleted Pods")
		}
	})
	return nil
}

func (p *Pruner) prune() error {
	p.LastSeen.Prune(p.Pods.Owners().Has)
	// A tail that was saved just now may be of a Pod that the cache has yet to show.
	return p.Tails.Prune(sets.KeySet(p.Pods.All()), p.Clock.Now().Add(-p.Interval))
}
