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
		found, err := s.listApp(ctx, appID, install, listed)
		if err != nil {
			return nil, err
		}
		instances = append(instances, found...)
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

// listApp returns the unfinished sandboxes of one App that are Nebula's, and adds the ids of all to listed.
func (s *session) listApp(ctx context.Context, appID, install string, listed map[string]bool) ([]providers.Instance, error) {
	var instances []providers.Instance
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
			return instances, nil
		}
	}
}

// listRequest asks for the unfinished sandboxes of an App that have a ref's tags.
func (s *session) listRequest(appID string, ref providers.Ref) pb.SandboxListRequest_builder {
	return pb.SandboxListRequest_builder{AppId: appID, EnvironmentName: s.environment, Tags: tagsOf(ref)}
}
