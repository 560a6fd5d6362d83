package modal

import (
	"context"
	"time"

	"github.com/nebula-gitops/nebula/providers"
)

// Recall implements providers.Recaller.
func (p *provider) Recall(ctx context.Context, install string) ([]providers.Instance, error) {
	s, err := p.session.Get(ctx)
	if err != nil {
		return nil, err
	}
	appIDs, err := s.appsOf(install).lookUp(ctx)
	if err != nil {
		return nil, err
	}

	var ended []providers.Instance
	for _, appID := range appIDs {
		found, err := s.recallApp(ctx, appID, install)
		if err != nil {
			return nil, err
		}
		ended = append(ended, found...)
	}
	return ended, nil
}

// recallApp pages back from the App's newest sandbox.
func (s *session) recallApp(ctx context.Context, appID, install string) ([]providers.Instance, error) {
	request := s.listRequest(appID, providers.Ref{Install: install})
	request.IncludeFinished = true

	var ended []providers.Instance
	var newest time.Time
	seen := map[string]bool{}
	for {
		page, err := s.api.SandboxList(ctx, request.Build())
		if err != nil {
			return nil, classify(err)
		}
		seenBefore := len(seen)
		for _, info := range page.GetSandboxes() {
			created := timeOf(info.GetCreatedAt())
			if newest.IsZero() {
				newest = created
			}
			if newest.Sub(created) > providers.RecallSpan {
				return ended, nil
			}
			instance := s.instanceOf(ctx, info)
			if instance.State == providers.Ended && instance.Claim != "" && !seen[instance.ID] {
				ended = append(ended, instance)
			}
			seen[instance.ID] = true
			request.BeforeTimestamp = info.GetCreatedAt()
		}
		if len(seen) == seenBefore {
			return ended, nil
		}
	}
}
