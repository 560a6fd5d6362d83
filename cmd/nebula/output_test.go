package main

import (
	"io"
	"testing"
)

func TestCSVKeepsFormulasAsTextAndNumbersAsNumbers(t *testing.T) {
	got := capture(func(stdout, _ io.Writer) error {
		return printCSV(stdout, [][]string{
			{"=header", "cost"},
			{"=SUM(A1:A9)", "-1.5"},
			{"+1+1", "-1+1"},
			{"@team", "a=b"},
			{`two, "quoted"`, ""},
		})
	})

	expect(t, got, outcome{Stdout: `
'=header,cost
'=SUM(A1:A9),-1.5
'+1+1,'-1+1
'@team,a=b
"two, ""quoted""",
`})
}

func TestATableCellCannotAddARowOrAColumn(t *testing.T) {
	got := capture(func(stdout, _ io.Writer) error {
		return printTable(stdout, [][]string{
			{"name", "note"},
			{"a\tb", "first\r\nsecond"},
			{" ", "=1+1"},
		})
	})

	expect(t, got, outcome{Stdout: `
NAME   NOTE
a b    first second
-      =1+1
`})
}

func TestAFormulaInTheLedgerIsExportedAsText(t *testing.T) {
	claim := trainingClaim("train", december(20, 8, 0), december(20, 9, 0))
	claim.Spec.CostLabels["team"] = "=1+1"
	claim.Spec.Workload = "@SUM(A1)"
	t.Chdir(t.TempDir())
	createLedger(t, claim)

	expect(t, nebula(t, "cost --data-dir data --by team -o csv"), outcome{Stdout: `
team,runs,gpu_hours,cost_usd
'=1+1,1,2,8
`})

	focus := nebula(t, "cost --data-dir data -o focus")
	focus.Stdout = selectColumns(t, focus.Stdout, "x_Workload")
	expect(t, focus, outcome{Stdout: "x_Workload\n'@SUM(A1)\n"})
}

func TestTextInAManifestOrAPriceStaysText(t *testing.T) {
	// In YAML, \e is the escape character. Followed by [2J, it clears a terminal.
	enterRepository(t)
	writeFile(t, "plain/pools.yaml", poolYAML("training", "providers: [{name: local}]"))
	writeFile(t, "annotated/pools.yaml", poolYAML(`training, annotations: {a: "\e[2J", b: "=1+1"}`, "providers: [{name: local}]"))
	writeFile(t, "faulty/pools.yaml", poolYAML("training", "providers: [{name: local}]", `"\e[2J": 1`))
	writeFile(t, "faulty/catalog/local.csv", "accelerator_type,capacity_type,price_per_hour\nH100,OnDemand,\x1b[2J\n")

	runCases(t, []commandCase{
		{name: "a fault spells an escape out", args: "validate faulty", want: outcome{Err: "sync would refuse faulty; faults: 2", Stdout: `
faulty/catalog/local.csv:2: column price_per_hour: "\x1b[2J" is not a number such as 3.95
faulty/pools.yaml:5: NodePool training: unknown field "spec.\x1b[2J"
`}},
		{name: "a plan spells an escape out", args: "plan plain annotated", want: outcome{Stdout: `
Changes 1 object and 0 prices.

Pools, budgets and reports:
OBJECT              FIELD                    BEFORE   AFTER
NodePool/training   metadata.annotations.a   -        \u001b[2J
NodePool/training   metadata.annotations.b   -        =1+1

With --data-dir, the plan also shows what this would have cost.
`}},
		{name: "a plan's CSV has no formula", args: "plan plain annotated -o csv", want: outcome{Stdout: `
section,subject,detail,before,after
object,NodePool/training,metadata.annotations.a,,\u001b[2J
object,NodePool/training,metadata.annotations.b,,'=1+1
`}},
	})
}
