package report

import (
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/catalog"
	"github.com/nebula-gitops/nebula/gitops/internal/markdown"
	"github.com/nebula-gitops/nebula/internal/scopes"
)

func statementsByTeam(f *figures) { f.report.Spec.StatementsBy = "team" }

func withBudget(team string, usd int32, period v1alpha1.Period) func(*figures) {
	budget := &v1alpha1.Budget{ObjectMeta: metav1.ObjectMeta{Name: team}}
	budget.Spec.Selector.CostLabels = map[string]v1alpha1.LabelValue{"team": v1alpha1.LabelValue(team)}
	budget.Spec.Allowance = v1alpha1.Allowance{USD: intstr.FromInt32(usd), Period: period, TimeZone: "UTC"}
	return func(f *figures) { f.policy.Budgets = append(f.policy.Budgets, scopes.OfBudget(budget)) }
}

// amountIn returns the dollars at the end of a title.
func amountIn(t *testing.T, title string) catalog.Money {
	digits := regexp.MustCompile(`[0-9,.]+$`).FindString(title)
	amount, err := catalog.ParseMoney(strings.ReplaceAll(digits, ",", ""))
	ok(t, err)
	return amount
}

func TestTheStatementsAddUpToTheTotalExactly(t *testing.T) {
	for seed, teams := range []int{3, 3, 3, 40, 40, maxStatements + 30} {
		dice := rand.New(rand.NewPCG(uint64(seed), 0))
		var claims []v1alpha1.NodeClaim
		for n := range 2 * teams {
			start := 170*dice.Float64() - 3
			team := strings.TrimPrefix(fmt.Sprint(n%teams), "0")
			claims = append(claims, run(fmt.Sprint(n), team, start, start+1+5*dice.Float64(), v1alpha1.ReasonCompleted))
		}
		doc := renderWeek(t, ledgerOf(t, claims), statementsByTeam)

		var rows, titles catalog.Money
		for _, statement := range doc.Statements {
			exact := billedCost(t, statement.CSV)
			shown := amountIn(t, statement.Title)
			if max(exact-shown, shown-exact) >= catalog.Dollar/100 {
				t.Errorf("seed %d: %q has rows for $%s", seed, statement.Title, exact)
			}
			rows += exact
			titles += shown
		}
		if rows != billedCost(t, doc.CSV) || titles != amountIn(t, doc.Title) || len(doc.Statements) > maxStatements+2 {
			t.Errorf("seed %d: %d statements show $%s and have rows for $%s, in %q", seed, len(doc.Statements), titles, rows, doc.Title)
		}
		has(t, doc.Markdown, `| (unallocated) | 2026-W51/\_unallocated.md |`)
	}
}

func TestAStatementHasItsOwnersBudgetAndNothingOfOthers(t *testing.T) {
	ledger := ledgerOf(t, []v1alpha1.NodeClaim{
		run("detect", "vision", -100, -90, v1alpha1.ReasonCompleted),
		run("detect", "vision", 0, 30, v1alpha1.ReasonCompleted),
		run("transcribe", "speech", 0, 5, v1alpha1.ReasonError),
	})
	doc := renderWeek(t, ledger, statementsByTeam, withBudget("vision", 350, v1alpha1.Quarterly), withBudget("speech", 900, v1alpha1.Weekly))
	const row = "| Budget vision | 2026-Q4 | $350.00 | $400.00 | 114% | $871.43 |"
	has(t, doc.Markdown, "Budget **vision has spent its budget** for 2026-Q4.", row, "| Budget speech | 2026-W51 | $900.00 | $50.00 | 6% | $50.00 |")

	files := map[string]string{}
	for _, file := range storedAndRead(t, doc).files("reports/2026-W51") {
		files[file.Path] = string(file.Content)
	}
	page := files["reports/2026-W51/vision.md"]
	has(t, page, "# Statement of team vision, 2026-W51: $300.00", "against $100.00 in 2026-W50", row, "ml/Job/detect", "vision.csv")
	if both := page + files["reports/2026-W51/vision.csv"]; len(files) != 6 || strings.Contains(both, "speech") || strings.Contains(both, "transcribe") {
		t.Errorf("there are %d files, and vision's are:\n%s", len(files), both)
	}
}

