// Package sources turns a GitSource into a revision, and a revision into a
// snapshot of what to apply.
package sources

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
)

// Revision is the content of one commit.
type Revision struct {
	// Name is as in main@sha1:<commit>.
	Name string
	// Digest changes whenever the name or the content does.
	Digest string
	// Behind is set if this is only the last revision that could be had, and says why.
	Behind error
	// Tree is nil if the caller already has this digest.
	Tree Tree
}

// CommitOf returns the commit in a revision's name.
func CommitOf(revision string) string { return revision[strings.LastIndex(revision, ":")+1:] }

// Client reaches the repositories of GitSources. It is safe for concurrent use.
type Client struct {
	// Cluster is asked for Secrets and GitRepositories by name.
	Cluster client.Reader
	Clock   clock.PassiveClock

	mu     sync.Mutex
	tokens map[app]appToken
}

// Fetch reads what the source points at into memory, unless that has the known digest.
func (c *Client) Fetch(ctx context.Context, source v1alpha1.GitSourceSpec, known string) (Revision, error) {
	return within(ctx, source.Timeout.Duration, func(ctx context.Context) (Revision, error) {
		if source.SourceRef != nil {
			return c.fetchArtifact(ctx, *source.SourceRef, known)
		}
		origin, err := c.remoteOf(ctx, source)
		if err != nil {
			return Revision{}, err
		}
		return origin.fetch(ctx, source.Ref, known)
	})
}

// FetchCommit reads any commit of the source's repository. Flux's credentials are
// not ours to read, so with a sourceRef it signs in as the forge's user.
func (c *Client) FetchCommit(ctx context.Context, source v1alpha1.GitSourceSpec, commit string) (Tree, error) {
	revision, err := within(ctx, source.Timeout.Duration, func(ctx context.Context) (Revision, error) {
		connect := c.remoteOf
		if source.SourceRef != nil {
			connect = c.forgeRemoteOf
		}
		origin, err := connect(ctx, source)
		if err != nil {
			return Revision{}, err
		}
		return origin.fetch(ctx, v1alpha1.GitRef{Commit: commit}, "")
	})
	return revision.Tree, err
}

func within(ctx context.Context, timeout time.Duration, fetch func(context.Context) (Revision, error)) (Revision, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	revision, err := fetch(ctx)
	if err != nil && errors.Is(ctx.Err(), context.DeadlineExceeded) {
		err = fmt.Errorf("the fetch took longer than spec.timeout, which is %s", timeout)
	}
	return revision, err
}
