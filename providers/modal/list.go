package modal

import (
	"context"
	"errors"
	"fmt"

	pb "github.com/modal-labs/modal-client/go/proto/modal_proto"

	"github.com/nebula-gitops/nebula/providers"
)

// List makes one call for each page of sandboxes. It also picks up new credentials.
func (p *provider) List(ctx context.Context, install string) ([]providers.Instance, error) {
	s, err := p.session.Refresh(ctx)
	if err != nil {
		return nil, err
	}
	app, err := s.findApp(ctx, false)
	if errors.Is(err, providers.ErrNotFound) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}

	var instances []providers.Instance
	listed := map[string]bool{}
	request := pb.SandboxListRequest_builder{AppId: app.AppID, Tags: tagsOf(providers.Ref{Install: install})}
	for {
		page, err := s.api.SandboxList(ctx, request.Build())
		if err != nil {
			return nil, classify(err)
		}
		listedBefore := len(listed)
		for _, info := range page.GetSandboxes() {
			instance := s.instanceOf(ctx, info)
			if instance.Claim != "" && !listed[instance.ID] {
				instances = append(instances, instance)
			}
			listed[info.GetId()] = true
			request.BeforeTimestamp = info.GetCreatedAt()
		}
		// Modal pages by creation time. A page with no new sandbox is the last.
		if len(listed) == listedBefore {
			break
		}
	}

	s.pruneEndpoints(listed)
	return instances, nil
}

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
	sandboxes, err := s.sandboxesOf(ctx, ref)
	if err != nil && !errors.Is(err, providers.ErrNotFound) {
		return providers.Instance{}, err
	}

	instance := providers.Instance{Ref: ref, State: providers.Queued}
	listed := false
	for _, info := range sandboxes {
		if ref.ID == "" || ref.ID == info.GetId() {
			instance = s.instanceOf(ctx, info)
			listed = true
		}
	}
	if instance.ID == "" {
		return providers.Instance{}, providers.ErrNotFound
	}
	if instance.State != providers.Queued {
		return instance, nil
	}
	return s.pollResult(ctx, instance, listed)
}

// sandboxesOf lists the sandboxes that have a claim's tags, finished or not.
func (s *session) sandboxesOf(ctx context.Context, ref providers.Ref) ([]*pb.SandboxInfo, error) {
	app, err := s.cachedApp(ctx, false)
	if err != nil {
		return nil, err
	}
	request := pb.SandboxListRequest_builder{AppId: app.AppID, Tags: tagsOf(ref), IncludeFinished: true}
	page, err := s.api.SandboxList(ctx, request.Build())
	return page.GetSandboxes(), classify(err)
}

// pollResult asks by id for the result of a sandbox that is unlisted, or listed as queued. Such a sandbox
// may still have ended: the list lags, the App was stopped, or no task exists to hold the result.
// Modal's answer has the result but no times.
func (s *session) pollResult(ctx context.Context, instance providers.Instance, listed bool) (providers.Instance, error) {
	reply, err := s.api.SandboxWait(ctx, pb.SandboxWaitRequest_builder{SandboxId: instance.ID}.Build())
	if err != nil {
		return providers.Instance{}, classify(err)
	}
	instance = withResult(instance, reply.GetResult(), 0)

	switch instance.Cause {
	case providers.CauseExit:
		instance.Ran = true
	case providers.CauseTimeout, providers.CausePreempted:
		// If the sandbox is listed, the list has already shown that it never started.
		instance.Ran = !listed
	case providers.CauseTerminated:
		if !listed {
			// Only the list can say whether the sandbox had started. ErrNotFound gives the list its Lag to catch up.
			return providers.Instance{}, providers.ErrNotFound
		}
	default:
		// The sandbox has not ended, or nothing shows that it ran.
	}
	return instance, nil
}
