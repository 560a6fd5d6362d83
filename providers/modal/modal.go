// Package modal runs each instance as a Modal Sandbox.
//
// The SDK handles signing in and exec. The rest goes through its generated gRPC stubs.
// The SDK's own Create waits in the queue and ends the sandbox if the caller stops waiting,
// its List drops the tags, times and results, and it cannot have a tag pulled again.
package modal

import (
	"context"
	"time"

	pb "github.com/modal-labs/modal-client/go/proto/modal_proto"
	"golang.org/x/time/rate"
	"k8s.io/utils/clock"

	"github.com/nebula-gitops/nebula/providers"
	"github.com/nebula-gitops/nebula/providers/internal/settings"
)

// Name is the provider's name in a NodePool.
const Name = "modal"

const (
	installTag = "nebula-install"
	claimTag   = "nebula-claim"
	podTag     = "nebula-pod"
	// publicTag marks a sandbox that has public ports, and so has tunnels to look up.
	publicTag = "nebula-public"

	// agentTag marks a sandbox that runs the agent, and has the generation of its key.
	agentTag = "nebula-agent"

	// quoteTag has the rate at which the sandbox was bought.
	quoteTag = "nebula-quote"

	// createsPerSecond is just under the 5 that Modal has been seen to allow.
	createsPerSecond = 4
)

// provider implements providers.Provider, Biller, Logger, Executor, EgressExplainer, AgentChecker, Recaller and VolumeStore on Modal.
type provider struct {
	session       settings.Session[*session]
	clock         clock.Clock
	createLimiter *rate.Limiter
	stdins        stdins
	program       providers.AgentProgram
	agents        agents
}

// New returns the provider. It signs in with the Secret's MODAL_TOKEN_ID,
// MODAL_TOKEN_SECRET and MODAL_ENVIRONMENT, or else as the SDK does.
func New(secret providers.Secret, program providers.AgentProgram, clock clock.Clock) providers.Provider {
	return &provider{
		session: settings.Session[*session]{
			Secret: secret,
			Open:   func(ctx context.Context, values settings.Values) (*session, error) { return signIn(ctx, values, clock) },
			Close:  (*session).retire,
		},
		clock:         clock,
		createLimiter: rate.NewLimiter(createsPerSecond, 1),
		stdins:        stdins{clock: clock, byID: map[string]stdinState{}},
		program:       program,
		agents:        agents{clock: clock, byID: map[string]agentState{}},
	}
}

func (*provider) Name() string { return Name }

func (*provider) Capabilities() providers.Capabilities {
	return providers.Capabilities{
		Features: []providers.Feature{
			providers.ImageEntrypoint,
			providers.ExecReadiness,
			providers.TCPReadiness,
			providers.RootUser,
			providers.PublicPorts,
			providers.EgressBlocked,
			providers.EgressAllowlist,
			providers.Agent,
			// VolumeAtSeveralPaths is missing, as Modal's own client refuses that even with different sub-paths.
			providers.Volumes,
			providers.ManyWriters,
			providers.ManyReaders,
			providers.ReadOnlyVolume,
			providers.VolumeSubPath,
		},
		// A sandbox's name is free again once it has finished, so a repeated create could run a job twice.
		Idempotent:  false,
		PullsImages: true,
		KeepsOutput: true,
		CallTimeout: 30 * time.Second,
		Lag:         10 * time.Second,
		LongestRun:  maxLifetime,
		// Modal does not say how long it lists a finished sandbox. A low guess is the safe one.
		Retention:    time.Hour,
		PollInterval: 2 * time.Second,
	}
}

// WhyNoAgent needs no URL, as the manager uploads the agent itself.
func (p *provider) WhyNoAgent() (why string, sure bool) { return p.program.Missing, true }

// Terminate kills the sandbox at once, because Modal has no grace period.
func (p *provider) Terminate(ctx context.Context, ref providers.Ref, _ time.Duration) error {
	s, id, err := p.locate(ctx, ref)
	if err != nil {
		return err
	}
	_, err = s.api.SandboxTerminate(ctx, pb.SandboxTerminateRequest_builder{SandboxId: id}.Build())
	return classify(err)
}

// locate returns the session and the sandbox's id.
func (p *provider) locate(ctx context.Context, ref providers.Ref) (*session, string, error) {
	s, err := p.session.Get(ctx)
	if err != nil {
		return nil, "", err
	}
	if ref.ID != "" {
		return s, ref.ID, nil
	}
	instance, err := p.Get(ctx, ref)
	return s, instance.ID, err
}

func (p *provider) Account() string {
	s, signedIn := p.session.Current()
	if !signedIn {
		return ""
	}
	return s.account
}
