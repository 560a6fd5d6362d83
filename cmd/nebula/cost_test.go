package main

import (
	"encoding/csv"
	"slices"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestCostTables(t *testing.T) {
	t.Chdir(t.TempDir())
	createLedger(t, weekOfClaims()...)

	runCases(t, []commandCase{
		{name: "dearest first, with a total", args: "cost --data-dir data", want: outcome{Stdout: `
POOL        WORKLOAD           RUNS   GPU_HOURS   COST_USD
training    ml/Job/train       2      7.000       28.0000
notebooks   dev/Pod/notebook   1      0.333       0.2667
TOTAL       -                  3      7.333       28.2667
`}},
		{name: "no grouping needs no total", args: "cost --data-dir data --by=", want: outcome{Stdout: `
RUNS   GPU_HOURS   COST_USD
3      7.333       28.2667
`}},
		{name: "days are in order, and split a run", args: "cost --data-dir data --by day,pool", want: outcome{Stdout: `
DAY          POOL        RUNS   GPU_HOURS   COST_USD
2026-12-20   training    1      4.000       16.0000
2026-12-21   training    1      2.000       8.0000
2026-12-21   notebooks   1      0.333       0.2667
2026-12-22   training    1      1.000       4.0000
TOTAL        -           3      7.333       28.2667
`}},
		{name: "weeks split a run too", args: "cost --data-dir data --by week,month", want: outcome{Stdout: `
WEEK       MONTH     RUNS   GPU_HOURS   COST_USD
2026-W51   2026-12   1      4.000       16.0000
2026-W52   2026-12   3      3.333       12.2667
TOTAL      -         3      7.333       28.2667
`}},
		{name: "Pods", args: "cost --data-dir data --by pod -o csv", want: outcome{Stdout: `
pod,runs,gpu_hours,cost_usd
ml/overnight,1,6,24
ml/retry,1,1,4
dev/notebook,1,0.333333,0.266666666
ml/refused,0,0,0
`}},
		{name: "a name that does not exist", args: "cost --data-dir data --by pool,taem", want: outcome{
			Err: `--by: "taem" is no cost label or built-in grouping: use team, pool, provider, region, capacityType, accelerator, ` +
				"namespace, workload, pod, outcome, day, week, month, kind, volume",
		}},
		{name: "days follow the time zone", args: "cost --data-dir data --by day --time-zone Asia/Tokyo", want: outcome{Stdout: `
DAY          RUNS   GPU_HOURS   COST_USD
2026-12-21   2      6.333       24.2667
2026-12-22   1      1.000       4.0000
TOTAL        3      7.333       28.2667
`}},
		{name: "dates cut a run", args: "cost --data-dir data --by team --from 2026-12-21 --to 2026-12-22", want: outcome{Stdout: `
TEAM            RUNS   GPU_HOURS   COST_USD
vision          1      2.000       8.0000
(unallocated)   1      0.333       0.2667
TOTAL           2      2.333       8.2667
`}},
		{name: "a time has its own offset", args: "cost --data-dir data --by= --to 2026-12-20T23:15:00+01:00", want: outcome{Stdout: `
RUNS   GPU_HOURS   COST_USD
1      0.500       2.0000
`}},
	})
}

func TestCostIsExactForMachines(t *testing.T) {
	t.Chdir(t.TempDir())
	createLedger(t, weekOfClaims()...)

	runCases(t, []commandCase{
		{name: "CSV has no total", args: "cost --data-dir data -o csv", want: outcome{Stdout: `
pool,workload,runs,gpu_hours,cost_usd
training,ml/Job/train,2,7,28
notebooks,dev/Pod/notebook,1,0.333333,0.266666666
`}},
		{name: "JSON has money as strings", args: "cost --data-dir data --by team -o json", want: outcome{Stdout: `
{
  "totalUSD": "28.266666666",
  "volumesUSD": "0",
  "unpricedVolumes": 0,
  "unpricedRuns": 0,
  "estimatedRuns": 0,
  "doubtUSD": "0",
  "idleUSD": "0",
  "gaps": [],
  "rows": [
    {
      "group": {
        "team": "vision"
      },
      "costUSD": "28",
      "gpuHours": 7,
      "runs": 2,
      "unpricedRuns": 0,
      "failedStarts": 1,
      "volumesUSD": "0",
      "gbMonths": 0,
      "unpricedVolumes": 0,
      "sampledGPUHours": 0,
      "idleGPUHours": 0,
      "idleUSD": "0"
    },
    {
      "group": {
        "team": "(unallocated)"
      },
      "costUSD": "0.266666666",
      "gpuHours": 0.333333,
      "runs": 1,
      "unpricedRuns": 0,
      "failedStarts": 0,
      "volumesUSD": "0",
      "gbMonths": 0,
      "unpricedVolumes": 0,
      "sampledGPUHours": 0,
      "idleGPUHours": 0,
      "idleUSD": "0"
    }
  ]
}
`}},
		{name: "YAML has empty lists, not null", args: "cost --data-dir data --from 2026-12-24 -o yaml", want: outcome{Stdout: `
doubtUSD: "0"
estimatedRuns: 0
gaps: []
idleUSD: "0"
rows: []
totalUSD: "0"
unpricedRuns: 0
unpricedVolumes: 0
volumesUSD: "0"
`}},
	})
}

func TestCostWarnsOfEachReasonWhyTheTotalMayBeLow(t *testing.T) {
	unpriced := trainingClaim("unpriced", december(20, 8, 0), december(20, 10, 0))
	unpriced.Spec.PoolRef = "research"
	unpriced.Spec.PriceUSDPerHour = ""

	// This run was seen for an hour, and found gone 15 minutes later. It cost $8, and up to $2 more.
	lost := trainingClaim("lost", december(21, 10, 0), december(21, 11, 15))
	lost.Status.LastSeenAt = new(metav1.NewMicroTime(december(21, 11, 0)))
	lost.Status.EndEstimated = true

	t.Chdir(t.TempDir())
	createLedger(t, unpriced, lost)
	addGap(t, december(23, 8, 0), december(23, 9, 30))

	const warnings = `
warning: the total leaves out runs that have no price: 1
warning: the total may be up to $2.0000 short, for runs whose end is unknown: 1
warning: the ledger may lack runs that ended between 2026-12-23 08:00 UTC and 2026-12-23 09:30 UTC
`
	runCases(t, []commandCase{
		{name: "a table says unpriced", args: "cost --data-dir data --by pool", want: outcome{Stderr: warnings, Stdout: `
POOL       RUNS   GPU_HOURS   COST_USD
training   1      2.000       8.0000
research   1      4.000       unpriced
TOTAL      2      6.000       8.0000
`}},
		{name: "CSV leaves the cost empty", args: "cost --data-dir data --by pool -o csv", want: outcome{Stderr: warnings, Stdout: `
pool,runs,gpu_hours,cost_usd
training,1,2,8
research,1,4,
`}},
	})
}

// selectColumns cuts CSV down to the named columns, and parts them with spaces.
func selectColumns(t *testing.T, text string, names ...string) string {
	t.Helper()
	records, err := csv.NewReader(strings.NewReader(text)).ReadAll()
	ok(t, err)

	var selected strings.Builder
	for _, record := range records {
		var cells []string
		for _, name := range names {
			cells = append(cells, record[slices.Index(records[0], name)])
		}
		selected.WriteString(strings.Join(cells, " ") + "\n")
	}
	return selected.String()
}

func TestFOCUSHasOnlyRunsThatStartedAndHaveAPrice(t *testing.T) {
	unpriced := trainingClaim("unpriced", december(20, 8, 0), december(20, 10, 0))
	unpriced.Spec.PriceUSDPerHour = ""
	t.Chdir(t.TempDir())
	createLedger(t, append(weekOfClaims(), unpriced)...)

	got := nebula(t, "cost --data-dir data -o focus")
	got.Stdout = selectColumns(t, got.Stdout, "ChargePeriodStart", "ChargePeriodEnd", "ResourceName", "BilledCost")
	expect(t, got, outcome{Stderr: "warning: the total leaves out runs that have no price: 1\n", Stdout: `
ChargePeriodStart ChargePeriodEnd ResourceName BilledCost
2026-12-20T22:00:00Z 2026-12-21T01:00:00Z overnight 24
2026-12-21T09:00:00Z 2026-12-21T09:20:00Z notebook 0.266666666
2026-12-22T10:00:00Z 2026-12-22T10:30:00Z retry 4
`})
}

func TestCostRefusesABadSpan(t *testing.T) {
	runCases(t, []commandCase{
		{name: "both ends are reported", args: "cost --data-dir data --from monday --to 2026-13-01", want: outcome{Err: `
--from: "monday" is neither a date such as 2026-12-25 nor a time such as 2026-12-25T08:00:00+01:00
--to: "2026-13-01" is neither a date such as 2026-12-25 nor a time such as 2026-12-25T08:00:00+01:00`}},
		{
			name: "an empty span",
			args: "cost --data-dir data --from 2026-12-21 --to 2026-12-21",
			want: outcome{Err: "--from must be before --to, which is itself not counted"},
		},
	})
}

func TestADateWithNoMidnightStartsAtItsFirstMoment(t *testing.T) {
	// On this day, São Paulo's clocks went from 23:59:59 at UTC-3 to 01:00:00 at UTC-2.
	zone, err := time.LoadLocation("America/Sao_Paulo")
	ok(t, err)
	got, err := parseTimeFlag("--from", "2018-11-04", zone, time.Time{})
	ok(t, err)

	if want := time.Date(2018, time.November, 4, 3, 0, 0, 0, time.UTC); !got.Equal(want) {
		t.Errorf("the day starts at %s, want %s", got.UTC(), want)
	}
}
