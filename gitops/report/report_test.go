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

// at returns the time some hours after the start of Monday 14 December.
func at(hours float64) *metav1.MicroTime {
	monday := time.Date(2026, 12, 14, 0, 0, 0, 0, time.UTC)
	return &metav1.MicroTime{Time: monday.Add(time.Duration(hours * float64(time.Hour)))}
}

// run returns a claim that has ended, and that cost $10 an hour.
func run(name, team string, start, end float64, reason v1alpha1.Reason) v1alpha1.NodeClaim {
	return v1alpha1.NodeClaim{
		ObjectMeta: metav1.ObjectMeta{UID: types.UID(fmt.Sprint(name, start))},
		Spec: v1alpha1.NodeClaimSpec{
			PodRef:          v1alpha1.PodRef{Namespace: "ml"},
			Workload:        "Job/" + name,
			PoolRef:         "training",
			Provider:        "modal",
			Accelerator:     "H100:1",
			PriceUSDPerHour: "10",
			CostLabels:      map[string]string{"team": team},
		},
		Status: v1alpha1.NodeClaimStatus{Phase: v1alpha1.Terminated, Reason: reason, StartedAt: at(start), EndedAt: at(end)},
	}
}

// threePools has the pool that the runs are in, and two idle ones whose weeks are in other time zones.
func threePools() *replay.Policy {
	training := &v1alpha1.NodePool{
		ObjectMeta: metav1.ObjectMeta{Name: "training"},
		Spec: v1alpha1.NodePoolSpec{
			Providers:     []v1alpha1.PoolProvider{{Name: "modal", Regions: []string{"uk"}}},
			CapacityTypes: []v1alpha1.CapacityType{v1alpha1.OnDemand},
			Budget:        &v1alpha1.Allowance{USD: intstr.FromInt32(500), Period: v1alpha1.Monthly, TimeZone: "UTC"},
		},
	}
	idleIn := func(name, zone string) *v1alpha1.NodePool {
		budget := &v1alpha1.Allowance{USD: intstr.FromInt32(1), Period: v1alpha1.Weekly, TimeZone: zone}
		return &v1alpha1.NodePool{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: v1alpha1.NodePoolSpec{Budget: budget}}
	}

	return &replay.Policy{
		Pools: map[string]*v1alpha1.NodePool{
			"training": training,
			"east":     idleIn("east", "Europe/Berlin"),
			"west":     idleIn("west", "America/Los_Angeles"),
		},
		Prices: catalog.New(),
		State:  ranking.State{Providers: map[string]ranking.Provider{"modal": {}}},
	}
}

func reportOf(t *testing.T, claims []v1alpha1.NodeClaim) document {
	return renderWeek(t, ledgerOf(t, claims))
}

func ledgerOf(t *testing.T, claims []v1alpha1.NodeClaim) *accrual.Ledger {
	ledger, err := accrual.Create(t.Context(), t.TempDir())
	ok(t, err)
	t.Cleanup(func() { ok(t, ledger.Close()) })
	_, err = ledger.Book(t.Context(), at(200).Time, claims...)
	ok(t, err)
	return ledger
}

// renderWeek renders the week of 14 December, and checks that its CSV adds up to its total.
func renderWeek(t *testing.T, ledger *accrual.Ledger, changes ...func(*figures)) document {
	week := accrual.PeriodAt(v1alpha1.Weekly, at(0).Time)
	figures := &figures{
		report: &v1alpha1.CostReport{ObjectMeta: metav1.ObjectMeta{Name: "weekly"}},
		period: week,
		until:  week.To,
		policy: threePools(),
	}
	for _, change := range changes {
		change(figures)
	}
	var doc document
	ok(t, ledger.Read(t.Context(), func(view accrual.View) error {
		statement, err := view.Statement("weekly", week.Span)
		ok(t, err)
		doc, err = render(figures, view, statement)
		return err
	}))

	if sum := billedCost(t, doc.CSV); sum != figures.cost {
		t.Errorf("the CSV adds up to %s, not %s", sum, figures.cost)
	}
	return doc
}

