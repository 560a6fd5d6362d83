package forge

import (
	"context"
	"fmt"
	"slices"
	"strings"
)

// OwnOpenPulls returns the open pull requests from the repository's own branches with a prefix, oldest first.
// If one is another install's, the error is a ConflictError.
func (r *Remote) OwnOpenPulls(ctx context.Context, prefix string) ([]*PullRequest, error) {
	pulls, err := r.ListOpenPulls(ctx, r.Base)
	if err != nil {
		return nil, err
	}
	pulls = slices.DeleteFunc(pulls, func(pull *PullRequest) bool {
		return pull.Fork || !strings.HasPrefix(pull.Branch, prefix)
	})
	for _, pull := range pulls {
		if err := r.CheckMark("the pull request "+pull.URL, pull.Body); err != nil {
			return nil, err
		}
	}
	return pulls, nil
}

// FindLatestPull follows a branch, and then those with -2, -3 and so on after its name, past each closed pull request
// that may have a successor. It returns the branch at which it stops, and that one's pull request if it has any.
func (r *Remote) FindLatestPull(ctx context.Context, first string, mayRepeat func(*PullRequest) bool) (string, *PullRequest, error) {
	branch := first
	for suffix := 2; ; suffix++ {
		pull, err := r.FindOwnPull(ctx, branch)
		if err != nil || pull == nil || pull.Open || !mayRepeat(pull) {
			return branch, pull, err
		}
		branch = fmt.Sprintf("%s-%d", first, suffix)
	}
}

// Withdraw closes a pull request with a note above its body, unless a person has pushed to it. It reports whether it did.
// The note tells it from one that a person has closed.
func (r *Remote) Withdraw(ctx context.Context, pull *PullRequest, note string) (bool, error) {
	tip, err := r.Tip(ctx, pull.Branch)
	if err != nil || tip.ByPerson() {
		return false, err
	}
	pull.Body = note + "\n\n" + pull.Body
	err = r.ClosePull(ctx, pull)
	return err == nil, err
}
