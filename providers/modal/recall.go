package modal

import (
	"cmp"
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
	for info, err := range s.pages(ctx, request) {
		if err != nil {
			return nil, err
		}
		instance := s.instanceOf(ctx, info)
		newest = cmp.Or(newest, instance.CreatedAt)
		if newest.Sub(instance.CreatedAt) > providers.RecallSpan {
			break
		}
		if instance.State == providers.Ended && instance.Claim != "" {
			ended = append(ended, instance)
		}
	}
	return ended, nil
}
