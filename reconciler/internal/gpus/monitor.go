// Package gpus keeps what the agents say of their GPUs: for the metrics, for the ledger, and for a pool's maxIdle.
// An agent has its Pod's sums from the start, so all that this package remembers is safe to lose.
package gpus

import (
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/record"
	"k8s.io/utils/clock"

	"github.com/nebula-gitops/nebula/accrual"
	"github.com/nebula-gitops/nebula/agent/protocol"
	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/catalog"
	"github.com/nebula-gitops/nebula/reconciler/internal/link"
	"github.com/nebula-gitops/nebula/reconciler/internal/machine"
)

// Monitor has the latest sums of each claim's GPUs.
type Monitor struct {
	events record.EventRecorder
	clock  clock.PassiveClock

	mu sync.Mutex
	// byClaim goes by the claims' keys.
	byClaim map[types.UID]*watched
}

// watched is the GPUs of one run.
type watched struct {
	pod  v1alpha1.PodRef
	pool string
	// requested is how many the Pod has.
	requested int

	sums protocol.GPUs
	// heardAt is when the sums came. An agent's own times are not trusted.
	heardAt time.Time
	// linked is false while the manager would not hear of a newer sample.
	linked bool
	// warnedAt is when the Pod was last told that it will be ended, and warnedOf the limit at that time.
	warnedAt time.Time
	warnedOf time.Duration
}

// NewMonitor returns a monitor that has heard nothing.
func NewMonitor(events record.EventRecorder, clock clock.PassiveClock) *Monitor {
	return &Monitor{events: events, clock: clock, byClaim: map[types.UID]*watched{}}
}

// Hear takes in what a claim's agent has said over its link, and in its provider's record. The notice may be nil.
func (m *Monitor) Hear(claim *v1alpha1.NodeClaim, view link.View, notice *protocol.Status) {
	sums := latest(claim.Status.Agent.BootID, view.Status, notice)
	// The schema lets no unreadable shape through.
	shape, _ := catalog.ShapeOf(claim.Spec)
	if sums.Count == 0 || sums.Count > shape.Accelerator.Count {
		// A machine that shows more GPUs than the Pod has, as a shared host does, does not say which are the Pod's.
		return
	}

	m.mu.Lock()
	defer m.mu.Unlock()
	run := m.byClaim[claim.Key()]
	if run == nil {
		run = &watched{pod: claim.Spec.PodRef, pool: claim.Spec.PoolRef, requested: shape.Accelerator.Count}
		m.byClaim[claim.Key()] = run
	}
	run.linked = view.Up
	if sums.Samples > run.sums.Samples {
		run.sums = sums
		run.heardAt = m.clock.Now()
	}
}

// latest returns the newest sums that are from the boot. Each status may be nil.
func latest(boot string, statuses ...*protocol.Status) protocol.GPUs {
	var sums protocol.GPUs
	for _, status := range statuses {
		if status == nil || status.Boot != boot || status.GPUs.Samples <= sums.Samples {
			continue
		}
		if checked, err := link.Checked(*status); err == nil {
			sums = checked.GPUs
		}
	}
	return sums
}

// Forget drops a claim that has ended.
func (m *Monitor) Forget(claim *v1alpha1.NodeClaim) {
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.byClaim, claim.Key())
}

// TimeOf returns a claim's sums as its status has them, or nil if there are none.
func (m *Monitor) TimeOf(claim *v1alpha1.NodeClaim) *v1alpha1.GPUTime {
	m.mu.Lock()
	defer m.mu.Unlock()
	if run := m.byClaim[claim.Key()]; run != nil {
		return run.time()
	}
	return nil
}

// Times returns every run's sums as the ledger takes them.
func (m *Monitor) Times() map[types.UID]accrual.GPUTime {
	m.mu.Lock()
	defer m.mu.Unlock()
	times := make(map[types.UID]accrual.GPUTime, len(m.byClaim))
	for claim, run := range m.byClaim {
		times[claim] = accrual.GPUTimeOf(run.time())
	}
	return times
}

func (w *watched) time() *v1alpha1.GPUTime {
	return &v1alpha1.GPUTime{
		SampledAt:  *machine.Stamp(w.heardAt),
		IdleMillis: w.sums.Idle.Milliseconds(),
		BusyMillis: w.sums.Busy.Milliseconds(),
		Untouched:  int32(w.sums.Untouched),
	}
}
