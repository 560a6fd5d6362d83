package spend

import (
	"context"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/nebula-gitops/nebula/accrual"
	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/internal/kube"
	"github.com/nebula-gitops/nebula/reconciler/internal/cloud"
	"github.com/nebula-gitops/nebula/reconciler/internal/lifecycle"
	"github.com/nebula-gitops/nebula/reconciler/internal/machine"
	"github.com/nebula-gitops/nebula/reconciler/internal/pods"
)

// writeInterval caps the writes at 5 a second, however many instances run.
const writeInterval = 200 * time.Millisecond

// Mirror copies each open run's cost to its claim, the most outdated first.
type Mirror struct {
	client   client.StatusClient
	pods     *pods.Cache
	lastSeen *cloud.LastSeen
	clock    clock.Clock
	// latest holds the open runs of the last accrual pass, until the mirror takes them.
	latest chan []accrual.Run
}

// update is one write that the mirror has to make. It holds no claim, as thousands may wait while their claims change.
type update struct {
	run *accrual.Run
	pod types.UID
	// version and shownUpTo are the claim's when the write was planned.
	version   string
	shownUpTo time.Time
}

// NewMirror returns one that does nothing until it is started.
func NewMirror(client client.StatusClient, pods *pods.Cache, lastSeen *cloud.LastSeen, clock clock.Clock) *Mirror {
	return &Mirror{client: client, pods: pods, lastSeen: lastSeen, clock: clock, latest: make(chan []accrual.Run, 1)}
}

// offer replaces the runs that the mirror has not got to yet. Only one goroutine calls it.
func (m *Mirror) offer(open []accrual.Run) {
	select {
	case <-m.latest:
	default:
	}
	m.latest <- open
}

// Start writes costs until the context ends.
func (m *Mirror) Start(ctx context.Context) error {
	var updates []update
	for {
		// A nil channel never fires, so with nothing to write the loop waits for the next pass.
		var turn <-chan time.Time
		if len(updates) > 0 {
			turn = m.clock.After(writeInterval)
		}
		select {
		case <-ctx.Done():
			return nil
		case open := <-m.latest:
			updates = m.plan(open)
		case <-turn:
			if err := m.write(ctx, updates[0]); err != nil && ctx.Err() == nil {
				log.FromContext(ctx).Error(err, "Cannot show a NodeClaim's cost")
			}
			updates = updates[1:]
		}
	}
}

func (m *Mirror) plan(open []accrual.Run) []update {
	claims := m.pods.Owners()
	var updates []update
	for i, run := range open {
		if claim := claims[run.Claim]; claim != nil && !lifecycle.Ended(claim) {
			updates = append(updates, update{run: &open[i], pod: claim.Spec.PodRef.UID, version: claim.ResourceVersion, shownUpTo: shownUpTo(claim)})
		}
	}
	slices.SortFunc(updates, func(a, b update) int { return a.shownUpTo.Compare(b.shownUpTo) })
	return updates
}

func shownUpTo(claim *v1alpha1.NodeClaim) time.Time {
	if claim.Status.LastAccruedAt == nil {
		return time.Time{}
	}
	return claim.Status.LastAccruedAt.Time
}

// write gives way to any other change of the claim, such as its end.
func (m *Mirror) write(ctx context.Context, next update) error {
	claims := m.pods.Claims(next.pod)
	at := slices.IndexFunc(claims, func(claim v1alpha1.NodeClaim) bool { return claim.ResourceVersion == next.version })
	if at < 0 {
		return nil
	}
	claim := claims[at].DeepCopy()
	lifecycle.ShowCost(claim, *next.run)
	if seen := m.lastSeen.At(claim.Key()); !seen.IsZero() {
		claim.Status.LastSeenAt = machine.Stamp(seen)
	}
	return kube.IgnoreStale(m.client.Status().Update(ctx, claim))
}
