package modal

import (
	"context"

	pb "github.com/modal-labs/modal-client/go/proto/modal_proto"

	"github.com/nebula-gitops/nebula/providers"
)

// List makes one call for each page of sandboxes. It also picks up new credentials.
func (p *provider) List(ctx context.Context, install string) ([]providers.Instance, error) {
	s, err := p.session.Refresh(ctx)
	if err != nil {
		return nil, err
	}
	appID, err := s.apps.lookUp(ctx)
	if err != nil || appID == "" {
		return nil, err
	}

	var instances []providers.Instance
	listed := map[string]bool{}
	request := s.listRequest(appID, providers.Ref{Install: install})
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
	// A list of every install must not touch the sandboxes of other clusters.
	if install != "" {
		p.stdins.prune(listed)
		p.stdins.closeRunning(ctx, s.api, instances...)
		p.agents.prune(listed)
		p.agents.addToList(ctx, s, instances)
	}
	return instances, nil
}

// listRequest asks for the unfinished sandboxes of an App that have a ref's tags.
func (s *session) listRequest(appID string, ref providers.Ref) pb.SandboxListRequest_builder {
	return pb.SandboxListRequest_builder{AppId: appID, EnvironmentName: s.environment, Tags: tagsOf(ref)}
}
