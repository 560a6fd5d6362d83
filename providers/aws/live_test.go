//go:build live

package aws_test

import (
	"context"
	"testing"

	"k8s.io/utils/clock"

	"github.com/nebula-gitops/nebula/providers"
	"github.com/nebula-gitops/nebula/providers/aws"
	"github.com/nebula-gitops/nebula/providers/internal/conformance"
)

func TestLive(t *testing.T) {
	conformance.Live(t, "", func(agent providers.AgentProgram) providers.Provider {
		return aws.New(func(context.Context) (map[string][]byte, error) { return nil, nil }, agent, clock.RealClock{})
	})
}
