// Package gitops writes back to the repository: cost reports and fresh prices as pull
// requests, plans as comments, and statuses on commits.
package gitops

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/internal/remote"
	"github.com/nebula-gitops/nebula/sources"
)

// The author of Nebula's commits. A commit by anyone else is a person's.
const (
	botName  = "Nebula"
	botEmail = "nebula@noreply.invalid"
)

// maxBody is, in bytes, under GitHub's limit of 65,536 characters.
const maxBody = 60_000

// forge is one repository at its hosting service. A look-up that fails returns an
// error, and never "there is none". It is not safe for concurrent use.
type forge interface {
	// tip returns the last commit of a branch, or nil if there is no such branch.
	tip(ctx context.Context, branch string) (*commit, error)
	// write commits the files to branch, on top of parent, which is that branch's
	// tip or, for a new branch, another's. It fails rather than undo a commit that
	// came since, and does nothing if an old branch has the files already.
	write(ctx context.Context, parent commit, branch, message string, files []File) error
	// setStatus returns the login that the forge knows us by.
	setStatus(ctx context.Context, commit string, s status) (self string, err error)

	// findPull returns a pull request from head to base in any state, or nil.
	findPull(ctx context.Context, base, head string) (*pull, error)
	openPulls(ctx context.Context, base string) ([]*pull, error)
	openPull(ctx context.Context, base, head, title, body string) (*pull, error)
	editPull(ctx context.Context, number int64, title, body string) error
	closePull(ctx context.Context, p *pull) error
	addLabels(ctx context.Context, number int64, labels []string) error
	requestReview(ctx context.Context, number int64, from reviewer) error
	// changes returns the commit that a pull request branched from, and the files that it touches.
	changes(ctx context.Context, p *pull) (mergeBase string, files []string, err error)

	comments(ctx context.Context, number int64) ([]comment, error)
	// putComment edits a comment, or adds it if it has no id.
	putComment(ctx context.Context, number int64, c comment) error
}

type commit struct{ branch, id, authorEmail, committerEmail string }

func (c *commit) byPerson() bool {
	return c != nil && (c.authorEmail != botEmail || c.committerEmail != botEmail)
}

// reviewer is a user or a team, in the lists that both forges take.
type reviewer struct {
	name         string
	users, teams []string
}

func reviewerOf(name string) reviewer {
	if _, team, isTeam := strings.Cut(name, "/"); isTeam {
		return reviewer{name: name, teams: []string{team}}
	}
	return reviewer{name: name, users: []string{strings.TrimPrefix(name, "@")}}
}

type status struct {
	// context is the name of the check.
	context, description, url string
	passed                    bool
}

func (s status) state() string {
	if s.passed {
		return "success"
	}
	return "failure"
}

// short is within GitHub's 140 characters.
func (s status) short() string { return truncate(s.description, 140) }

type pull struct {
	number      int64
	url         string
	open, fork  bool
	title, body string
	branch      string
	// head is its last commit. base changes whenever the commit that it branched from may have.
	head, base string
}

type comment struct {
	id           int64
	author, body string
}

// Forges connects to the forge of each GitSource, and remembers its rate limit.
type Forges struct {
	Sources *sources.Client

	mu     sync.Mutex
	limits map[string]*rateLimit
}

// connect also returns the branch that pull requests go to.
func (f *Forges) connect(ctx context.Context, source *v1alpha1.GitSource) (_ forge, base string, err error) {
	if source.Spec.Forge == nil {
		return nil, "", fmt.Errorf("GitSource %s has no spec.forge to open pull requests with", source.Name)
	}
	access, err := f.Sources.Access(ctx, source.Spec)
	if err != nil {
		return nil, "", err
	}
	open := newGitea
	if source.Spec.Forge.Type == v1alpha1.GitHub {
		open = newGitHub
	}
	connected, err := open(access, f.client(access, source))
	return connected, access.Branch, err
}

// connectForPulls is connect for a pass that opens pull requests.
func (f *Forges) connectForPulls(ctx context.Context, source *v1alpha1.GitSource) (forge, string, error) {
	connected, base, err := f.connect(ctx, source)
	if err == nil && base == "" {
		err = fmt.Errorf("GitSource %s follows no branch: set its ref.branch too, for pull requests to go to", source.Name)
	}
	return connected, base, err
}

func (f *Forges) client(access sources.Access, source *v1alpha1.GitSource) *http.Client {
	account := access.API + " " + source.Spec.Forge.SecretRef.Name
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.limits == nil {
		f.limits = map[string]*rateLimit{}
	}
	if f.limits[account] == nil {
		f.limits[account] = &rateLimit{}
	}
	return remote.APIClient(throttled{access.Transport, f.limits[account], f.Sources.Clock})
}

// failure words the error of a call. If the answer may mean that the credentials
// fall short, it names the permission that the call needs.
func failure(access sources.Access, action, permission string, code int, err error) error {
	if limited, ok := errors.AsType[rateLimited](err); ok {
		return limited
	} else if err == nil {
		return nil
	}
	hint := ""
	switch code {
	case http.StatusUnauthorized:
		hint = "; the forge does not accept the credentials"
	case http.StatusForbidden:
		hint = "; the forge's credentials need " + permission
	case http.StatusNotFound:
		hint = "; it must exist, and the forge's credentials need " + permission
	}
	err = fmt.Errorf("%s in %s/%s: %w%s", action, access.Owner, access.Name, remote.Scrub(err, access.Token), hint)
	if code >= http.StatusBadRequest && code < http.StatusInternalServerError {
		return refused{err}
	}
	return err
}

// refused is an answer that asking again will not change.
type refused struct{ error }

// pages gathers a list. Each call returns the number of the next page, or 0.
func pages[T any](fetch func(page int) (items []T, next int, err error)) (all []T, _ error) {
	for page := 1; ; {
		items, next, err := fetch(page)
		if err != nil {
			return nil, err
		}
		if all = append(all, items...); next <= page {
			return all, nil
		}
		page = next
	}
}
