package chaos_test

import (
	"context"
	"io"
	"os"
	"time"

	"k8s.io/utils/clock"

	"github.com/nebula-gitops/nebula/providers"
	"github.com/nebula-gitops/nebula/providers/aws"
	"github.com/nebula-gitops/nebula/providers/modal"
	"github.com/nebula-gitops/nebula/providers/runpod"
	"github.com/nebula-gitops/nebula/reconciler"
	"github.com/nebula-gitops/nebula/test/internal/rig"
)

const (
	callTimeout = 8 * time.Second
	// lag is how long a cloud may hide an instance here, in place of up to minutes.
	lag = 3 * time.Second
)

// agentVariable tells the manager where the agent is, as it runs from a test's binary.
const agentVariable = "CHAOS_AGENT"

func hastyManager() rig.Manager {
	noSecret, wall := func(context.Context) (map[string][]byte, error) { return nil, nil }, clock.RealClock{}
	agent := providers.ReadAgentProgram(os.Getenv(agentVariable))
	return rig.Manager{
		Timing: reconciler.Timing{
			Backoff: time.Second, MaxBackoff: 4 * time.Second, Stable: time.Minute, Bind: 2 * time.Minute,
			// The sweep is keen, so that it has every chance to end what it should not.
			Recheck: time.Second, Sweep: 2 * time.Second, OrphanAge: time.Second, Stuck: time.Minute,
		},
		Providers: []providers.Provider{hasten(modal.New(noSecret, agent, wall)), hasten(runpod.New(noSecret, agent, wall)), hasten(aws.New(noSecret, agent, wall))},
	}
}

// hasten keeps an adapter's volumes and its bill. Only one that attaches volumes may seem to, as the manager goes by the type.
func hasten(adapter providers.Provider) providers.Provider {
	store := hastyStore{hasty{adapter}, adapter.(providers.VolumeStore), adapter.(providers.Biller)}
	if attacher, attaches := adapter.(providers.VolumeAttacher); attaches {
		return hastyAttacher{store, attacher}
	}
	return store
}

type hastyStore struct {
	hasty
	providers.VolumeStore
	providers.Biller
}

type hastyAttacher struct {
	hastyStore
	providers.VolumeAttacher
}

// hasty is an adapter with shorter waits.
type hasty struct{ providers.Provider }

func (h hasty) Capabilities() providers.Capabilities {
	c := h.Provider.Capabilities()
	c.CallTimeout, c.Lag, c.PollInterval = callTimeout, lag, time.Second
	return c
}

func (h hasty) Logs(ctx context.Context, ref providers.Ref, options providers.LogOptions) (io.ReadCloser, error) {
	return h.Provider.(providers.Logger).Logs(ctx, ref, options)
}

func (h hasty) Forget(ctx context.Context, ref providers.Ref) error {
	if forgetter, ok := h.Provider.(providers.Forgetter); ok {
		return forgetter.Forget(ctx, ref)
	}
	return nil
}

func (h hasty) Kept(ctx context.Context, install string) ([]providers.Ref, error) {
	if keeper, ok := h.Provider.(providers.Keeper); ok {
		return keeper.Kept(ctx, install)
	}
	return nil, nil
}

func (h hasty) WhyNoAgent() (why string, sure bool) { return providers.WhyNoAgent(h.Provider) }

func (h hasty) Recall(ctx context.Context, install string) ([]providers.Instance, error) {
	if recaller, ok := h.Provider.(providers.Recaller); ok {
		return recaller.Recall(ctx, install)
	}
	return nil, nil
}
