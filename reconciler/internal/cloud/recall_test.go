package cloud

import (
	"context"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	clocktesting "k8s.io/utils/clock/testing"

	"github.com/nebula-gitops/nebula/providers"
	"github.com/nebula-gitops/nebula/providers/fake"
)

// hangingRecaller lets an hour pass in each call, and then fails.
type hangingRecaller struct {
	providers.Provider
	clock *clocktesting.FakeClock
	calls int
}

func (r *hangingRecaller) Recall(context.Context, string) ([]providers.Instance, error) {
	r.calls++
	r.clock.Step(time.Hour)
	return nil, context.DeadlineExceeded
}

func TestARecallThatHangsDoesNotHoldUpTheNextList(t *testing.T) {
	clock := clocktesting.NewFakeClock(time.Now())
	provider := &hangingRecaller{Provider: fake.New(clock), clock: clock}
	client := NewClient(provider, "ours", NewMetrics(prometheus.NewRegistry()))

	client.recall(t.Context(), true, clock)
	client.recall(t.Context(), true, clock)
	if provider.calls != 1 {
		t.Fatalf("two lists in a row made %d calls", provider.calls)
	}
	clock.Step(client.Capabilities().Settle())
	client.recall(t.Context(), true, clock)
	if provider.calls != 2 {
		t.Errorf("after a settle window there were %d calls", provider.calls)
	}
}
