package main

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"

	"github.com/spf13/cobra"
	"k8s.io/utils/clock"

	"github.com/nebula-gitops/nebula/accrual"
	"github.com/nebula-gitops/nebula/gitops/plan"
	"github.com/nebula-gitops/nebula/sources"
)

// formatMarkdown is the plan as it appears in a pull request's comment.
const formatMarkdown = "markdown"

// planFlags are the flags of `nebula plan`.
type planFlags struct {
	path       string
	dataDir    string
	allowEmpty bool
	failAbove  string
	output     *outputFormat
}

func planCommand(clock clock.PassiveClock) *cobra.Command {
	f := &planFlags{}
	cmd := &cobra.Command{
		Use:   "plan BEFORE [AFTER]",
		Short: "Show what a change to a fleet folder would do, and cost",
		Long:  "Each side is a folder, or else a revision of the Git repository here. AFTER defaults to the files as they are now.",
		Example: "  nebula plan origin/main --path clusters/production/nebula --data-dir data\n" +
			"  nebula plan old/ new/",
		Args: cobra.RangeArgs(1, 2),
		RunE: func(cmd *cobra.Command, args []string) error { return f.run(cmd, args, clock) },
	}

	flags := cmd.Flags()
	flags.StringVar(&f.path, "path", ".", "the fleet folder, inside each side")
	flags.StringVar(&f.dataDir, "data-dir", "", "the manager's folder, to replay the last 7 days of its ledger")
	flags.BoolVar(&f.allowEmpty, "allow-empty", false, "accept an AFTER with no NodePool, as spec.allowEmpty does")
	flags.StringVar(&f.failAbove, "fail-above", "", "fail if the last 7 days would have cost more by over this, as in 500 (dollars) or 10%; needs --data-dir")
	f.output = outputFlag(cmd, formatMarkdown)
	return cmd
}

func (f *planFlags) run(cmd *cobra.Command, args []string, clock clock.PassiveClock) error {
	guardrail, err := f.guardrail(cmd)
	if err != nil {
		return err
	}
	beforeName := args[0]
	afterName := "."
	if len(args) > 1 {
		afterName = args[1]
	}

	// The change may be what mends the old side, so that side may be empty or have faults.
	before, err := f.readSide(cmd.Context(), beforeName, afterName, true)
	switch {
	case isFaults(err):
		cmd.PrintErrf("warning: %s has faults, so this compares with what could be read of it\n", beforeName)
	case err != nil:
		return err
	}

	after, err := f.readSide(cmd.Context(), afterName, beforeName, f.allowEmpty)
	if isFaults(err) {
		return fmt.Errorf("sync would refuse %s:\n%w", afterName, err)
	}
	if err != nil {
		return err
	}

	changes, err := f.compare(cmd.Context(), before, after, clock)
	if err != nil {
		return err
	}
	result := planResult{Summary: changes.Summary(), Plan: changes}
	if guardrail != nil {
		result.Breach = guardrail.Breach(changes.Replay)
	}
	if guardrail != nil && result.Breach == "" && changes.Replay.Runs == 0 {
		cmd.PrintErrln("warning: --fail-above has no run of the last 7 days to go by: check that the ledger is a fresh copy")
	}
	if err := result.print(cmd.OutOrStdout(), f.output); err != nil {
		return err
	}
	if result.Breach != "" {
		return errors.New("--fail-above: " + result.Breach)
	}
	return nil
}

// guardrail is nil without --fail-above.
func (f *planFlags) guardrail(cmd *cobra.Command) (*plan.Guardrail, error) {
	if !cmd.Flags().Changed("fail-above") {
		return nil, nil
	}
	guardrail, err := plan.ParseGuardrail(f.failAbove)
	if err != nil {
		return nil, fmt.Errorf("--fail-above: %w", err)
	}
	if f.dataDir == "" {
		return nil, errors.New("--fail-above needs --data-dir, as only the ledger knows what a change costs: `nebula ledger backup DIR/ledger.db` gets a copy")
	}
	return &guardrail, nil
}

// isFaults reports whether the files were found, and their content was refused.
func isFaults(err error) bool {
	_, ok := errors.AsType[sources.Faults](err)
	return ok
}

// readSide parses the fleet folder in one side, which is a folder or else a revision.
// If the other side is a folder, a revision is read at that folder's place in the repository.
func (f *planFlags) readSide(ctx context.Context, side, otherSide string, allowEmpty bool) (sources.Snapshot, error) {
	if isDir(side) {
		return f.readFolder(ctx, side, allowEmpty)
	}
	if isDir(otherSide) {
		return f.readRevision(ctx, sources.Clone(otherSide), side, allowEmpty)
	}
	return f.readRevision(ctx, sources.Clone("."), side, allowEmpty)
}

func (f *planFlags) readFolder(ctx context.Context, dir string, allowEmpty bool) (sources.Snapshot, error) {
	folder, err := findCheckout(dir)
	if err != nil {
		return sources.Snapshot{}, err
	}
	folder.path, err = f.pathUnder(folder.path)
	if err != nil {
		return sources.Snapshot{}, err
	}
	return folder.parse(ctx, allowEmpty)
}

func (f *planFlags) readRevision(ctx context.Context, clone sources.Clone, revision string, allowEmpty bool) (sources.Snapshot, error) {
	prefix, err := clone.Prefix(ctx)
	if err != nil {
		return sources.Snapshot{}, fmt.Errorf("%q is no folder, and git cannot look for it as a revision: %w", revision, err)
	}
	path, err := f.pathUnder(prefix)
	if err != nil {
		return sources.Snapshot{}, err
	}

	parser := &folderParser{path: path, allowEmpty: allowEmpty}
	err = clone.ReadRevision(ctx, revision, parser.read)
	if errors.Is(err, sources.ErrNoRevision) {
		return sources.Snapshot{}, fmt.Errorf("%q is neither a folder nor a revision here: "+
			"fetch a revision that a shallow clone lacks, and name a folder that a sparse one lacks with --path", revision)
	}
	if err != nil {
		return sources.Snapshot{}, err
	}
	return parser.snapshot, parser.faults
}

// pathUnder returns the place of --path in the repository, given that of a side.
func (f *planFlags) pathUnder(side string) (string, error) {
	path := filepath.Join(side, f.path)
	if filepath.IsAbs(f.path) || !filepath.IsLocal(path) {
		return "", fmt.Errorf("--path %s must be relative, and stay inside the repository", f.path)
	}
	return path, nil
}

// compare plans the change. With --data-dir it also replays the ledger under both sides.
func (f *planFlags) compare(ctx context.Context, before, after sources.Snapshot, clock clock.PassiveClock) (plan.Plan, error) {
	// The planner only asks the providers for their features, so they need no credentials.
	allProviders, err := newProviders(providerNames(), localHost{dataDir: "."}, nil)
	if err != nil {
		return plan.Plan{}, err
	}

	planner := plan.Planner{Providers: allProviders, Clock: clock}
	if f.dataDir != "" {
		planner.Ledger, err = accrual.Open(ctx, f.dataDir)
		if err != nil {
			return plan.Plan{}, err
		}
		defer planner.Ledger.Close()
	}

	changes, err := planner.Plan(ctx, before, after)
	if err != nil {
		return plan.Plan{}, err
	}
	if changes.Replay != nil {
		changes.Caveats = append(changes.Caveats, "Which providers the manager has enabled: all are taken to be.")
	}
	return changes, nil
}
