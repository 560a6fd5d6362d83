// Package waits is how the controllers pass time: the wait until a next pass, and loops on a clock.
package waits

import (
	"context"
	"time"

	"k8s.io/utils/clock"
)

// Soonest returns the shortest wait above zero, or zero if there is none.
// As in a controller's result, zero means that no timer is needed.
func Soonest(waits ...time.Duration) time.Duration {
	var soonest time.Duration
	for _, wait := range waits {
		if wait > 0 && (soonest == 0 || wait < soonest) {
			soonest = wait
		}
	}
	return soonest
}

// Every calls pass after each interval, until the context ends.
func Every(ctx context.Context, clock clock.Clock, interval time.Duration, pass func(context.Context)) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-clock.After(interval):
			pass(ctx)
		}
	}
}
