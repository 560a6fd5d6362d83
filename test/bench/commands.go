package main

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/clock"

	"github.com/nebula-gitops/nebula/accrual"
	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/internal/kube"
	"github.com/nebula-gitops/nebula/providers"
	"github.com/nebula-gitops/nebula/providers/fake"
	"github.com/nebula-gitops/nebula/reconciler"
	"github.com/nebula-gitops/nebula/test/internal/stack"
)

// timeLedgerCommands times the commands that read a ledger, and no cluster.
func timeLedgerCommands(ctx context.Context, s size, watch *stopwatch) (err error) {
	programs, err := stack.New()
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, programs.Stop()) }()

	month := lastDays(28)
	firstFifth := accrual.Span{From: month.From, To: month.From.Add(month.Length() / 5)}
	err = errors.Join(
		writeHistory(ctx, programs.DataDir(), s.pastRuns(), s.teams(), month),
		writeBill(filepath.Join(programs.Dir, "bill.csv.gz"), s.billRows(), s.pastRuns()/5, firstFifth),
		fleetOf(s, onOneCloud, 1000).writeTo(filepath.Join(programs.Dir, "fleet")),
		fleetOf(s, onAllClouds, 2000).writeTo(filepath.Join(programs.Dir, "changed")),
	)
	if err != nil {
		return err
	}

	programs.Env = map[string]string{"NEBULA_DATA_DIR": programs.DataDir()}
	since := "--from=" + month.From.UTC().Format("2006-01-02")
	return watch.timeCommands(ctx, programs,
		"cost "+since,
		"cost --by=team,day "+since,
		"plan fleet changed --data-dir=data",
		"bill import --provider=fake bill.csv.gz",
		"bill "+since,
		"ledger verify",
		"ledger backup copy.db",
	)
}

// timeClusterCommands times what reads a cluster whose Pods run. It ends with the uninstall.
func (c *cluster) timeClusterCommands(ctx context.Context, s size, watch *stopwatch) error {
	if err := c.timeIdleSync(ctx, s, watch); err != nil {
		return err
	}
	c.Env["NEBULA_DATA_DIR"] = c.DataDir()
	if err := watch.timeCommands(ctx, c.Stack, "accrue", "explain pod-0", "doctor"); err != nil {
		return err
	}

	// With no source, the manager makes no report of its own beside the one that is timed.
	report := &v1alpha1.CostReport{ObjectMeta: metav1.ObjectMeta{Name: "weekly"}}
	report.Spec.SourceRef.Name = "none"
	report.Spec.GroupBy = []string{"team"}
	if err := c.Client.Create(ctx, report); err != nil {
		return err
	}
	if err := watch.timeCommands(ctx, c.Stack, "report --out=reports"); err != nil {
		return err
	}
	if err := c.timeInstances(ctx, watch); err != nil {
		return err
	}
	return c.timeUninstall(ctx, watch)
}

// timeIdleSync times a pass over a fleet that the manager has applied already, as most passes are.
func (c *cluster) timeIdleSync(ctx context.Context, s size, watch *stopwatch) error {
	repository, err := c.addFleetRepository(ctx)
	if err != nil {
		return err
	}
	fleet := fleetOf(s, onFake, 100_000_000)
	if err := fleet.writeTo(repository.Dir); err != nil {
		return err
	}
	commit, err := repository.Push(ctx, "main", "Add the teams")
	if err != nil {
		return err
	}
	if err := repository.AwaitApplied(ctx, commit); err != nil {
		return err
	}
	if err := c.awaitCounted(ctx); err != nil {
		return err
	}
	return watch.timeCommands(ctx, c.Stack, "sync")
}

// timeInstances does the command's work in this process, as no other can list the manager's fake machines.
func (c *cluster) timeInstances(ctx context.Context, watch *stopwatch) error {
	install, err := kube.InstallID(ctx, c.Client)
	if err != nil {
		return err
	}
	var claims v1alpha1.NodeClaimList
	if err := c.Client.List(ctx, &claims); err != nil {
		return err
	}
	cloud := fake.New(clock.RealClock{})
	for _, claim := range claims.Items {
		if _, err := cloud.Launch(ctx, providers.Ref{Install: install, Claim: claim.UID}, providers.Workload{}); err != nil {
			return err
		}
	}

	return watch.time("instances", func() error {
		listed, err := reconciler.Instances(ctx, c.Client, []providers.Provider{cloud})
		if err == nil && len(listed) != len(claims.Items) {
			return fmt.Errorf("%d of %d are listed", len(listed), len(claims.Items))
		}
		return err
	})
}

// timeUninstall stops the clock once every machine has ended and the ledger is saved. The rest does not grow.
func (c *cluster) timeUninstall(ctx context.Context, watch *stopwatch) error {
	return watch.time("uninstall", func() error {
		command, err := c.Start(ctx, c.Nebula(), "uninstall", "--yes")
		if err != nil {
			return err
		}
		return command.Await(ctx, func(context.Context) error {
			if !strings.Contains(command.Output(), "Saved the ledger") {
				return errors.New("the ledger is not saved")
			}
			return nil
		})
	})
}
