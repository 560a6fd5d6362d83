package stack

import (
	"context"
	"errors"
	"fmt"
	"time"
)

const (
	// Patience is how long Until waits if its context has no deadline. It only bounds a test that fails, so it allows for a very busy machine.
	Patience      = 3 * time.Minute
	shortestPause = 25 * time.Millisecond
	longestPause  = 400 * time.Millisecond
)

// Until repeats check until it returns nil. If time runs out, Until returns the check's last error.
func Until(ctx context.Context, what string, check func(context.Context) error) error {
	if _, hasDeadline := ctx.Deadline(); !hasDeadline {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, Patience)
		defer cancel()
	}

	var last error
	for began := time.Now(); ; {
		checkBegan := time.Now()
		err := check(ctx)
		if err == nil {
			return nil
		}
		// A check that the deadline cut short says less than the one before it.
		if last == nil || ctx.Err() == nil {
			last = err
		}
		if _, exited := errors.AsType[exitError](err); exited {
			return fmt.Errorf("gave up waiting for %s: %w", what, last)
		}

		select {
		case <-time.After(pause(time.Since(began), time.Since(checkBegan))):
		case <-ctx.Done():
			return fmt.Errorf("gave up waiting for %s: %w", what, last)
		}
	}
}

// pause grows with the wait so far, and with the time that the last check took. Otherwise the checks
// of many tests would take the CPU from the programs that they wait for.
func pause(waited, checkTook time.Duration) time.Duration {
	return min(shortestPause+waited/10+checkTook, longestPause)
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
