package claims

import (
	"context"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/clock"
	clocktesting "k8s.io/utils/clock/testing"
	clientfake "sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/nebula-gitops/nebula/accrual"
	"github.com/nebula-gitops/nebula/catalog"
	"github.com/nebula-gitops/nebula/internal/market"
	"github.com/nebula-gitops/nebula/providers"
	"github.com/nebula-gitops/nebula/providers/fake"
	"github.com/nebula-gitops/nebula/reconciler/internal/cloud"
)

// slowClock lets a part of the ledger's deadline pass for each orphan, on the time of a synctest bubble.
type slowClock struct{ clock.RealClock }

func (slowClock) Now() time.Time { return <-time.After(ledgerTimeout / 4) }

func newSweeper(t *testing.T, timer clock.Clock) *Sweeper {
	ledger, err := accrual.Create(t.Context(), t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { ledger.Close() })
	return &Sweeper{
		Cloud:   cloud.NewClient(fake.New(clock.RealClock{}), "install", cloud.NewMetrics(prometheus.NewRegistry())),
		Catalog: &market.Catalog{Reader: clientfake.NewFakeClient()},
		Ledger:  ledger,
		Clock:   timer,
	}
}

func runningOrphans(count int) []providers.Instance {
	orphans := make([]providers.Instance, count)
	for n := range orphans {
		ref := providers.Ref{Claim: types.UID(fmt.Sprint("claim-", n)), ID: fmt.Sprint("machine-", n)}
		orphans[n] = providers.Instance{Ref: ref, State: providers.Running, StartedAt: time.Now()}
	}
	return orphans
}

func wantBooked(t *testing.T, sweeper *Sweeper, want int) {
	t.Helper()
	booked, err := sweeper.Ledger.OpenOrphans(t.Context(), fake.Name)
	if len(booked) != want || err != nil {
		t.Fatalf("the ledger has %d orphans in place of %d, with the error %v", len(booked), want, err)
	}
}

func TestOrphansThatTheLedgerDidNotTakeAreBookedThoughNoListShowsThemAgain(t *testing.T) {
	sweeper := newSweeper(t, clock.RealClock{})
	timeIsUp, cancel := context.WithCancel(t.Context())
	cancel()
	if err := sweeper.bookFound(timeIsUp, runningOrphans(10)); err == nil {
		t.Fatal("the booking succeeded with no time")
	}
	wantBooked(t, sweeper, 0)

	if err := sweeper.bookFound(t.Context(), nil); err != nil {
		t.Fatal(err)
	}
	wantBooked(t, sweeper, 10)
}

func TestEveryOrphanIsBookedHoweverLongAllOfThemTake(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		sweeper := newSweeper(t, slowClock{})
		if err := sweeper.bookFound(t.Context(), runningOrphans(10)); err != nil {
			t.Fatal(err)
		}
		wantBooked(t, sweeper, 10)
	})
}

// lagging is a provider that may overlook an instance for a minute. This one has none, so it overlooks them all.
type lagging struct{ providers.Provider }

func (lagging) Capabilities() providers.Capabilities {
	return providers.Capabilities{CallTimeout: time.Second, Lag: time.Minute}
}

func TestAnOrphansRunEndsOnlyOnceItHasBeenMissingForTheProvidersLag(t *testing.T) {
	now := clocktesting.NewFakeClock(time.Now())
	sweeper := newSweeper(t, now)
	sweeper.Cloud = cloud.NewClient(lagging{fake.New(now)}, "install", cloud.NewMetrics(prometheus.NewRegistry()))
	if err := sweeper.bookFound(t.Context(), runningOrphans(1)); err != nil {
		t.Fatal(err)
	}
	for _, stillOpen := range []int{1, 1, 0} {
		if err := sweeper.bookEnds(t.Context(), nil); err != nil {
			t.Fatal(err)
		}
		wantBooked(t, sweeper, stillOpen)
		now.Step(40 * time.Second)
	}
}

func TestAnOrphanThatWasFoundTurnedOffIsNotBookedUntilItsDeletion(t *testing.T) {
	now := time.Now()
	sweeper := newSweeper(t, clocktesting.NewFakeClock(now))
	stopped := providers.Instance{Unsure: true, StartedAt: now.Add(-9 * time.Hour), FinishedAt: now.Add(-8 * time.Hour), EndedAt: now}
	for state, latest := range map[providers.State]time.Time{providers.Exited: {}, providers.Ended: now} {
		stopped.State = state
		run := sweeper.runOf(stopped, catalog.New())
		if !run.Through.Equal(stopped.FinishedAt) || !run.Latest.Equal(latest) {
			t.Errorf("as %s it is booked through %s, or at most %s", state, run.Through, run.Latest)
		}
	}
}
