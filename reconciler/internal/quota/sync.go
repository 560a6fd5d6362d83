package quota

import (
	"context"

	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/internal/scopes"
	"github.com/nebula-gitops/nebula/reconciler/internal/watch"
)

// trackerSource is the tracker's watches of the claims and of the Budgets. It tells the tracker once that has seen them all.
type trackerSource struct {
	watches []source.TypedSyncingSource[scopes.Scope]
	tracker *Tracker
}

func (s trackerSource) Start(ctx context.Context, queue watch.Queue[scopes.Scope]) error {
	s.tracker.checkAfter = queue.AddAfter
	for _, watched := range s.watches {
		if err := watched.Start(ctx, queue); err != nil {
			return err
		}
	}
	return nil
}

func (s trackerSource) WaitForSync(ctx context.Context) error {
	for _, watched := range s.watches {
		if err := watched.WaitForSync(ctx); err != nil {
			return err
		}
	}
	close(s.tracker.synced)
	return nil
}

func (trackerSource) String() string { return "the NodeClaims and the Budgets" }

// Synced is closed once the tracker has seen every claim and every Budget that exists. It knows no holds before that.
func (t *Tracker) Synced() <-chan struct{} { return t.synced }

// HasSynced reports whether Synced is closed.
func (t *Tracker) HasSynced() bool {
	select {
	case <-t.synced:
		return true
	default:
		return false
	}
}

func (t *Tracker) awaitSync(ctx context.Context) error {
	select {
	case <-t.synced:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Turns is a source for the controller that places Pods. It wakes a Pod when its turn may have come.
// The controller does not start before the tracker has synced, so no limit is counted short.
func (t *Tracker) Turns() source.TypedSyncingSource[v1alpha1.PodRef] { return turnSource{t} }

// turnSource connects a tracker's queues to a controller's work queue.
type turnSource struct{ tracker *Tracker }

func (s turnSource) Start(_ context.Context, queue watch.PodQueue) error {
	s.tracker.queues.wakeWith(queue.AddAfter)
	return nil
}

func (s turnSource) WaitForSync(ctx context.Context) error { return s.tracker.awaitSync(ctx) }

func (turnSource) String() string { return "the queues of Pods" }
