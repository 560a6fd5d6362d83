//go:build live

package runpod_test

import (
	"context"
	"testing"

	"k8s.io/utils/clock"

	"github.com/nebula-gitops/nebula/providers"
	"github.com/nebula-gitops/nebula/providers/internal/conformance"
	"github.com/nebula-gitops/nebula/providers/runpod"
)

func TestLive(t *testing.T) {
	conformance.Live(t, "A40", func(agent providers.AgentProgram) providers.Provider {
		return runpod.New(func(context.Context) (map[string][]byte, error) { return nil, nil }, agent, clock.RealClock{})
	})
}
