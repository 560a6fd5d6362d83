package main

import (
	"errors"
	"fmt"
	"io"
	"path/filepath"

	"github.com/spf13/cobra"
	"k8s.io/utils/clock"

	"github.com/nebula-gitops/nebula/accrual"
	"github.com/nebula-gitops/nebula/gitops/plan"
	"github.com/nebula-gitops/nebula/sources"
)

type planResult struct {
	Summary string `json:"summary"`
	plan.Plan
}

type planFlags struct {
	path, dataDir string
	allowEmpty    bool
}

func planCommand() *cobra.Command {
	var f planFlags
	cmd := &cobra.Command{
		Use: "plan BEFORE [AFTER]", Short: "Show what a change to a fleet folder would do, and cost", Args: cobra.RangeArgs(1, 2),
		Long:    "Each side is a folder, or else a revision of the Git repository here. AFTER defaults to the files as they are now.",
		Example: "  nebula plan origin/main --path clusters/production/nebula --data-dir data\n  nebula plan old/ new/",
	}
	cmd.Flags().StringVar(&f.path, "path", ".", "the fleet folder, inside each side")
	cmd.Flags().StringVar(&f.dataDir, "data-dir", "", "the manager's folder, to replay the last 7 days of its ledger")
	cmd.Flags().BoolVar(&f.allowEmpty, "allow-empty", false, "accept an AFTER with no NodePool, as spec.allowEmpty does")
	output := formatFlag(cmd, "markdown")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		plan, err := f.plan(cmd, args[0], append(args, ".")[1])
		switch {
		case err != nil:
		case output.is("markdown"):
			_, err = io.WriteString(cmd.OutOrStdout(), plan.Markdown())
		case output.is("table"):
			err = printPlan(cmd.OutOrStdout(), plan)
		default:
			err = output.print(cmd.OutOrStdout(), planResult{plan.Summary(), plan})
		}
		return err
	}
	return cmd
}

func (f planFlags) plan(cmd *cobra.Command, first, second string) (result plan.Plan, err error) {
	before, err := f.side(first, second, true)
	if _, faulty := errors.AsType[sources.Faults](err); faulty {
		cmd.PrintErrf("warning: %s has faults, so this compares with what could be read of it\n", first)
	} else if err != nil {
		return result, err
	}
	after, err := f.side(second, first, f.allowEmpty)
	if _, faulty := errors.AsType[sources.Faults](err); faulty {
		return result, fmt.Errorf("sync would refuse %s:\n%w", second, err)
	} else if err != nil {
		return result, err
	}
	planner := plan.Planner{Clock: clock.RealClock{}}
	// They are only asked what they can do.
	if planner.Providers, err = newProviders(providerNames(), ".", nil); err != nil {
		return result, err
	}
	if f.dataDir != "" {
		if planner.Ledger, err = accrual.Open(cmd.Context(), f.dataDir); err != nil {
			return result, err
		}
		defer planner.Ledger.Close()
	}
	if result, err = planner.Plan(cmd.Context(), before, after); result.Replay != nil {
		result.Caveats = append(result.Caveats, "Which providers the manager has enabled: all are taken to be.")
	}
	return result, err
}

// side reads a revision at the place of the other side, if that is a folder.
func (f planFlags) side(name, other string, allowEmpty bool) (sources.Snapshot, error) {
	onDisk, dir := isDir(name), "."
	if onDisk {
		dir = name
	} else if isDir(other) {
		dir = other
	}
	c, err := findCheckout(dir)
	if err != nil {
		return sources.Snapshot{}, err
	}
	if c.path = filepath.Join(c.path, f.path); !filepath.IsLocal(c.path) || filepath.IsAbs(f.path) {
		return sources.Snapshot{}, fmt.Errorf("--path %s must be relative, and stay inside the repository", f.path)
	}
	var tree sources.Tree = sources.Dir(c.root)
	if !onDisk {
		if tree, err = c.at(name); err != nil {
			return sources.Snapshot{}, err
		}
	}
	return c.parse(tree, allowEmpty)
}

func printPlan(out io.Writer, plan plan.Plan) error {
	fmt.Fprintln(out, plan.Summary())
	for _, warning := range plan.Warnings {
		fmt.Fprintln(out, "warning:", warning)
	}
	for _, table := range plan.Tables() {
		fmt.Fprintf(out, "\n%s:\n", table.Title)
		if err := append(grid{table.Header}, table.Rows...).print(out); err != nil {
			return err
		}
	}
	if plan.Replay == nil {
		fmt.Fprintln(out, "\nWith --data-dir, the plan also shows what this would have cost.")
		return nil
	}
	fmt.Fprintln(out, "\nWhat a replay cannot know:")
	for _, caveat := range plan.Caveats {
		fmt.Fprintln(out, "-", caveat)
	}
	return nil
}

func (r planResult) rows(bool) grid {
	g := grid{{"section", "subject", "detail", "before", "after"}}
	for _, c := range r.Objects {
		g = append(g, []string{"object", c.Object, c.Field, c.Before, c.After})
	}
	for _, c := range r.Prices {
		g = append(g, []string{"price", c.Provider, c.Item, c.Before, c.After})
	}
	if replay := r.Replay; replay != nil {
		for _, m := range append(replay.Unfit, replay.Moved...) {
			g = append(g, []string{"workload", m.Workload, m.Reason, m.From, m.To})
		}
		g = append(g, []string{"cost", "total", "usd", replay.BeforeUSD.String(), replay.AfterUSD.String()})
	}
	return g
}
