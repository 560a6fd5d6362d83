// Package uninstall removes Nebula from a cluster, in an order that leaves no machine running and no run unbooked.
// Each step goes by what the cluster shows, so the whole can be run again after any interruption.
package uninstall

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/internal/inert"
)

const (
	clusterInterval = 500 * time.Millisecond
	// providerInterval spares the providers' limits on calls.
	providerInterval = 5 * time.Second
)

// Resource is a machine or a volume at a provider.
type Resource struct {
	Provider string
	ID       string
	// Place is a volume's zone or region, if it has one.
	Place      string
	Owner      string
	USDPerHour string
}

// Holdings are what this install has at a provider.
type Holdings struct {
	Machines []Resource
	Volumes  []Resource
}

// Uninstaller never ends a machine itself. The manager does, and so books each one.
type Uninstaller struct {
	Cluster client.Client
	// List returns an error unless the provider's list is complete.
	List func(ctx context.Context, provider string) (Holdings, error)
	// SaveLedger returns the path of the file that it has written.
	SaveLedger func(context.Context) (string, error)
	// NeedsManager means that List and SaveLedger work only while the manager runs.
	NeedsManager bool
	// Skipped are providers that are not asked. Their NodeClaims must end all the same.
	Skipped []string
	Out     io.Writer
	Clock   clock.Clock
}

// Run uninstalls. The caller has shown a Plan with no obstacles.
func (u *Uninstaller) Run(ctx context.Context) error {
	state, err := u.readState(ctx)
	if err != nil {
		return err
	}

	volumes := recordedVolumes(state.volumes)
	if !state.confirmed() {
		volumes, err = u.confirm(ctx)
		if err != nil {
			return fmt.Errorf("%w\nNothing of the install is removed. Run this again to go on. To keep Nebula instead, "+
				"resume its pools: kubectl annotate nodepools --all %s-", err, v1alpha1.PausedAnnotation)
		}
	}
	// The list comes now too, as no provider can be asked in a second run.
	printVolumes(u.Out, volumes)
	if err := u.stopManager(ctx); err != nil {
		return fmt.Errorf("stop the manager: %w\nRun this again to go on", err)
	}
	if err := u.remove(ctx); err != nil {
		return fmt.Errorf("%w\nRun this again to go on", err)
	}
	fmt.Fprintln(u.Out, "Nebula is uninstalled.")
	return nil
}

// confirm ends every machine, and saves the ledger. It returns the volumes that the providers have.
func (u *Uninstaller) confirm(ctx context.Context) ([]Resource, error) {
	holdings, err := u.drain(ctx)
	if err != nil {
		return nil, err
	}
	fmt.Fprintln(u.Out, "Each provider has confirmed that no machine runs.")

	path, err := u.SaveLedger(ctx)
	if err != nil {
		return nil, fmt.Errorf("save the ledger: %w", err)
	}
	fmt.Fprintln(u.Out, "Saved the ledger as", path)
	return holdings.Volumes, nil
}

// pending is what a wait is still for.
type pending struct {
	what     string
	interval time.Duration
}

func (p pending) Error() string { return p.what }

func pendingf(format string, args ...any) pending {
	return pending{what: fmt.Sprintf(format, args...), interval: clusterInterval}
}

// await repeats a step while it returns pending, and says what it waits for whenever that changes.
func (u *Uninstaller) await(ctx context.Context, step func(context.Context) error) error {
	var last pending
	for {
		err := step(ctx)
		current, isPending := errors.AsType[pending](err)
		if err != nil && ctx.Err() != nil && last.what != "" {
			return fmt.Errorf("stopped waiting for %s: %w", last.what, ctx.Err())
		}
		if !isPending {
			return err
		}
		if current != last {
			fmt.Fprintln(u.Out, "Waiting for", inert.Message(current.what))
		}
		last = current

		select {
		case <-ctx.Done():
		case <-u.Clock.After(current.interval):
		}
	}
}
