//go:build live

package modal_test

import (
	"context"
	"testing"

	"k8s.io/utils/clock"

	"github.com/nebula-gitops/nebula/providers"
	"github.com/nebula-gitops/nebula/providers/internal/conformance"
	"github.com/nebula-gitops/nebula/providers/modal"
)

func TestLive(t *testing.T) {
	conformance.Live(t, "", func(agent providers.AgentProgram) providers.Provider {
		return modal.New(func(context.Context) (map[string][]byte, error) { return nil, nil }, agent, clock.RealClock{})
	})
}
