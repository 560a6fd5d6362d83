package accrual_test

import (
	"fmt"
	"math/big"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/nebula-gitops/nebula/accrual"
	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/catalog"
	"github.com/nebula-gitops/nebula/internal/schedule"
)

// history is five weeks of runs, and their cost worked out apart from the ledger.
type history struct {
	*rand.Rand
	from   time.Time
	claims []v1alpha1.NodeClaim
	total  catalog.Money
}

const historyLength = 35 * 24 * time.Hour

func (h *history) within(d time.Duration) time.Duration { return time.Duration(h.Int64N(int64(d))) }

func newHistory(seed uint64, from time.Time) *history {
	h := &history{Rand: rand.New(rand.NewPCG(seed, 0)), from: from}
	maxLengths := []time.Duration{time.Second, time.Hour, historyLength / 2}
	teams := []string{"", "a", "b"}
	for i := range 40 {
		start := from.Add(h.within(historyLength / 2))
		rate := catalog.Rate(1 + h.Int64N(int64(100*catalog.Dollar)))
		end := start.Add(h.within(maxLengths[i%3]))
		claim := ended(running(fmt.Sprint(i), rate.String(), start), end)
		claim.Spec.MinimumSeconds = 60 * h.Int32N(2)
		claim.Spec.PoolRef = fmt.Sprint(h.IntN(3))
		claim.Spec.CostLabels = map[string]string{"team": teams[h.IntN(3)]}
		h.claims = append(h.claims, claim)

		billedMillis := max(end.UnixMilli()-start.UnixMilli(), 1000*int64(claim.Spec.MinimumSeconds))
		cost := new(big.Int).Mul(big.NewInt(billedMillis), big.NewInt(int64(rate)))
		cost.Div(cost, big.NewInt(time.Hour.Milliseconds()))
		h.total += catalog.Money(cost.Int64())
	}
	return h
}

// seen returns the claims as they were at a moment.
func (h *history) seen(moment time.Time) (claims []v1alpha1.NodeClaim) {
	for _, claim := range h.claims {
		if claim.Status.EndedAt.After(moment) {
			claim.Status.Phase = v1alpha1.Bound
			claim.Status.Reason = ""
			claim.Status.EndedAt = nil
		}
		if !claim.Status.StartedAt.After(moment) {
			claims = append(claims, claim)
		}
	}
	return claims
}

// play books it with ticks of any rate, stale claims, a clock that jumps, and restarts
// after a part of a pass. It closes each period at the first tick after its end.
func (h *history) play(l *ledger, period accrual.Period) (reported catalog.Money) {
	closeUpTo := func(now time.Time) {
		for ; !period.To.After(now); period = period.Next() {
			var total catalog.Money
			_, err := l.ClosePeriod(l.Context(), "report", period, func(_ accrual.View, s accrual.Statement) ([]byte, error) {
				total = s.Total
				return []byte{}, nil
			})
			ok(l.T, err)
			reported += total
		}
	}
	tick := 12*time.Hour + h.within(10*24*time.Hour)
	for now := h.from; now.Before(h.from.Add(historyLength)); now = now.Add(h.within(tick)) {
		claims := h.seen(now.Add(-h.within(3 * 24 * time.Hour)))
		if h.IntN(4) == 0 {
			claims = claims[:h.IntN(len(claims)+1)]
			var err error
			ok(l.T, l.Close())
			l.Ledger, err = accrual.Open(l.Context(), l.dir)
			ok(l.T, err)
		}
		_, err := l.Accrue(l.Context(), clusterWith(claims...), now.Add(h.within(48*time.Hour)-24*time.Hour))
		ok(l.T, err)
		closeUpTo(now)
	}
	l.book(h.from, h.claims...)
	closeUpTo(h.from.Add(2 * historyLength))
	return reported
}

func TestTheTotalIsTheSameHoweverItIsBookedCutOrGrouped(t *testing.T) {
	kinds := []v1alpha1.Period{v1alpha1.Weekly, v1alpha1.Monthly}
	for zoneName, day := range map[string]string{
		"Europe/Berlin":    "2026-03-20",
		"America/New_York": "2026-10-25",
		"Asia/Kolkata":     "2026-12-20",
		"America/Santiago": "2026-08-28",
	} {
		zone, err := schedule.LoadZone(zoneName)
		ok(t, err)
		from, err := time.ParseInLocation(time.DateOnly, day, zone)
		ok(t, err)
		for seed := range uint64(6) {
			t.Run(fmt.Sprint(zoneName, " ", seed), func(t *testing.T) {
				t.Parallel()
				h := newHistory(seed, from)
				l := newLedger(t)
				first := accrual.PeriodAt(kinds[seed%2], from)
				equal(t, "the closed periods with their adjustments", h.play(l, first), h.total)
				equal(t, "the total", l.sum(accrual.AllTime()).Cost, h.total)
				equal(t, "the breaches", l.breaches(), nil)

				var periods catalog.Money
				for p := first; p.From.Before(from.Add(historyLength)); p = p.Next() {
					periods += l.sum(p.Span).Cost
				}
				equal(t, "adjacent periods", periods, h.total)
				for _, by := range [][]string{{"team"}, {"pool", "team", "workload"}, {accrual.Day}, {"pool", accrual.Day}} {
					sums := accrual.NewBreakdown(by...)
					sums.Zone = zone
					ok(t, l.Charges(t.Context(), accrual.AllTime(), sums.Add))
					var groups catalog.Money
					for _, group := range sums.Groups() {
						groups += group.Cost
					}
					equal(t, fmt.Sprint("the groups by ", by), groups, h.total)
				}
			})
		}
	}
}
