package billing

import (
	"context"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/nebula-gitops/nebula/accrual"
	"github.com/nebula-gitops/nebula/bills/compare"
	"github.com/nebula-gitops/nebula/internal/billstatus"
)

const (
	// leakWindow reaches back to the start of a month whose bill is imported in the next.
	leakWindow = 62 * day
	// maxLeaks bounds the metric's series.
	maxLeaks = 20
	// A run that is booked late can explain a leak, so leaks are looked for again although no bill has changed.
	leakRecheck = 5 * time.Minute
)

// Metrics are those of the bills.
type Metrics struct {
	LastRead *prometheus.GaugeVec
	Leaks    *prometheus.GaugeVec
}

// NewMetrics registers them.
func NewMetrics(registry prometheus.Registerer) Metrics {
	factory := promauto.With(registry)
	return Metrics{
		LastRead: factory.NewGaugeVec(prometheus.GaugeOpts{
			Name: "nebula_last_bill_read_timestamp_seconds",
			Help: "When the last complete read of a provider's bill began.",
		}, []string{"provider"}),
		Leaks: factory.NewGaugeVec(prometheus.GaugeOpts{
			Name: "nebula_bill_leak_usd",
			Help: "What a resource of this install was billed with no run, in US dollars.",
		}, []string{"provider", "resource"}),
	}
}

// LeakWatcher looks for leaks whenever the ledger's bills change, as they also do by an import.
type LeakWatcher struct {
	Ledger  *accrual.Ledger
	Cluster client.Writer
	// Leaks is labelled by provider and resource.
	Leaks   *prometheus.GaugeVec
	Clock   clock.Clock
	Recheck time.Duration

	stamp     accrual.BillStamp
	checkedAt time.Time
	shown     sets.Set[leakKey]
}

type leakKey struct {
	provider string
	resource string
}

// Start runs until the context ends.
func (w *LeakWatcher) Start(ctx context.Context) error {
	for {
		// Accrual reports a ledger that cannot be read.
		_ = w.Ledger.Read(ctx, func(view accrual.View) error { return w.check(ctx, view) })

		select {
		case <-ctx.Done():
			return nil
		case <-w.Clock.After(w.Recheck):
		}
	}
}

func (w *LeakWatcher) check(ctx context.Context, view accrual.View) error {
	days, err := view.BillDays()
	if err != nil {
		return err
	}
	now := w.Clock.Now()
	window := accrual.Span{From: now.Add(-leakWindow).Truncate(day), To: accrual.AllTime().To}
	stamp := accrual.StampOf(days, window)
	mayBeExplained := w.shown.Len() > 0 && now.Sub(w.checkedAt) >= leakRecheck
	if stamp == w.stamp && !mayBeExplained {
		return nil
	}

	comparison, err := compare.Query{Span: window}.Run(view)
	if err != nil {
		return err
	}
	leaks := comparison.Leaks[:min(len(comparison.Leaks), maxLeaks)]
	w.show(ctx, leaks)
	if err := w.store(ctx, leaks); err != nil {
		return err
	}
	w.stamp = stamp
	w.checkedAt = now
	return nil
}

func (w *LeakWatcher) show(ctx context.Context, leaks []compare.Row) {
	shown := sets.New[leakKey]()
	for _, row := range leaks {
		key := leakKey{provider: row.Provider, resource: row.ResourceID}
		shown.Insert(key)
		w.Leaks.WithLabelValues(key.provider, key.resource).Set(row.Leak.USD.Float())
		if !w.shown.Has(key) {
			log.FromContext(ctx).Error(nil, "The bill has a charge of ours with no run",
				"provider", key.provider, "resource", key.resource, "usd", row.Leak.USD.String(), "until", row.Leak.To)
		}
	}
	for key := range w.shown.Difference(shown) {
		w.Leaks.DeleteLabelValues(key.provider, key.resource)
	}
	w.shown = shown
}

// store puts the leaks where `nebula doctor` finds them.
func (w *LeakWatcher) store(ctx context.Context, rows []compare.Row) error {
	leaks := []billstatus.Leak{}
	for _, row := range rows {
		leaks = append(leaks, billstatus.Leak{Provider: row.Provider, Resource: row.ResourceID, USD: row.Leak.USD})
	}
	return billstatus.WriteLeaks(ctx, w.Cluster, leaks)
}
