package report

import (
	"encoding/csv"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/nebula-gitops/nebula/accrual"
	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/catalog"
	"github.com/nebula-gitops/nebula/gitops/internal/markdown"
	"github.com/nebula-gitops/nebula/gitops/internal/replay"
	"github.com/nebula-gitops/nebula/internal/ranking"
)

func ok(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// at counts from Monday 14 December.
func at(hours float64) *metav1.MicroTime {
	return &metav1.MicroTime{Time: time.Date(2026, 12, 14, 0, 0, 0, 0, time.UTC).Add(time.Duration(hours * float64(time.Hour)))}
}

// run costs $10 an hour.
func run(name, team string, start, end float64, reason v1alpha1.Reason) v1alpha1.NodeClaim {
	return v1alpha1.NodeClaim{
		ObjectMeta: metav1.ObjectMeta{UID: types.UID(fmt.Sprint(name, start))},
		Spec: v1alpha1.NodeClaimSpec{
			PodRef: v1alpha1.PodRef{Namespace: "ml"}, Workload: "Job/" + name, PoolRef: "training", Provider: "modal", Accelerator: "H100:1",
			PriceUSDPerHour: "10", CostLabels: map[string]string{"team": team},
		},
		Status: v1alpha1.NodeClaimStatus{Phase: v1alpha1.Terminated, Reason: reason, StartedAt: at(start), EndedAt: at(end)},
	}
}

// reportOf checks that the CSV adds up to the total.
func reportOf(t *testing.T, claims []v1alpha1.NodeClaim) document {
	ledger, err := accrual.Create(t.Context(), t.TempDir())
	ok(t, err)
	defer ledger.Close()
	_, err = ledger.Book(t.Context(), at(200).Time, claims...)
	ok(t, err)
	week := accrual.PeriodAt(v1alpha1.Weekly, at(0).Time)
	f := &figures{report: &v1alpha1.CostReport{ObjectMeta: metav1.ObjectMeta{Name: "weekly"}}, period: week, until: week.To}
	f.policy = &replay.Policy{Prices: catalog.New(), Pools: map[string]*v1alpha1.NodePool{"training": {ObjectMeta: metav1.ObjectMeta{Name: "training"}, Spec: v1alpha1.NodePoolSpec{
		Providers: []v1alpha1.PoolProvider{{Name: "modal", Regions: []string{"uk"}}}, CapacityTypes: []v1alpha1.CapacityType{v1alpha1.OnDemand},
		Budget: &v1alpha1.Budget{USD: intstr.FromInt32(500), Period: v1alpha1.Monthly, TimeZone: "UTC"},
	}}}}
	for pool, zone := range map[string]string{"east": "Europe/Berlin", "west": "America/Los_Angeles"} {
		f.policy.Pools[pool] = &v1alpha1.NodePool{Spec: v1alpha1.NodePoolSpec{Budget: &v1alpha1.Budget{USD: intstr.FromInt32(1), Period: v1alpha1.Weekly, TimeZone: zone}}}
	}
	f.policy.State.Providers = map[string]ranking.Provider{"modal": {}}
	var d document
	ok(t, ledger.Read(t.Context(), func(v accrual.View) error {
		statement, err := v.Statement("weekly", week.Span)
		ok(t, err)
		d, err = render(f, v, statement)
		return err
	}))
	rows, err := csv.NewReader(strings.NewReader(d.CSV)).ReadAll()
	ok(t, err)
	var sum catalog.Money
	for _, row := range rows[1:] {
		cost, err := catalog.ParseMoney(row[slices.Index(rows[0], "BilledCost")])
		ok(t, err)
		sum += cost
	}
	if sum != f.cost {
		t.Errorf("the CSV adds up to %s, not %s", sum, f.cost)
	}
	return d
}

func has(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("no %q in:\n%.3000s", part, text)
		}
	}
}

func TestTheFiguresOfAWeek(t *testing.T) {
	slow, unpriced := run("slow", "speech", 24, 27, v1alpha1.ReasonPodDeleted), run("new", "speech", 1, 2, v1alpha1.ReasonCompleted)
	slow.Status.DueAt, slow.Spec.PriceDate, unpriced.Spec.PriceUSDPerHour = at(26), "2026-01-01", ""
	d := reportOf(t, []v1alpha1.NodeClaim{
		run("train", "vision", -14, 21, v1alpha1.ReasonCompleted), run("crash", "", 47, 49, v1alpha1.ReasonError), run("spot", "a|b @c", 160, 162, v1alpha1.ReasonPreempted), slow, unpriced,
	})
	has(t, d.Title+d.Markdown+d.Unpriced,
		"2026-W51: $280.00", "**+$140.00 (+100%)** against $140.00 in 2026-W50", "bar [210.00, 40.00, 10.00, 0.00, 0.00, 0.00, 20.00]",
		"| ml/Job/train | $140.00 | $210.00 | +$70.00 |", "| (unallocated) | $20.00 | 7% | 2.0 | 1 |", "| ml/Job/new | unpriced |",
		"| east | 2026-W51 | $1.00 | $0.00 | 0% | $0.00 |\n| training |", "$860.00 |\n| west | 2026-W51 | $1.00 | $0.00 | 0% | $0.00 |\n\n",
		// Eleven days are left of the month, at $40 a day.
		"| training | 2026-12 | $500.00 | $420.00 | 84% | $860.00 |", "heading over its budget**, by $360.00",
		"**$50.00 (18%)** was waste", "| crashed or lost | (unallocated) |", `| preempted | a\|b @&#8203;c |`, "| slow teardown | speech | ml/Job/slow | 1 | $10.00 |",
		// 29 hours at three quarters of Modal's $3.9699405.
		"**$86.35** (43% of NodePool training): no `regions` for modal",
		"not the bill", "leaves out 1 run with no price", "$30.00, in 1 run, rests on prices that were over 90 days old", ",Job/new,")
}

func TestFiveThousandWorkloadsFitWithTheirTotalsIntact(t *testing.T) {
	var claims []v1alpha1.NodeClaim
	for i := range 5000 {
		name := fmt.Sprint(i, strings.Repeat("@", 300))
		claims = append(claims, run(name, name, 1, 2, v1alpha1.ReasonError), run(name, name, -2, -1.5, v1alpha1.ReasonError))
	}
	body := reportOf(t, claims).Markdown
	if has(t, body, "**$50,000.00** for 5,000.0 GPU-hours", "| (4993 more) | $49,930.00 |"); markdown.Fit(body) != body {
		t.Errorf("the body has %d bytes", len(body))
	}
}

func TestPeriodsMeetWhenTheZoneOrTheKindChanges(t *testing.T) {
	var got []string
	for _, to := range []struct {
		kind  v1alpha1.Period
		hours int
	}{{v1alpha1.Weekly, 0}, {v1alpha1.Weekly, 1}, {v1alpha1.Weekly, -5}, {v1alpha1.Monthly, 0}} {
		next := calendar{kind: to.kind, now: at(999).In(time.FixedZone("", to.hours*3600))}.after("2026-W50", at(0).Time)
		got = append(got, fmt.Sprint(next.Name, " ", next.From.Sub(at(0).Time).Hours(), " ", next.To.Sub(at(0).Time).Hours()))
	}
	if diff := cmp.Diff([]string{"2026-W51 0 168", "2026-W51 0 167", "2026-W51 0 173", "2026-12 0 432"}, got); diff != "" {
		t.Error(diff)
	}
}
