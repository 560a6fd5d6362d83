package runpod

import (
	"context"
	"time"

	"github.com/nebula-gitops/nebula/providers"
)

// deletedRetention is how long the record of a deleted pod is left out of Kept.
// If the pod was an orphan, the sweep has booked it long before that.
const deletedRetention = time.Hour

// Forget deletes a claim's registry login, and the record of its deleted pod.
func (p *provider) Forget(ctx context.Context, ref providers.Ref) error {
	a, err := p.api.Get(ctx)
	if err != nil {
		return err
	}
	logins, listErr := a.listLogins(ctx)
	for _, stored := range logins {
		if stored.Name != claimName(ref) {
			continue
		}
		if err := a.deleteLogin(ctx, stored.ID); err != nil {
			return err
		}
	}

	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.deleted, ref.Claim)
	return listErr
}

// Kept returns each of an install's claims that has a registry login, or an old record of a deleted pod.
func (p *provider) Kept(ctx context.Context, install string) ([]providers.Ref, error) {
	a, err := p.api.Get(ctx)
	if err != nil {
		return nil, err
	}
	var refs []providers.Ref
	logins, listErr := a.listLogins(ctx)
	for _, stored := range logins {
		if ref := refOf(stored.Name); ref.Claim != "" && ref.Install == install {
			refs = append(refs, ref)
		}
	}

	p.mu.Lock()
	defer p.mu.Unlock()
	for _, last := range p.deleted {
		if last.Install == install && p.clock.Since(last.EndedAt) > deletedRetention {
			refs = append(refs, last.Ref)
		}
	}
	return refs, listErr
}
