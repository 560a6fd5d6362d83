package modal

import (
	"context"
	"errors"
	"fmt"
	"slices"

	pb "github.com/modal-labs/modal-client/go/proto/modal_proto"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/nebula-gitops/nebula/providers"
)

// Get finds a sandbox by its tags, which remain after it has finished. Its name does not.
func (p *provider) Get(ctx context.Context, ref providers.Ref) (providers.Instance, error) {
	s, err := p.session.Get(ctx)
	if err != nil {
		return providers.Instance{}, err
	}
	if ref.Account != "" && ref.Account != s.account {
		return providers.Instance{}, fmt.Errorf(
			"the sandbox is in the Modal environment %s, and the credentials are now for %s: put the old ones back until it has ended",
			ref.Account, s.account)
	}

	instance, err := s.get(ctx, ref)
	if errors.Is(err, providers.ErrNotFound) {
		return providers.Instance{}, s.appsOf(ref.Install).notFound()
	}
	if err != nil {
		return providers.Instance{}, err
	}
	if err := p.agents.addToRecord(ctx, s, &instance); err != nil {
		return providers.Instance{}, err
	}
	p.stdins.closeRunning(ctx, s.api, instance)
	instance.Used = s.meanUse(ctx, instance)
	return instance, nil
}

// get has caught up with any stop of the App by the time that it returns ErrNotFound.
func (s *session) get(ctx context.Context, ref providers.Ref) (providers.Instance, error) {
	info, err := s.findSandbox(ctx, ref)
	switch {
	case err != nil:
		return providers.Instance{}, err
	case info == nil && ref.ID == "":
		return providers.Instance{}, providers.ErrNotFound
	case info == nil:
		return s.getUnlisted(ctx, ref)
	}

	instance := s.instanceOf(ctx, info)
	if instance.State != providers.Queued {
		return instance, nil
	}
	return s.getQueued(ctx, instance, info.GetAppId())
}

// findSandbox returns a claim's entry in the list of the App that it is in, or nil.
func (s *session) findSandbox(ctx context.Context, ref providers.Ref) (*pb.SandboxInfo, error) {
	apps := s.appsOf(ref.Install)
	searched := apps.own.live()
	if searched != "" {
		info, err := s.search(ctx, ref, searched)
		if info != nil || err != nil {
			return info, err
		}
	}

	if err := apps.refresh(ctx); err != nil {
		return nil, err
	}
	others := slices.DeleteFunc(apps.recent(), func(id string) bool { return id == searched })
	return s.search(ctx, ref, others...)
}

// search looks for a claim's sandbox, finished or not, in each App in turn. It returns nil if none lists it.
func (s *session) search(ctx context.Context, ref providers.Ref, appIDs ...string) (*pb.SandboxInfo, error) {
	for _, appID := range appIDs {
		request := s.listRequest(appID, ref)
		request.IncludeFinished = true
		info, err := s.firstListed(ctx, request, ref.ID)
		if info != nil || err != nil {
			return info, err
		}
	}
	return nil, nil
}

// firstListed returns the sandbox with the id, or any if the id is empty. It returns nil if the list has no such sandbox.
func (s *session) firstListed(ctx context.Context, request pb.SandboxListRequest_builder, id string) (*pb.SandboxInfo, error) {
	page, err := s.api.SandboxList(ctx, request.Build())
	// Modal may refuse to list a stopped App.
	appIsGone := status.Code(err) == codes.NotFound || status.Code(err) == codes.FailedPrecondition
	if err != nil && !appIsGone {
		return nil, classify(err)
	}
	for _, info := range page.GetSandboxes() {
		if id == "" || id == info.GetId() {
			return info, nil
		}
	}
	return nil, nil
}

// resultOf asks for a sandbox's result by its id. The answer has no times, and no status if the sandbox has not ended.
func (s *session) resultOf(ctx context.Context, id string) (*pb.GenericResult, error) {
	reply, err := s.api.SandboxWait(ctx, pb.SandboxWaitRequest_builder{SandboxId: id}.Build())
	return reply.GetResult(), classify(err)
}

// getUnlisted is for a sandbox of which no list has a true record: the list lags, or the App was stopped.
func (s *session) getUnlisted(ctx context.Context, ref providers.Ref) (providers.Instance, error) {
	result, err := s.resultOf(ctx, ref.ID)
	if err != nil {
		return providers.Instance{}, err
	}
	instance := withResult(providers.Instance{Ref: ref, State: providers.Queued}, result, 0)

	switch instance.Cause {
	case providers.CauseExit, providers.CauseTimeout, providers.CausePreempted:
		instance.Ran = true
	case providers.CauseStartError:
		// The command never ran.
	default:
		if instance.State == providers.Ended {
			// Only the list can say whether the sandbox had started. ErrNotFound gives the list its Lag to catch up.
			return providers.Instance{}, providers.ErrNotFound
		}
	}
	return instance, nil
}

// getQueued is for a sandbox that is listed as queued. It may still have ended: the list lags, or no task holds the result.
func (s *session) getQueued(ctx context.Context, queued providers.Instance, appID string) (providers.Instance, error) {
	result, err := s.resultOf(ctx, queued.ID)
	if err != nil && !errors.Is(err, providers.ErrNotFound) {
		return providers.Instance{}, err
	}
	if err == nil && result.GetStatus() == pb.GenericResult_GENERIC_STATUS_UNSPECIFIED {
		return queued, nil
	}

	// The sandbox may have started after the list was made, and the Pod would then run twice if it failed over.
	final, err := s.finalRecord(ctx, queued.Ref, appID)
	if err != nil {
		return providers.Instance{}, err
	}
	if final == nil {
		if err := s.appsOf(queued.Install).refresh(ctx); err != nil {
			return providers.Instance{}, err
		}
		return s.getUnlisted(ctx, queued.Ref)
	}

	instance := s.instanceOf(ctx, final)
	if instance.State == providers.Queued {
		instance = withResult(instance, result, 0)
		instance.Ran = instance.Cause == providers.CauseExit
	}
	return instance, nil
}

// finalRecord returns an ended sandbox's entry in the list, or nil if the list has not caught up with its end.
func (s *session) finalRecord(ctx context.Context, ref providers.Ref, appID string) (*pb.SandboxInfo, error) {
	unfinished, err := s.firstListed(ctx, s.listRequest(appID, ref), ref.ID)
	if unfinished != nil || err != nil {
		return nil, err
	}
	return s.search(ctx, ref, appID)
}
