package main

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula-gitops/nebula/accrual"
	"github.com/nebula-gitops/nebula/cmd/nebula/internal/uninstall"
)

// uninstallFlags are the flags of `nebula uninstall`.
type uninstallFlags struct {
	*ledgerFlags
	yes     bool
	dryRun  bool
	saveTo  string
	skipped []string
	timeout time.Duration

	client client.Client
}

func uninstallCommand(cluster clusterFlags) *cobra.Command {
	f := &uninstallFlags{}
	cmd := &cobra.Command{
		Use:   "uninstall",
		Short: "End every machine, save the ledger, and remove Nebula from the cluster",
		Args:  cobra.NoArgs,
		RunE:  func(cmd *cobra.Command, _ []string) error { return f.run(cmd) },
	}

	f.ledgerFlags = newLedgerFlags(cmd, cluster)
	flags := cmd.Flags()
	flags.BoolVar(&f.yes, "yes", false, "do not ask")
	flags.BoolVar(&f.dryRun, "dry-run", false, "show what would happen, and change nothing")
	flags.StringVar(&f.saveTo, "save-to", ".", "the folder to save the ledger in")
	flags.StringSliceVar(&f.skipped, "skip-providers", nil, "providers that cannot be asked, and at which you know that no machine runs")
	flags.DurationVar(&f.timeout, "timeout", 30*time.Minute, "how long to wait in all")
	// Cobra fails to mark only a flag that does not exist.
	_ = cmd.MarkFlagDirname("save-to")
	return cmd
}

func (f *uninstallFlags) run(cmd *cobra.Command) error {
	cluster, config, err := f.cluster.connect()
	if err != nil {
		return err
	}
	f.client = cluster
	out := cmd.OutOrStdout()
	uninstaller := &uninstall.Uninstaller{
		Cluster:      cluster,
		List:         f.list,
		SaveLedger:   f.saveLedger,
		NeedsManager: f.isRemote(),
		Skipped:      f.skipped,
		Out:          out,
		Clock:        clock.RealClock{},
	}
	plan, err := uninstaller.Plan(cmd.Context())
	if err != nil {
		return err
	}
	plan.Print(out, config.Host)
	if len(plan.Obstacles) > 0 {
		return fmt.Errorf("nothing was changed, as the uninstall could not finish:\n%w", errors.Join(plan.Obstacles...))
	}
	if err := f.checkCanSave(cmd.Context(), plan); err != nil {
		return fmt.Errorf("nothing was changed, as the ledger could not be saved: %w", err)
	}
	if f.dryRun {
		return nil
	}

	if !f.yes && !confirm(cmd) {
		return errors.New("nothing was changed: answer yes, or pass --yes")
	}
	ctx, cancel := context.WithTimeout(cmd.Context(), f.timeout)
	defer cancel()
	return uninstaller.Run(ctx)
}

// confirm takes the end of the input, and a signal, for a no.
func confirm(cmd *cobra.Command) bool {
	fmt.Fprint(cmd.OutOrStdout(), "\nType yes to go on: ")
	answers := make(chan string, 1)
	go func() {
		line, _ := bufio.NewReader(cmd.InOrStdin()).ReadString('\n')
		answers <- strings.TrimSpace(line)
	}()
	select {
	case answer := <-answers:
		return strings.EqualFold(answer, "yes")
	case <-cmd.Context().Done():
		return false
	}
}

// list asks a provider from where the manager runs, as only there are its role and its environment.
func (f *uninstallFlags) list(ctx context.Context, provider string) (uninstall.Holdings, error) {
	rows, err := query[instancesResult](ctx, f.ledgerFlags, "instances", "--providers="+provider)
	var holdings uninstall.Holdings
	for _, row := range rows {
		resource := uninstall.Resource{Provider: provider, ID: row.ID, Owner: row.owner(), USDPerHour: row.USDPerHour}
		if row.Volume == nil {
			holdings.Machines = append(holdings.Machines, resource)
			continue
		}
		resource.Place = cmp.Or(row.Volume.Zone, row.Volume.Region)
		holdings.Volumes = append(holdings.Volumes, resource)
	}
	return holdings, err
}

// checkCanSave tries the folder and the ledger before any run is ended.
func (f *uninstallFlags) checkCanSave(ctx context.Context, plan uninstall.Plan) error {
	if plan.Confirmed {
		return nil
	}
	trial, err := os.MkdirTemp(f.saveTo, ".nebula-trial")
	if err != nil {
		return err
	}
	defer os.RemoveAll(trial)
	return f.saveLedgerAs(ctx, filepath.Join(trial, "ledger.db"))
}

func (f *uninstallFlags) saveLedger(ctx context.Context) (string, error) {
	path, err := filepath.Abs(filepath.Join(f.saveTo, "nebula-ledger-"+time.Now().UTC().Format("20060102T150405.000")+".db"))
	if err != nil {
		return "", err
	}
	return path, f.saveLedgerAs(ctx, path)
}

func (f *uninstallFlags) saveLedgerAs(ctx context.Context, path string) error {
	err := accrual.ReceiveBackup(ctx, path, func(file io.Writer) error { return f.capture(ctx, file, "ledger", "backup", "-") })
	if err != nil {
		return err
	}
	return accrual.CheckBackup(ctx, path, f.client)
}
