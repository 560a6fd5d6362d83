package savings

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/nebula-gitops/nebula/accrual"
	"github.com/nebula-gitops/nebula/bills/compare"
	"github.com/nebula-gitops/nebula/catalog"
	"github.com/nebula-gitops/nebula/gitops/internal/replay"
	"github.com/nebula-gitops/nebula/sources"
)

const (
	day  = 24 * time.Hour
	week = 7 * day
	// spotWindow is how far back preemptions are counted.
	spotWindow = 90 * day
)

// Basis is what the offers go by.
type Basis struct {
	// Policy is the cluster's.
	Policy *replay.Policy
	// Last is the latest period that has ended. A pool that had no run in it is judged by the current one.
	Last accrual.Period
	Now  time.Time
}

// offer is a change that is worth a pull request now.
type offer struct {
	// key names its branch.
	key    string
	title  string
	body   string
	weekly catalog.Money
	// recurs means that a merge does not settle it for good, as a price can be wrong again.
	recurs bool
	edit   func(context.Context) ([]sources.EditedFile, error)
}

// weekly scales an amount down to a week. It never scales one up, as a few hours say little of a week.
func weekly(amount catalog.Money, over time.Duration) catalog.Money {
	// A week can have an hour more, when the clocks change.
	if over <= week+time.Hour {
		return amount
	}
	return amount.Fraction(int64(week), int64(over))
}

// findOffers returns those that hold for the folder at a commit, the largest first.
func (p *Proposer) findOffers(ctx context.Context, basis Basis, commit string, snapshot sources.Snapshot) ([]offer, error) {
	// Only the folder's own pools can be edited, and it may be ahead of the cluster.
	policy := basis.Policy.WithPools(snapshot.Pools())

	var offers []offer
	err := p.Ledger.Read(ctx, func(view accrual.View) error {
		ofPools, err := p.poolOffers(view, basis, policy, commit)
		if err != nil {
			return err
		}
		ofPrices, err := p.priceOffers(view, basis, snapshot)
		offers = slices.Concat(ofPools, ofPrices)
		return err
	})
	slices.SortStableFunc(offers, func(a, b offer) int { return cmp.Compare(b.weekly, a.weekly) })
	return offers, err
}

func (p *Proposer) poolOffers(view accrual.View, basis Basis, policy *replay.Policy, commit string) ([]offer, error) {
	current := basis.Last.Next()
	current.Name += " so far"
	current.To = basis.Now

	var offers []offer
	judged := sets.New[string]()
	for _, period := range []accrual.Period{basis.Last, current} {
		var charges []accrual.Charge
		err := view.Charges(period.Span, func(charge accrual.Charge) {
			if !judged.Has(charge.Pool) {
				charges = append(charges, charge)
			}
		})
		if err != nil {
			return nil, err
		}
		judged.Insert(slices.Collect(maps.Keys(byPool(charges)))...)

		for _, saving := range Find(policy, charges) {
			spot, err := spotHistories(view, saving, basis.Now)
			if err != nil {
				return nil, err
			}
			page := savingPage{Saving: saving, period: period, spot: spot}
			offers = append(offers, offer{
				key:    saving.Key(),
				title:  page.title(),
				body:   page.body(),
				weekly: page.weekly(),
				edit:   func(ctx context.Context) ([]sources.EditedFile, error) { return p.editPool(ctx, commit, saving) },
			})
		}
	}
	return offers, nil
}

func spotHistories(view accrual.View, saving Saving, now time.Time) (map[string]accrual.SpotHistory, error) {
	histories := map[string]accrual.SpotHistory{}
	for provider := range saving.spotProviders {
		history, err := view.SpotHistory(provider, now.Add(-spotWindow))
		if err != nil {
			return nil, err
		}
		histories[provider] = history
	}
	return histories, nil
}

func (p *Proposer) priceOffers(view accrual.View, basis Basis, snapshot sources.Snapshot) ([]offer, error) {
	window := accrual.Span{From: basis.Now.Add(-rateWindow).Truncate(day), To: accrual.AllTime().To}
	days, err := view.BillDays()
	if err != nil || accrual.StampOf(days, window).Lines == 0 {
		return nil, err
	}
	comparison, err := compare.Query{Span: window, Rates: true}.Run(view)
	if err != nil {
		return nil, err
	}

	var offers []offer
	for _, correction := range FindCorrections(basis.Policy.Prices, comparison.Rates) {
		offers = append(offers, offer{
			// An item's name may have characters that a branch's cannot.
			key:    fmt.Sprintf("price_%s_%.4x", correction.Listing.Provider, sha256.Sum256([]byte(correction.Listing.String()))),
			title:  correction.title(),
			body:   correction.body(),
			weekly: correction.weeklyError().Abs(),
			recurs: true,
			edit: func(context.Context) ([]sources.EditedFile, error) {
				return correction.editPrices(p.Source.Spec.Path, snapshot)
			},
		})
	}
	return offers, nil
}
