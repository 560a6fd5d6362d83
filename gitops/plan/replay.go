package plan

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/nebula-gitops/nebula/accrual"
	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/catalog"
	"github.com/nebula-gitops/nebula/gitops/internal/format"
	"github.com/nebula-gitops/nebula/gitops/internal/replay"
	"github.com/nebula-gitops/nebula/internal/ranking"
	"github.com/nebula-gitops/nebula/internal/scopes"
	"github.com/nebula-gitops/nebula/providers"
)

const replayWindow = 7 * 24 * time.Hour

// Replay is the last seven days' runs, placed under both sides of a change.
type Replay struct {
	From time.Time `json:"from"`
	To   time.Time `json:"to"`
	// Runs counts those that have a price on both sides. Only they are in the sums.
	Runs      int           `json:"runs"`
	BeforeUSD catalog.Money `json:"beforeUSD"`
	AfterUSD  catalog.Money `json:"afterUSD"`
	ChangeUSD catalog.Money `json:"changeUSD"`
	// Moved has the runs that would go to another offer.
	Moved []Move `json:"moved"`
	// Unfit has the runs that would have no offer.
	Unfit []Move `json:"unfit"`

	guarded guardedSums
}

// Move sums the runs of a workload that a change affects in the same way.
type Move struct {
	Workload string `json:"workload"`
	Pool     string `json:"pool"`
	// From and To are offers. Each is empty if its side has none.
	From string `json:"from,omitempty"`
	To   string `json:"to,omitempty"`
	// Reason says why To is empty.
	Reason string `json:"reason,omitempty"`
	Runs   int    `json:"runs"`
	// Each sum is absent if its side has no price.
	BeforeUSD catalog.Money `json:"beforeUSD,omitempty"`
	AfterUSD  catalog.Money `json:"afterUSD,omitempty"`
}

// policy returns one side of a change, on the planner's providers.
func (p Planner) policy(pools map[string]*v1alpha1.NodePool, budgets []scopes.Policy, prices *catalog.Catalog) *replay.Policy {
	enabled := map[string]ranking.Provider{}
	for _, provider := range p.Providers {
		enabled[provider.Name()] = ranking.Provider{Features: provider.Capabilities().Features, Extras: providers.ExtrasOf(provider)}
	}
	return &replay.Policy{
		Pools:      pools,
		Budgets:    budgets,
		Prices:     prices,
		State:      ranking.State{Providers: enabled},
		Namespaces: p.Namespaces,
	}
}

// replayer builds a Replay, one charge at a time.
type replayer struct {
	before *replay.Policy
	after  *replay.Policy
	// successors has the new pool of each that is renamed.
	successors map[string]*v1alpha1.NodePool

	sums Replay
	// moves is keyed by a Move whose count and sums are zero.
	moves map[Move]Move
	gaps  []accrual.Gap
	// unpriced counts the runs that are left out of the sums, other than those that would no longer fit.
	unpriced int
	// unknownNamespace counts the runs whose pool has a selector, and whose namespace's labels are unknown.
	unknownNamespace int
	// hasVolumes means that a pool of the plan paid for a volume.
	hasVolumes bool
}

func newReplayer(before, after *replay.Policy, now time.Time) *replayer {
	end := now.UTC().Truncate(time.Millisecond)
	return &replayer{
		before: before,
		after:  after,
		sums:   Replay{From: end.Add(-replayWindow), To: end},
		moves:  map[Move]Move{},
	}
}

// read replays every charge in the window.
func (r *replayer) read(view accrual.View) error {
	window := accrual.Span{From: r.sums.From, To: r.sums.To}
	gaps, err := view.Gaps(window)
	if err != nil {
		return err
	}
	r.gaps = gaps
	return view.Charges(window, r.add)
}

