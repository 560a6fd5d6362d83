package stack

import (
	"context"
	"errors"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
)

const (
	// defaultTimeout is how long Until waits if its context has no deadline.
	defaultTimeout = time.Minute
	pollInterval   = 50 * time.Millisecond
)

// Until repeats check until it returns nil. If time runs out, Until returns the check's last error.
func Until(ctx context.Context, what string, check func(context.Context) error) error {
	if _, hasDeadline := ctx.Deadline(); !hasDeadline {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, defaultTimeout)
		defer cancel()
	}

	var last error
	err := wait.PollUntilContextCancel(ctx, pollInterval, true, func(ctx context.Context) (bool, error) {
		err := check(ctx)
		// A check that the deadline cut short says less than the one before it.
		if last == nil || ctx.Err() == nil {
			last = err
		}
		if _, exited := errors.AsType[exitError](err); exited {
			return false, err
		}
		return err == nil, nil
	})
	if err != nil {
		return fmt.Errorf("gave up waiting for %s: %w", what, last)
	}
	return nil
}

// Await repeats ready until it returns nil, as Until does, but fails at once if the process exits.
func (p *Process) Await(ctx context.Context, ready func(context.Context) error) error {
	return Until(ctx, p.name, func(ctx context.Context) error {
		if !p.Running() {
			return exitError{p}
		}
		return ready(ctx)
	})
}

// exitError tells Until that the awaited process has exited, so that more waiting is useless.
type exitError struct {
	process *Process
}

func (e exitError) Error() string {
	return fmt.Sprintf("%s has exited:\n%s", e.process.name, e.process.Tail())
}
