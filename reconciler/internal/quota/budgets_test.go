package quota

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/nebula-gitops/nebula/accrual"
	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/catalog"
	"github.com/nebula-gitops/nebula/internal/ranking"
	"github.com/nebula-gitops/nebula/internal/scopes"
	"github.com/nebula-gitops/nebula/reconciler/internal/cloud"
)

// budget adds one of $100 a week for the Pods that have a label.
func (f *fixture) budget(name, key, value string, changes ...func(*v1alpha1.BudgetSpec)) *v1alpha1.Budget {
	budget := &v1alpha1.Budget{ObjectMeta: metav1.ObjectMeta{Name: name}}
	budget.Spec.Selector.CostLabels = map[string]v1alpha1.LabelValue{key: v1alpha1.LabelValue(value)}
	budget.Spec.Allowance = v1alpha1.Allowance{USD: intstr.FromInt32(100), Period: v1alpha1.Weekly, OnExhausted: v1alpha1.Hold}
	for _, change := range changes {
		change(&budget.Spec)
	}
	f.tracker.ObserveBudget(budget, false)
	f.readLedger()
	return budget
}

func atMostGPUs(gpus int32) func(*v1alpha1.BudgetSpec) {
	return func(spec *v1alpha1.BudgetSpec) { spec.Limits.GPUs = &gpus }
}

func (f *fixture) teamPod(name, team string) *corev1.Pod {
	pod := f.pod(name)
	pod.Labels = map[string]string{"team": team}
	return pod
}

// spend books a run of a team's that has cost $10 an hour, and whose claim is gone.
func (f *fixture) spend(team string, hours int) {
	claim := f.gets(f.teamPod(fmt.Sprint("past-", f.clock.Now().Unix()), team), 1, "10")
	f.start(claim)
	f.clock.Step(time.Duration(hours) * time.Hour)
	f.end(claim)
	if _, err := f.ledger.Book(f.Context(), f.clock.Now(), *claim); err != nil {
		f.Fatal(err)
	}
	f.tracker.Observe(claim, true)
	f.readLedger()
}

func TestAHeldTeamIsNotInAnothersWay(t *testing.T) {
	for why, hold := range map[string]func(*v1alpha1.BudgetSpec){
		"no room under Budget vision's limits.gpus of 2": atMostGPUs(2),
		`Budget "vision": the budget of $0`:              func(spec *v1alpha1.BudgetSpec) { spec.USD = intstr.FromInt32(0) },
	} {
		f := newFixture(t)
		f.policy.Limits.GPUs = new(int32(8))
		f.start(f.gets(f.teamPod("first", "vision"), 2, "1"))
		f.budget("vision", "team", "vision", hold)
		f.waits(f.teamPod("held", "vision"), 1, "1", why)

		// Any change to a pool or a Node brings every Pod back.
		f.tracker.RejoinAll()
		f.gets(f.teamPod("later", "speech"), 1, "1")
	}
}

func TestATeamWhoseSpendIsBeingReadIsNotInAnothersWay(t *testing.T) {
	f := newFixture(t)
	f.policy.Limits.GPUs = new(int32(8))
	budget := f.budget("vision", "team", "vision")
	budget.Spec.Period = v1alpha1.Quarterly
	f.tracker.ObserveBudget(budget, false)

	if _, verdict := f.ask(f.teamPod("held", "vision"), 1, "1"); verdict != notYet {
		t.Errorf("before its quarter is read, the verdict is %+v", verdict)
	}
	f.gets(f.teamPod("later", "speech"), 1, "1")
}

func TestAPodThatWaitsForItsProviderHoldsUpNoOtherPool(t *testing.T) {
	f := newFixture(t)
	f.budget("vision", "team", "vision", atMostGPUs(8))
	f.policy.Limits.GPUs = new(int32(8))
	down := f.policy.Scope.Name
	stuck := f.teamPod("stuck", "vision")
	claim := f.claim(stuck, 1, "1")
	f.tracker.Join(stuck, accrual.OwnerOf(&claim.Spec))
	behind := f.teamPod("behind", "vision")
	f.waits(behind, 1, "1", notFirst.Message)

	f.tracker.KeepInPool(claim.Spec.PodRef, down)
	if !slices.Contains(f.woken, "behind") {
		t.Fatalf("the Pod behind it stays in its Budget's queue, as only %q were woken", f.woken)
	}
	f.waits(behind, 1, "1", notFirst.Message)
	f.policy = poolPolicy("other")
	f.gets(f.teamPod("elsewhere", "vision"), 1, "1")
}

func TestAPodThatItsBudgetRulesOutIsNotInAnothersWay(t *testing.T) {
	f := newFixture(t)
	f.policy.Limits.GPUs = new(int32(8))
	f.budget("vision", "team", "vision", atMostGPUs(0))
	frozen := f.teamPod("frozen", "vision")
	f.tracker.RuleOut(frozen, f.policiesOf(f.claim(frozen, 1, "1")), "vision")

	f.tracker.RejoinAll()
	f.gets(f.teamPod("later", "speech"), 1, "1")
}

