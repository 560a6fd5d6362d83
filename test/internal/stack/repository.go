package stack

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"code.gitea.io/sdk/gitea"
)

// Repository is a repository on the forge, and a working copy of it.
type Repository struct {
	*Gitea
	Name     string
	CloneURL string
	SSHURL   string
	// Dir is the working copy, on the branch main.
	Dir string
}

// CreateRepository makes an empty repository.
func (g *Gitea) CreateRepository(ctx context.Context, name string, private bool) (*Repository, error) {
	created, _, err := g.API.CreateRepo(gitea.CreateRepoOption{Name: name, Private: private, DefaultBranch: "main"})
	if err != nil {
		return nil, err
	}
	repository := &Repository{
		Gitea:    g,
		Name:     name,
		CloneURL: created.CloneURL,
		SSHURL:   created.SSHURL,
		Dir:      filepath.Join(g.stack.Dir, "work", name),
	}

	if _, err := g.stack.Run(ctx, "git", "init", "--initial-branch=main", repository.Dir); err != nil {
		return nil, err
	}
	urlWithToken := strings.Replace(repository.CloneURL, "://", "://"+g.User+":"+g.Token+"@", 1)
	_, err = repository.Git(ctx, "remote", "add", "origin", urlWithToken)
	return repository, err
}

// Git runs git in the working copy, as the forge's user.
func (r *Repository) Git(ctx context.Context, args ...string) (string, error) {
	global := []string{"-C", r.Dir, "-c", "user.name=" + r.User, "-c", "user.email=" + r.email()}
	output, err := r.stack.Run(ctx, "git", slices.Concat(global, args)...)
	return strings.TrimSpace(output), err
}

// Push commits the whole working copy and pushes it to a branch. It returns the
// commit once the forge's API shows it.
func (r *Repository) Push(ctx context.Context, branch, message string) (string, error) {
	commands := [][]string{
		{"add", "--all"},
		{"commit", "--allow-empty", "--message", message},
		{"push", "--force", "origin", "HEAD:refs/heads/" + branch},
	}
	for _, command := range commands {
		if _, err := r.Git(ctx, command...); err != nil {
			return "", err
		}
	}
	commit, err := r.Git(ctx, "rev-parse", "HEAD")
	if err != nil {
		return "", err
	}

	return commit, Until(ctx, "Gitea to take the push in", func(context.Context) error {
		repository, _, err := r.API.GetRepo(r.User, r.Name)
		if err != nil {
			return err
		}
		if repository.Empty {
			return fmt.Errorf("%s is still empty", r.Name)
		}
		return nil
	})
}

// Propose pushes the working copy to a branch, and opens a pull request from it.
func (r *Repository) Propose(ctx context.Context, branch, title string) (*gitea.PullRequest, error) {
	if _, err := r.Push(ctx, branch, title); err != nil {
		return nil, err
	}
	options := gitea.CreatePullRequestOption{Base: "main", Head: branch, Title: title}
	pull, _, err := r.API.CreatePullRequest(r.User, r.Name, options)
	return pull, err
}

// Merge merges a pull request, as soon as the forge has checked it.
func (r *Repository) Merge(ctx context.Context, number int64) error {
	options := gitea.MergePullRequestOption{Style: gitea.MergeStyleMerge}
	return Until(ctx, "the merge", func(context.Context) error {
		merged, response, err := r.API.MergePullRequest(r.User, r.Name, number, options)
		if err != nil {
			return err
		}
		if !merged {
			return fmt.Errorf("the forge answered %s", response.Status)
		}
		return nil
	})
}
