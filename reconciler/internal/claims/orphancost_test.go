package claims

import (
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/clock"
	clientfake "sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/nebula-gitops/nebula/accrual"
	"github.com/nebula-gitops/nebula/internal/market"
	"github.com/nebula-gitops/nebula/providers"
	"github.com/nebula-gitops/nebula/providers/fake"
	"github.com/nebula-gitops/nebula/reconciler/internal/cloud"
)

// slowClock lets a part of the ledger's deadline pass at each booking, on the time of a synctest bubble.
type slowClock struct{ clock.RealClock }

func (slowClock) Now() time.Time { return <-time.After(ledgerTimeout / 4) }

func TestEveryOrphanIsBookedHoweverLongAllOfThemTake(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ledger, err := accrual.Create(t.Context(), t.TempDir())
		if err != nil {
			t.Fatal(err)
		}
		defer ledger.Close()
		sweeper := &Sweeper{
			Cloud:   cloud.NewClient(fake.New(clock.RealClock{}), "install", cloud.NewMetrics(prometheus.NewRegistry())),
			Catalog: &market.Catalog{Reader: clientfake.NewFakeClient()},
			Ledger:  ledger,
			Clock:   slowClock{},
		}
		orphans := make([]providers.Instance, 10)
		for n := range orphans {
			ref := providers.Ref{Claim: types.UID(fmt.Sprint("claim-", n)), ID: fmt.Sprint("machine-", n)}
			orphans[n] = providers.Instance{Ref: ref, State: providers.Running, StartedAt: time.Now()}
		}

		bookErr := sweeper.book(t.Context(), orphans...)
		booked, err := ledger.OpenOrphans(t.Context(), fake.Name)
		if len(booked) != len(orphans) || bookErr != nil || err != nil {
			t.Errorf("the ledger has %d of %d orphans, with the errors %v and %v", len(booked), len(orphans), bookErr, err)
		}
	})
}