func TestASmallPodDoesNotPassALargeOneOfItsTeamInAnotherPool(t *testing.T) {
	f := newFixture(t)
	f.budget("vision", "team", "vision", atMostGPUs(4))
	first := f.gets(f.teamPod("first", "vision"), 1, "1")
	f.start(first)
	large := f.teamPod("large", "vision")
	f.waits(large, 4, "1", "no room under Budget vision's")

	f.policy = poolPolicy("other")
	f.waits(f.teamPod("small", "vision"), 1, "1", "another Pod is ahead of this one")
	f.end(first)
	if !slices.Equal(f.woken, []string{"large"}) {
		t.Errorf("the end woke %q", f.woken)
	}
}

func TestALaunchReservesInEveryScopeOrInNone(t *testing.T) {
	f := newFixture(t)
	f.policy.Limits.GPUs = new(int32(1))
	team := scopes.OfBudget(f.budget("vision", "team", "vision", atMostGPUs(8)))
	slow := f.teamPod("slow", "vision")
	claim := f.claim(slow, 1, "1")
	f.tracker.Join(slow, accrual.OwnerOf(&claim.Spec))
	f.tracker.Observe(f.claim(f.teamPod("quick", "speech"), 1, "1"), false)

	verdict, _ := f.reserve(claim)
	if used := f.tracker.Used(team, ""); verdict.Reason != LimitReached || used != (ranking.Usage{}) {
		t.Errorf("the reservation got %+v, and the team uses %+v", verdict, used)
	}
}

func TestABudgetCountsEarlierRunsUnderAnyName(t *testing.T) {
	f := newFixture(t)
	f.spend("vision", 6)
	f.spend("speech", 9)
	f.start(f.gets(f.teamPod("running", "vision"), 1, "10"))
	f.clock.Step(4 * time.Hour)

	budget := f.budget("vision", "team", "vision")
	f.waits(f.teamPod("late", "vision"), 1, "10", `Budget "vision": the budget of $100 for 2026-W52 is spent`)
	f.tracker.ObserveBudget(budget, true)
	f.budget("eyes", "team", "vision")
	f.waits(f.teamPod("later", "vision"), 1, "10", `Budget "eyes": the budget of $100 for 2026-W52 is spent`)
}

func TestWarnHoldsNothing(t *testing.T) {
	f := newFixture(t)
	f.spend("vision", 11)
	budget := f.budget("vision", "team", "vision", func(spec *v1alpha1.BudgetSpec) { spec.OnExhausted = v1alpha1.Warn })
	if status := f.tracker.spending.status(scopes.OfBudget(budget), f.clock.Now()); !status.Exhausted() {
		t.Errorf("the status is %+v", status)
	}
	f.gets(f.teamPod("spent", "vision"), 1, "10")

	f.ledger.Close()
	f.readLedger()
	f.gets(f.teamPod("unknown", "vision"), 1, "10")
}

func TestARunThatComesBackIsNotCountedTwice(t *testing.T) {
	f := newFixture(t)
	budget := scopes.OfBudget(f.budget("vision", "team", "vision", func(spec *v1alpha1.BudgetSpec) { spec.OnExhausted = v1alpha1.Terminate }))
	claim := f.gets(f.teamPod("train", "vision"), 1, "10")
	f.start(claim)
	f.clock.Step(6 * time.Hour)
	f.end(claim)
	if _, err := f.ledger.Book(t.Context(), f.clock.Now(), *claim); err != nil {
		t.Fatal(err)
	}
	f.tracker.Observe(claim, true)
	f.readLedger()
	f.readLedger()

	// A restore of etcd brings the claim back.
	f.tracker.Observe(claim, false)
	if verdict := f.tracker.Verdict(budget); verdict != notYet {
		t.Errorf("before the ledger is asked about it, the verdict is %+v", verdict)
	}
	f.readLedger()
	if status := f.tracker.spending.status(budget, f.clock.Now()); status.Spent != 60*catalog.Dollar || !status.Known() {
		t.Errorf("afterwards the status is %+v", status)
	}
}

func TestTheForecastFollowsTheBurnRate(t *testing.T) {
	f := newFixture(t)
	quarter := func(spec *v1alpha1.BudgetSpec) {
		spec.USD = intstr.FromInt32(15_000)
		spec.Period = v1alpha1.Quarterly
	}
	f.clock.SetTime(time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC))
	budget := scopes.OfBudget(f.budget("vision", "team", "vision", quarter))
	runsOutAt := func() time.Time {
		return f.tracker.spending.status(budget, f.clock.Now()).RunsOutAt(f.clock.Now()).Round(time.Minute)
	}

	f.start(f.gets(f.teamPod("slow", "vision"), 1, "5"))
	if at := runsOutAt(); !at.IsZero() {
		t.Errorf("$5 an hour outlast the quarter, and the forecast is %s", at)
	}
	f.start(f.gets(f.teamPod("faster", "vision"), 1, "5"))
	if at := runsOutAt(); !at.Equal(time.Date(2027, 3, 4, 12, 0, 0, 0, time.UTC)) {
		t.Errorf("at $10 an hour, the forecast is %s", at)
	}
}

