package forge

import (
	"context"
	"fmt"
	"regexp"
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

// closingStamp follows the note with which Nebula has closed a pull request, and has the forge's time of that.
var closingStamp = regexp.MustCompile(`^.*\n<!-- closed at ([0-9]+) -->`)

// Withdraw closes a pull request with a note of one line above its body, unless a person has pushed to it. It reports whether it is closed now.
func (r *Remote) Withdraw(ctx context.Context, listed *PullRequest, note string) (bool, error) {
	tip, err := r.Tip(ctx, listed.Branch)
	if err != nil || tip.ByPerson() {
		return false, err
	}
	// A person may have closed it since it was listed.
	pull, err := r.FindOwnPull(ctx, listed.Branch)
	if err != nil || pull == nil || !pull.Open {
		return err == nil, err
	}

	body := pull.Body
	pull.Body = note + "\n\n" + body
	if err := r.ClosePull(ctx, pull); err != nil {
		return false, err
	}
	closed, err := r.FindOwnPull(ctx, listed.Branch)
	if err != nil || closed == nil {
		return true, err
	}
	return true, r.EditPull(ctx, pull.Number, pull.Title, fmt.Sprintf("%s\n<!-- closed at %d -->\n\n%s", note, closed.ClosedAt.Unix(), body))
}

// WasWithdrawn reports whether Withdraw closed a pull request with a note that begins so, and nobody has opened and closed it since.
func (p *PullRequest) WasWithdrawn(beginning string) bool {
	stamp := closingStamp.FindStringSubmatch(p.Body)
	closedAgain := stamp != nil && stamp[1] != fmt.Sprint(p.ClosedAt.Unix())
	return strings.HasPrefix(p.Body, beginning) && !closedAgain && !p.Merged
}