func billedCost(t *testing.T, focus string) catalog.Money {
	rows, err := csv.NewReader(strings.NewReader(focus)).ReadAll()
	ok(t, err)
	column := slices.Index(rows[0], "BilledCost")

	var sum catalog.Money
	for _, row := range rows[1:] {
		cost, err := catalog.ParseMoney(row[column])
		ok(t, err)
		sum += cost
	}
	return sum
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
	slow := run("slow", "speech", 24, 27, v1alpha1.ReasonPodDeleted)
	slow.Status.DueAt = at(26)
	slow.Spec.PriceDate = "2026-01-01"
	unpriced := run("new", "speech", 1, 2, v1alpha1.ReasonCompleted)
	unpriced.Spec.PriceUSDPerHour = ""

	doc := reportOf(t, []v1alpha1.NodeClaim{
		run("train", "vision", -14, 21, v1alpha1.ReasonCompleted),
		run("crash", "", 47, 49, v1alpha1.ReasonError),
		run("spot", "a|b @c", 160, 162, v1alpha1.ReasonPreempted),
		slow,
		unpriced,
	})
	has(t, doc.Title+doc.Markdown+doc.Unpriced,
		"2026-W51: $280.00",
		"**+$140.00 (+100%)** against $140.00 in 2026-W50",
		"bar [210.00, 40.00, 10.00, 0.00, 0.00, 0.00, 20.00]",
		"| ml/Job/train | $140.00 | $210.00 | +$70.00 |",
		"| (unallocated) | $20.00 | 7% | 2.0 | 1 |",
		"| ml/Job/new | unpriced |",
		"$860.00 |\n| NodePool east | 2026-W51 | $1.00 | $0.00 | 0% | $0.00 |\n| NodePool west | 2026-W51 | $1.00 | $0.00 | 0% | $0.00 |\n\n",
		// Eleven days are left of the month, at $40 a day.
		"| NodePool training | 2026-12 | $500.00 | $420.00 | 84% | $860.00 |",
		"heading over its budget** for 2026-12, by $360.00",
		"**$50.00 (18%)** was waste",
		"| crashed or lost | (unallocated) |",
		`| preempted | a\|b @&#8203;c |`,
		"| slow teardown | speech | ml/Job/slow | 1 | $10.00 |",
		// 29 hours at three quarters of Modal's $3.9699405.
		"**$86.35** (43% of NodePool training): no `regions` for modal",
		"not the bill",
		"leaves out 1 run with no price",
		"$30.00, in 1 run, rests on prices that were over 90 days old",
		",Job/new,")
}

func TestFiveThousandWorkloadsFitWithTheirTotalsIntact(t *testing.T) {
	var claims []v1alpha1.NodeClaim
	for i := range 5000 {
		name := fmt.Sprint(i, strings.Repeat("@", 300))
		claims = append(claims, run(name, name, 1, 2, v1alpha1.ReasonError), run(name, name, -2, -1.5, v1alpha1.ReasonError))
	}
	body := reportOf(t, claims).Markdown
	has(t, body, "**$50,000.00** for 5,000.0 GPU-hours", "| (4993 more) | $49,930.00 |")
	if markdown.Fit(body) != body {
		t.Errorf("the body has %d bytes", len(body))
	}
}

func TestPeriodsMeetWhenTheZoneOrTheKindChanges(t *testing.T) {
	var got []string
	for _, to := range []struct {
		kind  v1alpha1.Period
		hours int
	}{
		{v1alpha1.Weekly, 0},
		{v1alpha1.Weekly, 1},
		{v1alpha1.Weekly, -5},
		{v1alpha1.Monthly, 0},
	} {
		zone := time.FixedZone("", to.hours*3600)
		next := calendar{kind: to.kind, now: at(999).In(zone)}.after("2026-W50", at(0).Time)
		got = append(got, fmt.Sprint(next.Name, " ", next.From.Sub(at(0).Time).Hours(), " ", next.To.Sub(at(0).Time).Hours()))
	}
	if diff := cmp.Diff([]string{"2026-W51 0 168", "2026-W51 0 167", "2026-W51 0 173", "2026-12 0 432"}, got); diff != "" {
		t.Error(diff)
	}
}