// burst plays placement for many Pods. It looks only at a Pod that the tracker has woken, so a lost wake-up leaves one behind.
type burst struct {
	*fixture
	dice    *rand.Rand
	budgets []*v1alpha1.Budget
	pools   []scopes.Policy
	waiting map[string]burstPod
	running []*v1alpha1.NodeClaim
	awake   map[string]bool
}

type burstPod struct {
	*corev1.Pod
	pool scopes.Policy
	gpus int
}

func newBurst(t *testing.T, seed uint64, pods int) *burst {
	b := &burst{fixture: newFixture(t), dice: rand.New(rand.NewPCG(seed, 0)), waiting: map[string]burstPod{}}
	plenty := func(spec *v1alpha1.BudgetSpec) { spec.USD = intstr.FromInt32(1_000_000) }
	for i := range 3 {
		pool := poolPolicy(fmt.Sprint("pool-", i))
		pool.Limits.GPUs = new(8 + b.dice.Int32N(24))
		b.pools = append(b.pools, pool)
		for _, key := range []string{"team", "project"} {
			b.budgets = append(b.budgets, b.budget(fmt.Sprint(key, i), key, fmt.Sprint(i), plenty, atMostGPUs(4+b.dice.Int32N(20))))
		}
	}
	for n := range pods {
		pod := b.teamPod(fmt.Sprint("pod-", n), fmt.Sprint(b.dice.IntN(4)))
		pod.Labels["project"] = fmt.Sprint(b.dice.IntN(4))
		b.waiting[pod.Name] = burstPod{Pod: pod, pool: b.pools[b.dice.IntN(len(b.pools))], gpus: 1 + b.dice.IntN(4)}
	}
	return b
}

// restart replaces the tracker with one that knows only what the cluster has.
func (b *burst) restart() {
	b.tracker = NewTracker(b.ledger, cloud.NewLastSeen(), b.clock, time.Hour)
	b.awake = map[string]bool{}
	b.tracker.queues.wakeWith(func(pod v1alpha1.PodRef, after time.Duration) {
		if after < time.Hour {
			b.awake[pod.Name] = true
		}
	})
	for _, budget := range b.budgets {
		b.tracker.ObserveBudget(budget, false)
	}
	for _, claim := range b.running {
		b.tracker.Observe(claim, false)
	}
	for name, pod := range b.waiting {
		b.tracker.Join(pod.Pod, accrual.Owner{Pool: pod.pool.Scope.Name, Labels: pod.Labels})
		b.awake[name] = true
	}
	if b.dice.IntN(2) == 0 {
		// The Pods are looked at before the ledger has been read.
		b.placeAwake()
	}
	b.readLedger()
	b.tracker.queues.wakeFirst(scopesIn(b.tracker.budgets.all())...)
}

// placeAwake looks at the Pods in a random order, until none is woken.
func (b *burst) placeAwake() {
	for len(b.awake) > 0 {
		names := slices.Sorted(maps.Keys(b.awake))
		b.dice.Shuffle(len(names), func(i, j int) { names[i], names[j] = names[j], names[i] })
		for _, name := range names {
			delete(b.awake, name)
			pod, waits := b.waiting[name]
			if !waits {
				continue
			}
			b.policy = pod.pool
			if claim, verdict := b.ask(pod.Pod, pod.gpus, "1"); !verdict.Wait {
				b.start(claim)
				b.running = append(b.running, claim)
				delete(b.waiting, name)
				b.checkLimits()
			}
		}
	}
}

func (b *burst) checkLimits() {
	used := map[string]int{}
	for _, claim := range b.running {
		for _, scope := range []string{claim.Spec.PoolRef, "team" + claim.Spec.CostLabels["team"], "project" + claim.Spec.CostLabels["project"]} {
			used[scope] += catalog.GPUsOf(&claim.Spec)
		}
	}
	for _, policy := range slices.Concat(b.pools, b.tracker.budgets.all()) {
		if used[policy.Scope.Name] > int(*policy.Limits.GPUs) {
			b.Fatalf("%s runs %d GPUs, and allows %d", policy.Scope, used[policy.Scope.Name], *policy.Limits.GPUs)
		}
	}
}

func TestABurstOverOverlappingScopesPassesNoLimitAndLeavesNoPodBehind(t *testing.T) {
	for seed, pods := range []int{1000, 100, 100, 100, 100} {
		b := newBurst(t, uint64(seed), pods)
		b.restart()
		for b.placeAwake(); len(b.running) > 0; b.placeAwake() {
			at := b.dice.IntN(len(b.running))
			b.end(b.running[at])
			b.running = slices.Delete(b.running, at, at+1)
			if b.dice.IntN(pods/4) == 0 {
				b.restart()
			}
		}
		if len(b.waiting) > 0 {
			t.Errorf("seed %d: nothing runs, and %d Pods wait", seed, len(b.waiting))
		}
	}
}
