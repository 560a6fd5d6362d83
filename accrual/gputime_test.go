package accrual_test

import (
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/nebula-gitops/nebula/accrual"
	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/catalog"
)

// sample books sums in GPU-hours for the claim a.
func (l *ledger) sample(hour float64, idle, busy int) {
	sums := accrual.GPUTime{SampledAt: at(hour), Idle: time.Duration(idle) * time.Hour, Busy: time.Duration(busy) * time.Hour}
	ok(l, l.BookGPUTimes(l.Context(), map[types.UID]accrual.GPUTime{"a": sums}))
}

func (l *ledger) gpuUse(from, to float64) accrual.GPUUse {
	return l.sum(accrual.Span{From: at(from), To: at(to)}).GPUUse
}

func TestIdleTimeFallsInThePeriodThatHadIt(t *testing.T) {
	l := newLedger(t)
	// Its two GPUs cost $5 an hour each. They work for 10 hours, idle for 10, and are not sampled for 10.
	claim := running("a", "10", at(0))
	l.book(at(0), claim)
	for hour := range 20 {
		l.sample(float64(hour+1), 2*max(hour-9, 0), 2*min(hour+1, 10))
	}
	l.sample(30, 20, 20)
	l.book(at(30), ended(claim, at(30)))

	equal(t, "the busy part", l.gpuUse(0, 10), accrual.GPUUse{SampledHours: 20})
	equal(t, "across the change", l.gpuUse(9.5, 12.5), accrual.GPUUse{SampledHours: 6, IdleHours: 5, IdleCost: 25 * catalog.Dollar})
	equal(t, "the unknown part", l.gpuUse(20, 30), accrual.GPUUse{})
	equal(t, "the whole", l.gpuUse(0, 99), accrual.GPUUse{SampledHours: 40, IdleHours: 20, IdleCost: 100 * catalog.Dollar})
	equal(t, "the second day", l.sum(accrual.AllTime(), accrual.Day).Of("2026-12-22").GPUUse, accrual.GPUUse{})
}

func TestAClaimsOlderSumsDoNotTakeTheLedgerBack(t *testing.T) {
	l := newLedger(t)
	claim := running("a", "10", at(0))
	l.book(at(2), claim)
	l.sample(2, 4, 0)
	claim.Status.GPUTime = &v1alpha1.GPUTime{SampledAt: metav1.NewMicroTime(at(1)), IdleMillis: 1}
	l.book(at(2), ended(claim, at(2)))
	equal(t, "the idle hours", l.gpuUse(0, 9).IdleHours, 4)
}

func TestAnAgentCannotMakeMoreIdleThanWasPaidFor(t *testing.T) {
	l := newLedger(t)
	claim := ended(running("a", "80", at(0)), at(1))
	claim.Spec.GPUs = 8
	// The manager was down, and heard of this only long after the end.
	claim.Status.GPUTime = &v1alpha1.GPUTime{SampledAt: metav1.NewMicroTime(at(50)), IdleMillis: 1e12, Untouched: 1}
	l.book(at(50), claim)

	want := accrual.GPUUse{SampledHours: 2, IdleHours: 2, IdleCost: 20 * catalog.Dollar, UntouchedCost: 10 * catalog.Dollar, SpareCost: 60 * catalog.Dollar}
	equal(t, "the use", l.gpuUse(0, 99), want)
}
