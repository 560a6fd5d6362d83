package spend

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/nebula-gitops/nebula/accrual"
	"github.com/nebula-gitops/nebula/catalog"
)

// Meter brings the metrics up to the ledger after each pass, so that a scrape waits on nothing.
type Meter struct {
	ledger    *accrual.Ledger
	follower  accrual.Follower
	knownGaps int

	machineCost  *costCounter
	idleCost     *costCounter
	volumeCost   *costCounter
	lastPass     prometheus.Gauge
	passDuration prometheus.Gauge
	gaps         prometheus.Gauge
}

// NewMeter registers the metrics. The cost counters start from what the ledger has now.
func NewMeter(ctx context.Context, ledger *accrual.Ledger, registry prometheus.Registerer, costLabels []string) *Meter {
	factory := promauto.With(registry)
	counter := func(name, help string, dimensions ...string) *costCounter {
		return newCostCounter(factory, prometheus.CounterOpts{Name: name, Help: help}, dimensions, costLabels)
	}
	m := &Meter{
		ledger: ledger,
		machineCost: counter("nebula_nodeclaim_cost_usd_total", "Estimated cost booked since the manager started, in US dollars.",
			"provider", "pool", "accelerator", "capacityType", "region"),
		idleCost: counter("nebula_idle_gpu_cost_usd_total", "The part of the instances' cost that paid for GPUs which were seen idle, in US dollars.",
			"provider", "pool", "accelerator"),
		volumeCost: counter("nebula_volume_cost_usd_total", "Estimated cost of volumes booked since the manager started, in US dollars.",
			"provider", "pool", "region"),
		lastPass: factory.NewGauge(prometheus.GaugeOpts{
			Name: "nebula_last_accrual_timestamp_seconds",
			Help: "When the last successful accrual pass began.",
		}),
		passDuration: factory.NewGauge(prometheus.GaugeOpts{
			Name: "nebula_last_accrual_duration_seconds",
			Help: "How long the last accrual pass took.",
		}),
		gaps: factory.NewGauge(prometheus.GaugeOpts{
			Name: "nebula_ledger_gaps",
			Help: "Times that the ledger may lack runs for, and that nobody has acknowledged.",
		}),
	}
	// If this fails, so will the first pass, which says why.
	_, _ = m.catchUp(ctx)
	return m
}

func (m *Meter) timePass(began time.Time, took time.Duration, succeeded bool) {
	m.passDuration.Set(took.Seconds())
	if succeeded {
		m.lastPass.Set(float64(began.Unix()))
	}
}

// catchUp counts what was booked since its last call, and returns the claims' runs that are open.
func (m *Meter) catchUp(ctx context.Context) ([]accrual.Run, error) {
	var open []accrual.Run
	err := m.ledger.Read(ctx, func(view accrual.View) error {
		if err := m.countGaps(ctx, view); err != nil {
			return err
		}
		return m.follower.Next(view, func(run accrual.Run, before accrual.Sums) {
			sums := run.Sums()
			change := sums.Cost - before.Cost
			if run.IsVolume() {
				m.volumeCost.count(run, change)
				return
			}
			if run.Started {
				m.machineCost.count(run, change)
			}
			if !run.GPUTime.SampledAt.IsZero() {
				m.idleCost.count(run, sums.IdleCost-before.IdleCost)
			}
			if run.Outcome == "" && !run.Orphan {
				open = append(open, run)
			}
		})
	})
	return open, err
}

func (m *Meter) countGaps(ctx context.Context, view accrual.View) error {
	gaps, err := view.UnacknowledgedGaps()
	if err != nil {
		return err
	}
	if len(gaps) > m.knownGaps {
		log.FromContext(ctx).Error(nil, "The ledger may lack runs, and nothing is launched under a budget", "gap", gaps[len(gaps)-1].String())
	}
	m.knownGaps = len(gaps)
	m.gaps.Set(float64(len(gaps)))
	return nil
}

// costCounter is a metric of cost.
type costCounter struct {
	counter *prometheus.CounterVec
	// dimensions has the ledger's name for each of the counter's labels.
	dimensions []string
	// ahead is how far each series is above the ledger, because a run's true end came before its last booking.
	ahead map[string]catalog.Money
}

// newCostCounter labels a counter by built-in dimensions, and then by the cost labels.
func newCostCounter(factory promauto.Factory, options prometheus.CounterOpts, dimensions, costLabels []string) *costCounter {
	var labels []string
	for _, dimension := range dimensions {
		labels = append(labels, strings.Replace(dimension, "capacityType", "capacity_type", 1))
	}
	for _, key := range costLabels {
		labels = append(labels, accrual.MetricLabel(key))
	}
	return &costCounter{
		counter:    factory.NewCounterVec(options, labels),
		dimensions: slices.Concat(dimensions, costLabels),
		ahead:      map[string]catalog.Money{},
	}
}

// count never lets a series fall, as Prometheus would take that for a restart.
func (c *costCounter) count(run accrual.Run, change catalog.Money) {
	values := make([]string, len(c.dimensions))
	for i, name := range c.dimensions {
		values[i] = run.Dimension(name)
	}
	series := strings.Join(values, "\x00")
	change -= c.ahead[series]
	c.ahead[series] = max(-change, 0)
	c.counter.WithLabelValues(values...).Add(max(change, 0).Float())
}
