package modal

import (
	"context"
	"errors"
	"fmt"
	"time"

	pb "github.com/modal-labs/modal-client/go/proto/modal_proto"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/nebula-gitops/nebula/providers"
)

// maxLaunchWait is how long a Launch waits for its image, and again for the
// rate limiter, before it returns a Throttled refusal.
const maxLaunchWait = 5 * time.Second

// errAppStopped has the launch sent again, which then makes a new App.
var errAppStopped = &providers.Refusal{Kind: providers.Throttled, Message: "the Modal App was stopped, so Nebula makes a new one"}

// Launch sends its create request once, and does not wait for the sandbox to leave Modal's queue.
func (p *provider) Launch(ctx context.Context, ref providers.Ref, workload providers.Workload) (providers.Instance, error) {
	if workload.Agent != nil {
		workload.Command = workload.Agent.Command()
	}
	if err := validate(workload); err != nil {
		return providers.Instance{}, &providers.Refusal{Kind: providers.BadWorkload, Message: err.Error()}
	}
	s, err := p.session.Get(ctx)
	if err != nil {
		return providers.Instance{}, definite(err)
	}
	appID, err := s.appsOf(ref.Install).own.liveOrNew(ctx)
	if err != nil {
		return providers.Instance{}, definite(err)
	}

	instance, err := p.launchIn(ctx, s, appID, ref, workload)
	// Modal has no error of its own for a stopped App, which must not count against the Pod or the offer.
	blamed := providers.Refused(err, providers.BadWorkload) || providers.Refused(err, providers.NoCapacity)
	if blamed && s.wasStopped(ctx, ref.Install, appID) {
		return providers.Instance{}, errAppStopped
	}
	return instance, err
}

func (s *session) wasStopped(ctx context.Context, install, appID string) bool {
	liveID, err := s.appsOf(install).own.lookUp(ctx)
	return err == nil && liveID != appID
}

func (p *provider) launchIn(
	ctx context.Context, s *session, appID string, ref providers.Ref, workload providers.Workload,
) (providers.Instance, error) {
	request, err := p.prepare(ctx, s, appID, ref, workload)
	if err != nil {
		return providers.Instance{}, definite(err)
	}

	// A name keeps a twin out only while its sandbox runs, and only in one App.
	apps := s.appsOf(ref.Install)
	if err := apps.listOnce(ctx); err != nil {
		return providers.Instance{}, definite(err)
	}
	earlier, err := s.search(ctx, ref, apps.recent()...)
	if err != nil {
		return providers.Instance{}, definite(err)
	}
	if earlier != nil {
		// A Get has the agent's notices too.
		return p.adopt(ctx, ref)
	}
	return p.create(ctx, s, ref, request)
}

func (p *provider) create(
	ctx context.Context, s *session, ref providers.Ref, request *pb.SandboxCreateRequest,
) (providers.Instance, error) {
	created, err := s.api.SandboxCreate(ctx, request)
	if err == nil {
		ref.ID = created.GetSandboxId()
		ref.Account = s.account
		// This covers a manager that is down when the sandbox starts. If it fails, a later List or Get closes stdin.
		stdinCtx, cancel := context.WithTimeout(ctx, stdinBudget)
		defer cancel()
		_ = closeStdin(stdinCtx, s.api, ref.ID)
		return providers.Instance{Ref: ref, State: providers.Queued, CreatedAt: p.clock.Now()}, nil
	}

	if failed, ok := errors.AsType[createError](err); ok {
		err = failed.cause
	}
	switch status.Code(err) {
	case codes.AlreadyExists:
		// A sandbox is named after its claim, so the one that exists is this claim's.
		return p.adopt(ctx, ref)
	case codes.NotFound:
		if s.wasStopped(ctx, ref.Install, request.GetAppId()) {
			return providers.Instance{}, errAppStopped
		}
		// The image or the mount is gone, so the next try makes it again. If a volume is, the next try says so.
		s.forgetImages()
		return providers.Instance{}, &providers.Refusal{Kind: providers.Throttled, Message: status.Convert(err).Message()}
	default:
		return providers.Instance{}, classify(err)
	}
}

// adopt returns the sandbox that an earlier launch created for the claim.
func (p *provider) adopt(ctx context.Context, ref providers.Ref) (providers.Instance, error) {
	instance, err := p.Get(ctx, ref)
	if err != nil {
		// The error is not wrapped: the sandbox exists, so the caller must not see a Refusal or ErrNotFound.
		return instance, errors.New("the sandbox exists, but was not found: " + err.Error())
	}
	return instance, nil
}

// prepare stores what the create request refers to, and returns that request.
func (p *provider) prepare(
	ctx context.Context, s *session, appID string, ref providers.Ref, workload providers.Workload,
) (*pb.SandboxCreateRequest, error) {
	imageID, err := s.imageID(ctx, p.clock, appID, workload)
	if err != nil {
		return nil, err
	}
	sandbox := sandboxOf(ref, workload)
	sandbox.ImageId = imageID
	if workload.Agent != nil {
		mountID, err := s.mountID(ctx, p.clock, appID, p.program)
		if err != nil {
			return nil, err
		}
		sandbox.MountIds = []string{mountID}
	}
	sandbox.VolumeMounts, err = s.volumeMounts(ctx, workload.Mounts)
	if err != nil {
		return nil, err
	}

	if err := p.waitForRateLimit(ctx); err != nil {
		return nil, err
	}
	if len(workload.Env) > 0 {
		values := map[string]string{}
		for _, variable := range workload.Env {
			values[variable.Name] = variable.Value
		}
		secretID, err := s.storeSecret(ctx, values)
		if err != nil {
			return nil, fmt.Errorf("store the environment: %w", err)
		}
		sandbox.SecretIds = []string{secretID}
	}

	tags := tagsOf(ref)
	if ref.Pod != "" {
		tags = append(tags, tag(podTag, string(ref.Pod)))
	}
	if workload.Quote.Priced() {
		tags = append(tags, tag(quoteTag, workload.Quote.String()))
	}
	if len(workload.PublicPorts) > 0 {
		tags = append(tags, tag(publicTag, "true"))
	}
	if workload.Agent != nil {
		tags = append(tags, tag(agentTag, workload.Agent.KeyGeneration))
	}
	return pb.SandboxCreateRequest_builder{AppId: appID, Definition: sandbox.Build(), Tags: tags}.Build(), nil
}

// waitForRateLimit keeps the create requests within createsPerSecond.
func (p *provider) waitForRateLimit(ctx context.Context) error {
	now := p.clock.Now()
	reservation := p.createLimiter.ReserveN(now, 1)
	delay := reservation.DelayFrom(now)
	if delay == 0 {
		return nil
	}
	if delay > maxLaunchWait {
		reservation.CancelAt(now)
		return &providers.Refusal{Kind: providers.Throttled, Message: "other launches are ahead, and Modal takes only a few a second"}
	}

	select {
	case <-p.clock.After(delay):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
