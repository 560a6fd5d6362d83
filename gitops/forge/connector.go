package forge

import (
	"context"
	"fmt"
	"net/http"
	"sync"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/internal/remote"
	"github.com/nebula-gitops/nebula/sources"
)

// Connector connects to the forge of each GitSource. It remembers each account's rate limit, so
// a process should have only one. It is safe for concurrent use.
type Connector struct {
	sources *sources.Client

	mu sync.Mutex
	// limits has an entry for each pair of API address and Secret.
	limits map[string]*rateLimit
}

// NewConnector returns a Connector that takes its credentials and its clock from a client of sources.
func NewConnector(sources *sources.Client) *Connector {
	return &Connector{sources: sources, limits: map[string]*rateLimit{}}
}

// Connect returns a source's repository, and the branch that its pull requests go to.
// The branch is empty if the source follows none.
func (c *Connector) Connect(ctx context.Context, source *v1alpha1.GitSource) (Repository, string, error) {
	if source.Spec.Forge == nil {
		return nil, "", fmt.Errorf("GitSource %s has no spec.forge to open pull requests with", source.Name)
	}
	access, err := c.sources.Access(ctx, source.Spec)
	if err != nil {
		return nil, "", err
	}

	newRepository := newGitea
	if source.Spec.Forge.Type == v1alpha1.GitHub {
		newRepository = newGitHub
	}
	repo, err := newRepository(access, c.httpClient(access, source))
	if err != nil {
		return nil, "", err
	}
	return repo, access.Branch, nil
}

// ConnectForPulls is Connect for a caller that opens pull requests. It fails if the source follows no branch.
func (c *Connector) ConnectForPulls(ctx context.Context, source *v1alpha1.GitSource) (Repository, string, error) {
	repo, base, err := c.Connect(ctx, source)
	if err != nil {
		return nil, "", err
	}
	if base == "" {
		return nil, "", fmt.Errorf("GitSource %s follows no branch: set its ref.branch too, for pull requests to go to", source.Name)
	}
	return repo, base, nil
}

// httpClient returns a client that keeps to the rate limit of the source's account.
func (c *Connector) httpClient(access sources.Access, source *v1alpha1.GitSource) *http.Client {
	account := access.API + " " + source.Spec.Forge.SecretRef.Name

	c.mu.Lock()
	defer c.mu.Unlock()
	if c.limits[account] == nil {
		c.limits[account] = &rateLimit{}
	}
	return remote.APIClient(throttledTransport{
		next:  access.Transport,
		limit: c.limits[account],
		clock: c.sources.Clock,
	})
}
