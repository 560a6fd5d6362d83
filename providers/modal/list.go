package modal

import (
	"context"
	"iter"

	pb "github.com/modal-labs/modal-client/go/proto/modal_proto"

	"github.com/nebula-gitops/nebula/providers"
)

// List makes one call for each page of sandboxes. It also picks up new credentials.
func (p *provider) List(ctx context.Context, install string) ([]providers.Instance, error) {
	s, err := p.session.Refresh(ctx)
	if err != nil {
		return nil, err
	}
	findApps := s.appsOf(install).lookUp
	if install == "" {
		findApps = s.liveAppsOfAll
	}
	appIDs, err := findApps(ctx)
	if err != nil {
		return nil, err
	}

	var instances []providers.Instance
	listed := map[string]bool{}
	for _, appID := range appIDs {
		for info, err := range s.pages(ctx, s.listRequest(appID, providers.Ref{Install: install})) {
			if err != nil {
				return nil, err
			}
			if instance := s.instanceOf(ctx, info); instance.Claim != "" && !listed[instance.ID] {
				instances = append(instances, instance)
			}
			listed[info.GetId()] = true
		}
	}

	s.pruneEndpoints(listed)
	// A list of every install must not touch the sandboxes of other clusters.
	if install != "" {
		p.stdins.prune(listed)
		p.stdins.closeRunning(ctx, s.api, instances...)
		p.agents.prune(listed)
		p.agents.addToList(ctx, s, instances)
	}
	return instances, nil
}

// pages yields each sandbox that a request lists once, the newest first. An error is the last thing that it yields.
func (s *session) pages(ctx context.Context, request pb.SandboxListRequest_builder) iter.Seq2[*pb.SandboxInfo, error] {
	return func(yield func(*pb.SandboxInfo, error) bool) {
		seen := map[string]bool{}
		for {
			page, err := s.api.SandboxList(ctx, request.Build())
			if err != nil {
				yield(nil, classify(err))
				return
			}
			seenBefore := len(seen)
			for _, info := range page.GetSandboxes() {
				if !seen[info.GetId()] && !yield(info, nil) {
					return
				}
				seen[info.GetId()] = true
				request.BeforeTimestamp = info.GetCreatedAt()
			}
			// Modal pages by creation time. A page with no new sandbox is the last.
			if len(seen) == seenBefore {
				return
			}
		}
	}
}

// listRequest asks for the unfinished sandboxes of an App that have a ref's tags.
func (s *session) listRequest(appID string, ref providers.Ref) pb.SandboxListRequest_builder {
	return pb.SandboxListRequest_builder{AppId: appID, EnvironmentName: s.environment, Tags: tagsOf(ref)}
}
