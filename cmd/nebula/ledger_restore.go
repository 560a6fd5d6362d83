package main

import (
	"context"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/spf13/cobra"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/nebula-gitops/nebula/accrual"
	"github.com/nebula-gitops/nebula/backups"
	"github.com/nebula-gitops/nebula/internal/inert"
)

// restoreFlags are the flags of `nebula ledger restore`.
type restoreFlags struct {
	*ledgerFlags
	options    accrual.RestoreOptions
	fromVolume bool
	image      string
}

func restoreCommand(cluster clusterFlags) *cobra.Command {
	f := &restoreFlags{}
	cmd := &cobra.Command{
		Use:     "restore FILE",
		Short:   "Verify a backup, and bring it into the ledger; - means standard input",
		Example: "  nebula ledger restore ledger-copy.db",
		Args:    cobra.ExactArgs(1),
		RunE:    func(cmd *cobra.Command, args []string) error { return f.run(cmd, args[0]) },
	}

	f.ledgerFlags = newLedgerFlags(cmd, cluster)
	f.container = func(ctx context.Context, pods corev1client.PodInterface) (podContainer, error) {
		return reachVolume(ctx, pods, f.image)
	}
	flags := cmd.Flags()
	flags.BoolVar(&f.options.Exact, "exact", false, "put the backup in place as it is, and drop the runs that only the present ledger has")
	flags.BoolVar(&f.options.Move, "move", false, "accept the backup of another cluster")
	flags.BoolVar(&f.fromVolume, "from-volume", false, "FILE is one of those that are kept beside the ledger")
	flags.StringVar(&f.image, "image", "", "the image to restore with, if the manager's own is too old for that")
	return cmd
}

func (f *restoreFlags) run(cmd *cobra.Command, name string) error {
	ctx := cmd.Context()
	if f.isRemote() && f.fromVolume {
		return f.forward(cmd, cmd.OutOrStdout(), "--", name)
	}

	backup, err := accrual.ReceiveCopy(ctx, func(to io.Writer) error { return f.read(to, name, cmd.InOrStdin()) })
	if err != nil {
		return fmt.Errorf("the backup cannot be used, so nothing was changed: %w", err)
	}
	defer backup.Close()
	if f.isRemote() {
		return f.send(cmd, backup)
	}

	restored, err := accrual.Restore(ctx, f.dataDir, backup, f.options, time.Now())
	if err != nil {
		return fmt.Errorf("the ledger is as it was: %w", err)
	}
	printRestored(cmd.OutOrStdout(), backup, restored)
	return nil
}

// read writes out the ledger that a file holds.
func (f *restoreFlags) read(to io.Writer, name string, stdin io.Reader) error {
	if name == "-" {
		_, err := io.Copy(to, stdin)
		return err
	}
	path := name
	if f.fromVolume {
		path = filepath.Join(f.dataDir, filepath.Base(name))
	}
	if log, err := os.Stat(path + "-wal"); err == nil && log.Size() > 0 {
		return fmt.Errorf("its latest writes are in %s-wal: copy such a ledger with `nebula ledger backup --data-dir`", path)
	}

	file, err := os.Open(path)
	if err != nil && f.fromVolume {
		// The pattern is a valid one.
		kept, _ := fs.Glob(os.DirFS(f.dataDir), "ledger.db.*")
		return fmt.Errorf("%w; the volume has %q", err, kept)
	}
	if err != nil {
		return err
	}
	defer file.Close()
	if strings.HasSuffix(path, ".gz") {
		return backups.Unpack(to, file)
	}
	_, err = io.Copy(to, file)
	return err
}

// send restores in the manager's Pod, where the backup is verified once more, as it may not have arrived whole.
func (f *restoreFlags) send(cmd *cobra.Command, backup *accrual.Copy) error {
	content, writer := io.Pipe()
	defer content.Close()
	go func() {
		_, err := backup.WriteTo(writer)
		writer.CloseWithError(err)
	}()
	return f.forwardWithInput(cmd, content, cmd.OutOrStdout(), "-")
}

func printRestored(out io.Writer, backup *accrual.Copy, restored accrual.Restored) {
	if backup.LastPass.IsZero() {
		fmt.Fprintln(out, "Restored the backup.")
	} else {
		fmt.Fprintf(out, "Restored the backup of %s.\n", backup.LastPass.Format("2006-01-02 15:04 MST"))
	}
	if restored.Fault != nil {
		fmt.Fprintln(out, "The ledger that was there could not be used:", inert.Message(restored.Fault.Error()))
	}
	if restored.Kept != "" {
		fmt.Fprintln(out, "The old file is kept beside the ledger, as", filepath.Base(restored.Kept))
	}
	if !restored.Merged {
		fmt.Fprintln(out, "The manager records a gap for the time since the backup. `nebula ledger acknowledge` then lets budgets go on.")
		return
	}

	fmt.Fprintln(out, "The ledger has the backup's runs, and those that it had before.")
	for _, period := range restored.Reopened {
		fmt.Fprintf(out, "The report %s was closed without the backup's runs, and will be closed again.\n", inert.Text(period))
	}
	for _, gap := range restored.Gaps {
		if !gap.Acknowledged {
			fmt.Fprintf(out, "A gap remains: %s. `nebula ledger acknowledge` lets budgets go on.\n", gap)
		}
	}
}
