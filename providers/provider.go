// Package providers is the contract between Nebula and a cloud. Each subpackage is an
// adapter that implements Provider, and any of the optional interfaces, for one cloud.
package providers

import (
	"context"
	"io"
	"time"

	"github.com/nebula-gitops/nebula/agent/protocol"
	"github.com/nebula-gitops/nebula/catalog"
)

// Provider launches and ends instances. Its methods are safe for concurrent use.
type Provider interface {
	Name() string
	Capabilities() Capabilities

	// Launch asks for an instance, and does not wait in the provider's queue.
	// An error that is not a *Refusal means that the instance may exist.
	Launch(ctx context.Context, ref Ref, workload Workload) (Instance, error)

	// Get returns the record of a claim's instance, ended or not, or ErrNotFound.
	Get(ctx context.Context, ref Ref) (Instance, error)

	// List returns an install's instances, or those of every install if install is empty.
	// It may leave out instances that have ended. The list is either complete or an
	// error, with one exception: a Gaps error comes with a partial list.
	List(ctx context.Context, install string) ([]Instance, error)

	// Terminate asks the provider to end an instance, with a grace period if the provider
	// supports one. Repeating the call is safe and never postpones the end. Only Get
	// confirms that the instance has ended.
	Terminate(ctx context.Context, ref Ref, grace time.Duration) error
}

// Capabilities is what the controllers must know of a provider.
type Capabilities struct {
	Features []Feature
	// PullsImages means that the provider runs the Pod's image, so its tag is resolved to a digest before the launch.
	PullsImages bool
	// KeepsOutput means that Logs still works once the instance has ended, so a termination need not wait for the output.
	KeepsOutput bool
	// Graceful means that Terminate sends SIGTERM, and waits for the grace period.
	Graceful bool
	// ListsNotices means that List has each of an agent's notices. Otherwise it has the boot, and only Get has the later ones.
	ListsNotices bool
	// Idempotent means that a second Launch for a claim returns the first one's
	// instance, for as long as Get would.
	Idempotent bool
	// CallTimeout is the longest that one call may take.
	CallTimeout time.Duration
	// Lag is how long Get and List may overlook an instance that exists.
	Lag time.Duration
	// Retention is how long Get finds an instance that ended by itself. Zero
	// means until Nebula has dealt with it.
	Retention time.Duration
	// LongestRun is how long an instance may run before the provider kills it. Zero means for ever.
	LongestRun time.Duration
	// MinimumBilled is the least that an instance which has started is billed for.
	MinimumBilled time.Duration
	// PollInterval is the time between two Lists.
	PollInterval time.Duration
}

// Settle is how long an instance must stay missing before it counts as gone.
func (c Capabilities) Settle() time.Duration { return c.CallTimeout + c.Lag }

// Forgetter is a Provider that keeps records or resources of an ended instance until it is told to delete them.
type Forgetter interface {
	// Forget deletes what remains of an ended instance or a failed launch. Repeating the
	// call is safe. A Throttled refusal means that the resources are still in use.
	Forget(ctx context.Context, ref Ref) error
}

// Keeper is a Forgetter whose launches create resources that List does not show, such as security groups.
type Keeper interface {
	Forgetter
	// Kept returns each of an install's claims that has such a resource, whether or not its instance runs.
	Kept(ctx context.Context, install string) ([]Ref, error)
}

// Recaller is a Provider whose List leaves out the instances that have ended, and that can still be asked for the latest of them.
// After a restore of etcd, it alone may know of one that was launched just before the loss, and has ended since.
type Recaller interface {
	// Recall returns an install's ended instances, at least as far back as RecallSpan before its last launch, if the provider
	// still has them. A record needs only its Ref, its State and its times. The errors are those of List.
	Recall(ctx context.Context, install string) ([]Instance, error)
}

// RecallSpan is several times the default interval between accrual passes, after which the ledger has a run.
const RecallSpan = 10 * time.Minute

// Pricer is a Provider that publishes its prices.
type Pricer interface {
	// Prices returns the current prices of the machines or GPUs with these ids.
	// On an error it also returns the prices that it could read.
	Prices(ctx context.Context, ids []string) ([]catalog.Quote, error)
}

// Logger is a Provider that can show a container's output.
type Logger interface {
	Logs(ctx context.Context, ref Ref, options LogOptions) (io.ReadCloser, error)
}

// CutMark is the first line of an output whose beginning is missing.
const CutMark = protocol.CutMark

// LogOptions selects the output that Logs returns.
type LogOptions struct {
	// Tail is the number of past lines, or nil for all of them.
	Tail *int
	// LastBytes is above zero if the caller keeps no more than that. Logs may then leave out all that came before.
	LastBytes int64
	// Follow keeps the stream open until the container ends.
	Follow bool
}

// Executor is a Provider that can run a second command beside a container.
type Executor interface {
	// Exec returns the command's exit code.
	Exec(ctx context.Context, ref Ref, command Command) (int, error)
}

// Command is a command for Exec to run. Any stream may be nil.
type Command struct {
	Args   []string
	Stdin  io.Reader
	Stdout io.Writer
	Stderr io.Writer
}

// Secret returns the data of a provider's Secret, which is empty if there is none.
// An adapter calls it again from time to time, so that new credentials need no restart.
type Secret func(context.Context) (map[string][]byte, error)