func (r *replayer) add(charge accrual.Charge) {
	pool := cmp.Or(r.after.Pools[charge.Pool], r.before.Pools[charge.Pool])
	// A pool on neither side belongs to another source, and a charge with no length never started.
	if pool == nil || charge.Length == 0 || charge.Orphan {
		return
	}
	if charge.IsVolume() {
		r.hasVolumes = true
		return
	}
	if _, known := r.after.Namespaces[charge.Pod.Namespace]; !known && pool.Spec.NamespaceSelector != nil {
		r.unknownNamespace++
	}

	from := r.before.Place(charge.Run)
	to := r.after.Place(charge.Run)
	r.guard(charge, from, to)
	if outlives(charge, r.after.Pools[charge.Pool]) && !outlives(charge, r.before.Pools[charge.Pool]) {
		to = replay.Placement{Rejection: "it ran for longer than limits.maxLifetime"}
	}

	noLongerFits := from.Offer != "" && to.Offer == ""
	switch {
	case from.Rate.Priced() && to.Rate.Priced():
		r.sums.Runs++
		r.sums.BeforeUSD += from.Rate.For(charge.Length)
		r.sums.AfterUSD += to.Rate.For(charge.Length)
	case !noLongerFits:
		r.unpriced++
	}

	if from.Offer != to.Offer {
		r.addMove(charge, from, to)
	}
}

func (r *replayer) addMove(charge accrual.Charge, from, to replay.Placement) {
	key := Move{
		Workload: charge.Dimension("workload"),
		Pool:     charge.Pool,
		From:     from.Offer,
		To:       to.Offer,
		Reason:   to.Rejection,
	}
	move, found := r.moves[key]
	if !found {
		move = key
	}

	move.Runs++
	move.BeforeUSD += from.Rate.For(charge.Length)
	move.AfterUSD += to.Rate.For(charge.Length)
	r.moves[key] = move
}

// outlives reports whether a run was longer than a pool allows. It is false for a nil pool.
func outlives(charge accrual.Charge, pool *v1alpha1.NodePool) bool {
	if pool == nil || pool.Spec.Limits.MaxLifetime == nil {
		return false
	}
	return charge.Through.Sub(charge.Start) > pool.Spec.Limits.MaxLifetime.Duration
}

func (r *replayer) result() *Replay {
	result := r.sums
	result.ChangeUSD = result.AfterUSD - result.BeforeUSD
	// An empty list is [] in JSON, and not null.
	result.Moved = []Move{}
	result.Unfit = []Move{}

	for _, move := range slices.SortedFunc(maps.Values(r.moves), largestChangeFirst) {
		if move.To == "" {
			result.Unfit = append(result.Unfit, move)
		} else {
			result.Moved = append(result.Moved, move)
		}
	}
	return &result
}

func largestChangeFirst(a, b Move) int {
	return cmp.Or(
		cmp.Compare((b.AfterUSD-b.BeforeUSD).Abs(), (a.AfterUSD-a.BeforeUSD).Abs()),
		cmp.Compare(a.Workload, b.Workload),
		cmp.Compare(a.Pool, b.Pool),
		cmp.Compare(a.From, b.From),
		cmp.Compare(a.To, b.To),
		cmp.Compare(a.Reason, b.Reason),
	)
}

func (r *replayer) caveats() []string {
	caveats := []string{
		"Capacity: each run is given its first choice, which may be sold out. Spot may be preempted, and then runs longer.",
		"How long Pods would wait for room under a limit, or for the next budget.",
		"The Pods' own selectors and features, which may rule a provider out, and price overrides from outside this folder.",
	}
	if r.unpriced > 0 {
		runs := format.Count(r.unpriced, "run")
		caveats = append(caveats, "The cost of "+runs+" with no offer or no price on one side. The sums leave that out.")
	}
	if r.unknownNamespace > 0 {
		runs := format.Count(r.unknownNamespace, "run")
		caveats = append(caveats, "Whether the namespaceSelector admits "+runs+", for want of the namespace's labels.")
	}
	if r.hasVolumes {
		caveats = append(caveats, "Volumes. The sums leave their cost out, and keep each run where its volume is, unless that was ephemeral.")
	}
	for _, gap := range r.gaps {
		caveats = append(caveats, "Some of what ran: "+gap.String()+".")
	}
	return caveats
}