func TestAStatementAccountsForWhatItsTotalLacks(t *testing.T) {
	guest := run("guest", "speech", 0, 5, v1alpha1.ReasonCompleted)
	guest.Spec.NamespaceLabels = map[string]string{"team": "vision"}
	unpriced := run("trial", "vision", 0, 1, v1alpha1.ReasonCompleted)
	unpriced.Spec.PriceUSDPerHour = ""
	ledger := ledgerOf(t, []v1alpha1.NodeClaim{guest, unpriced, run("detect", "vision", 0, 1, v1alpha1.ReasonCompleted)})
	doc := renderWeek(t, ledger, statementsByTeam, withBudget("vision", 100, v1alpha1.Weekly))

	files := map[string]string{}
	for _, file := range storedAndRead(t, doc).files("w") {
		files[file.Path] = string(file.Content)
	}
	has(t, files["w/vision.md"], "2026-W51: $10.00", "| $100.00 | $60.00 |", "The Budgets also count $50.00", "unpriced.csv")
	has(t, files["w/vision~unpriced.csv"], "Job/trial")
	if _, exists := files["w/speech~unpriced.csv"]; exists {
		t.Error("a team with no unpriced run has a file for them")
	}
}

func TestAStatementIsNeverTakenForAPriceFile(t *testing.T) {
	for _, provider := range catalog.Providers() {
		file := catalog.File{Name: statement{owner: provider}.name() + ".csv"}
		if slices.Contains(catalog.Providers(), file.Provider()) {
			t.Errorf("sync would refuse %s", file.Name)
		}
	}
}

func TestStatementsHaveNamesThatAnyCheckoutTakes(t *testing.T) {
	seen := map[string]bool{}
	for _, owner := range []string{"vision", "Vision", "VISION", "aux", "aux.1", "../../x", "x", ".git", "unallocated", "(unallocated)", "(others)"} {
		name := statement{owner: owner}.name()
		if !regexp.MustCompile(`^[a-z0-9_][a-z0-9._~-]*$`).MatchString(name) || deviceName.MatchString(name) || seen[name] {
			t.Errorf("%q has the name %q", owner, name)
		}
		seen[name] = true
	}
}

func TestEveryBudgetHasARowAndNoneCrowdsOutTheCaveats(t *testing.T) {
	var changes []func(*figures)
	for n := range 1000 {
		changes = append(changes, withBudget(fmt.Sprint("team-", n), 100, v1alpha1.Weekly))
	}
	doc := renderWeek(t, ledgerOf(t, []v1alpha1.NodeClaim{run("a", "team-999", 0, 20, v1alpha1.ReasonCompleted)}), changes...)
	has(t, markdown.Fit(doc.Markdown), "| Budget team-999 |", "What to doubt")
	if rows := strings.Count(doc.Markdown, "| Budget team-"); rows != len(changes) {
		t.Errorf("there are %d rows", rows)
	}
}

func TestIdleDollarsHaveOwnersAndWhatWasNotSampledHasNone(t *testing.T) {
	sampled := func(claim v1alpha1.NodeClaim, idle, busy int64, untouched int32) v1alpha1.NodeClaim {
		claim.Spec.Accelerator = "H100:2"
		claim.Status.GPUTime = &v1alpha1.GPUTime{
			SampledAt:  *claim.Status.EndedAt,
			IdleMillis: idle * time.Hour.Milliseconds(),
			BusyMillis: busy * time.Hour.Milliseconds(),
			Untouched:  untouched,
		}
		return claim
	}
	oneOfFour := run("small", "speech", 0, 2, v1alpha1.ReasonCompleted)
	oneOfFour.Spec.GPUs = 4
	doc := reportOf(t, []v1alpha1.NodeClaim{
		sampled(run("one-gpu-script", "vision", 0, 10, v1alpha1.ReasonCompleted), 12, 8, 1),
		sampled(run("serve", "speech", 0, 4, v1alpha1.ReasonCompleted), 2, 6, 0),
		run("direct", "language", 0, 4, v1alpha1.ReasonCompleted),
		oneOfFour,
	})

	has(t, doc.Markdown,
		"**$70.00 (35%)** paid for GPUs that were idle.",
		"| vision | 20.0 | 12.0 | 60% | $60.00 |\n| speech | 8.0 | 2.0 | 25% | $10.00 |\n\n",
		"| ml/Job/one-gpu-script | vision | 20.0 | 12.0 | 60% | $60.00 |",
		"| ml/Job/one-gpu-script | vision | requested, never used | 1 of 2 | 1 | $50.00 |",
		"| ml/Job/small | speech | came with the machine | 3 of 4 | 1 | $15.00 |",
		"The agent sampled 70% of the GPU-hours.")
	has(t, doc.CSV, ",20.000000000000,12.000000000000,60,")
}
