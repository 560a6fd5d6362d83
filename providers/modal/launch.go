package modal

import (
	"context"
	"errors"
	"fmt"
	"time"

	sdk "github.com/modal-labs/modal-client/go"
	pb "github.com/modal-labs/modal-client/go/proto/modal_proto"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/nebula-gitops/nebula/providers"
)

// maxLaunchWait is how long a Launch waits for its image, and again for the
// rate limiter, before it returns a Throttled refusal.
const maxLaunchWait = 5 * time.Second

// Launch sends its create request once, and does not wait for the sandbox to leave Modal's queue.
func (p *provider) Launch(ctx context.Context, ref providers.Ref, workload providers.Workload) (providers.Instance, error) {
	s, request, err := p.prepare(ctx, ref, workload)
	if err != nil {
		return providers.Instance{}, definite(err)
	}

	created, err := s.api.SandboxCreate(ctx, request)
	if err == nil {
		ref.ID = created.GetSandboxId()
		ref.Account = s.account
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
		// The App was stopped, or the image is gone. The next try looks both up again.
		s.forgetAppAndImages()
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

// prepare does everything that comes before the create request, and returns that request.
func (p *provider) prepare(
	ctx context.Context, ref providers.Ref, workload providers.Workload,
) (*session, *pb.SandboxCreateRequest, error) {
	if err := validate(workload); err != nil {
		return nil, nil, &providers.Refusal{Kind: providers.BadWorkload, Message: err.Error()}
	}
	s, err := p.session.Get(ctx)
	if err != nil {
		return nil, nil, err
	}
	app, err := s.cachedApp(ctx, true)
	if err != nil {
		return nil, nil, err
	}

	sandbox := sandboxOf(ref, workload)
	sandbox.ImageId, err = s.imageID(ctx, p.clock, app, workload)
	if err != nil {
		return nil, nil, err
	}
	if err := p.waitForRateLimit(ctx); err != nil {
		return nil, nil, err
	}
	if len(workload.Env) > 0 {
		secretID, err := s.storeEnv(ctx, app, workload.Env)
		if err != nil {
			return nil, nil, fmt.Errorf("store the environment: %w", err)
		}
		sandbox.SecretIds = []string{secretID}
	}

	tags := tagsOf(ref)
	if len(workload.PublicPorts) > 0 {
		tags = append(tags, tag(publicTag, "true"))
	}
	request := pb.SandboxCreateRequest_builder{AppId: app.AppID, Definition: sandbox.Build(), Tags: tags}
	return s, request.Build(), nil
}

// storeEnv puts the environment variables in an ephemeral Modal secret, and returns its id.
func (s *session) storeEnv(ctx context.Context, app *sdk.App, env []providers.EnvVar) (string, error) {
	values := map[string]string{}
	for _, variable := range env {
		values[variable.Name] = variable.Value
	}
	secret, err := s.api.SecretGetOrCreate(ctx, pb.SecretGetOrCreateRequest_builder{
		ObjectCreationType: pb.ObjectCreationType_OBJECT_CREATION_TYPE_EPHEMERAL,
		EnvironmentName:    app.Environment,
		EnvDict:            values,
	}.Build())
	return secret.GetSecretId(), err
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
