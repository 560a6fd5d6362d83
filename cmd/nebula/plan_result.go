package main

import (
	"fmt"
	"io"
	"slices"

	"github.com/nebula-gitops/nebula/gitops/plan"
	"github.com/nebula-gitops/nebula/internal/inert"
)

// planResult is the output of `nebula plan`.
type planResult struct {
	Summary string `json:"summary"`
	// Breach says why the change fails --fail-above.
	Breach string `json:"breach,omitempty"`
	plan.Plan
}

func (r planResult) print(out io.Writer, output *outputFormat) error {
	switch output.name {
	case formatMarkdown:
		_, err := io.WriteString(out, r.Markdown())
		return err
	case formatTable:
		return r.printTables(out)
	default:
		return output.print(out, r)
	}
}

func (r planResult) printTables(out io.Writer) error {
	for _, effect := range r.Effects {
		fmt.Fprintln(out, inert.Text(effect))
	}
	fmt.Fprintln(out, r.Changes())
	for _, warning := range r.Warnings {
		fmt.Fprintln(out, "warning:", inert.Text(warning))
	}

	for _, table := range r.Tables() {
		fmt.Fprintf(out, "\n%s:\n", table.Title)
		rows := append([][]string{table.Header}, table.Rows...)
		if err := printTable(out, rows); err != nil {
			return err
		}
	}

	if r.Replay == nil {
		fmt.Fprintln(out, "\nWith --data-dir, the plan also shows what this would have cost.")
		return nil
	}
	fmt.Fprintln(out, "\nWhat a replay cannot know:")
	for _, caveat := range r.Caveats {
		fmt.Fprintln(out, "-", caveat)
	}
	return nil
}

// rows puts all of the plan's sections under one header, because a CSV file holds one table.
func (r planResult) rows(string) [][]string {
	rows := [][]string{{"section", "subject", "detail", "before", "after"}}
	for _, effect := range r.Effects {
		rows = append(rows, []string{"effect", "", effect, "", ""})
	}
	for _, change := range r.Objects {
		rows = append(rows, []string{"object", change.Object, change.Field, change.Before, change.After})
	}
	for _, change := range r.Prices {
		rows = append(rows, []string{"price", change.Provider, change.Item, change.Before, change.After})
	}
	if r.Replay == nil {
		return rows
	}

	for _, move := range slices.Concat(r.Replay.Unfit, r.Replay.Moved) {
		rows = append(rows, []string{"workload", move.Workload, move.Reason, move.From, move.To})
	}
	return append(rows, []string{"cost", "total", "usd", r.Replay.BeforeUSD.String(), r.Replay.AfterUSD.String()})
}
