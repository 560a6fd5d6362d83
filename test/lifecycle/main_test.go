// Package lifecycle_test runs the real controllers, on a real control plane,
// against clouds that each test scripts. The manager is a process of its own, so
// that a test can kill it.
//
// A manager owns its whole cluster, so tests run side by side on a few control
// planes, each of which is lent to one test at a time.
package lifecycle_test

import (
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/nebula-gitops/nebula/reconciler"
	"github.com/nebula-gitops/nebula/test/internal/rig"
)

func timing() reconciler.Timing {
	return reconciler.Timing{
		Backoff:    time.Second,
		MaxBackoff: 4 * time.Second,
		Stable:     time.Minute,
		// A Pod that binds any later fails, so this allows for a scheduler on a busy machine.
		Bind:      15 * time.Second,
		Shrink:    2 * time.Second,
		Recheck:   200 * time.Millisecond,
		Sweep:     200 * time.Millisecond,
		OrphanAge: time.Minute,
		Stuck:     300 * time.Millisecond,
		Unclaimed: 8 * time.Second,
		Handshake: 8 * time.Second,
		KeepAlive: 2 * time.Second,
		Refresh:   300 * time.Millisecond,
	}
}

func TestMain(m *testing.M) {
	rig.Manager{Timing: timing()}.Main()

	code := m.Run()
	if err := controlPlanes.stop(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		code = 1
	}
	os.Exit(code)
}
