package forge

import (
	"cmp"
	"context"
	"errors"
	"fmt"
)

// Proposal is a set of files, and the pull request that asks to merge them.
type Proposal struct {
	Branch string
	Title  string
	Body   string
	// Files is empty to change only the text of a pull request that exists.
	Files []File
	// Parent is the commit that the files were made from, if they depend on one.
	Parent *Commit
}

// Action is what became of a proposal.
type Action string

// The actions.
const (
	Opened    Action = "opened"
	Updated   Action = "updated"
	Unchanged Action = "unchanged"
	// LeftClosed means that the pull request was merged or closed, and stays so.
	LeftClosed Action = "left closed"
	// LeftEdited means that the branch has a person's commit, and was not written to.
	LeftEdited Action = "left as someone edited it"
	// Withdrawn means that Nebula has closed the pull request.
	Withdrawn Action = "closed"
)

// Propose brings a branch and its one pull request up to date. Each step starts from
// what the forge shows, so the call can be repeated after a crash or a lost reply.
// It writes nothing if another install has the branch or the pull request.
func (r *Remote) Propose(ctx context.Context, proposal Proposal) (*PullRequest, Action, error) {
	proposal.Body += "\n<!-- " + r.mark() + " -->"

	existing, err := r.FindOwnPull(ctx, proposal.Branch)
	if err != nil {
		return nil, "", err
	}
	if existing != nil && !existing.Open {
		return existing, LeftClosed, nil
	}

	tip, err := r.Tip(ctx, proposal.Branch)
	if err != nil {
		return nil, "", err
	}
	if !tip.ByPerson() && len(proposal.Files) > 0 {
		if err := r.commitProposal(ctx, proposal, tip); err != nil {
			return nil, "", err
		}
	}

	switch {
	case existing == nil:
		return r.openPull(ctx, proposal)
	case tip.ByPerson():
		return existing, LeftEdited, nil
	case existing.Title == proposal.Title && existing.Body == proposal.Body:
		return existing, Unchanged, nil
	default:
		err := r.EditPull(ctx, existing.Number, proposal.Title, proposal.Body)
		return existing, Updated, err
	}
}

// FindOwnPull returns a branch's pull request, or nil if it has none. If that is another install's, the error is a ConflictError.
func (r *Remote) FindOwnPull(ctx context.Context, branch string) (*PullRequest, error) {
	pull, err := r.FindPull(ctx, r.Base, branch)
	if err != nil || pull == nil {
		return nil, err
	}
	if err := r.CheckMark("the pull request "+pull.URL, pull.Body); err != nil {
		return nil, err
	}
	return pull, nil
}

// commitProposal commits on top of the branch's tip. A new branch, which has no tip, starts
// from the proposal's parent or else from the tip of its base.
func (r *Remote) commitProposal(ctx context.Context, proposal Proposal, tip *Commit) error {
	if tip != nil {
		if err := r.CheckMark("the branch "+tip.Branch, tip.message); err != nil {
			return err
		}
	}

	parent := cmp.Or(tip, proposal.Parent)
	if parent == nil {
		baseTip, err := r.BaseTip(ctx)
		if err != nil {
			return err
		}
		parent = baseTip
	}
	return r.CommitFiles(ctx, *parent, proposal.Branch, proposal.Title+"\n\nWritten-by: "+r.mark(), proposal.Files)
}

func (r *Remote) openPull(ctx context.Context, proposal Proposal) (*PullRequest, Action, error) {
	pull, createErr := r.CreatePull(ctx, r.Base, proposal.Branch, proposal.Title, proposal.Body)
	if createErr == nil {
		return pull, Opened, nil
	}

	// The pull request may exist all the same, if only the reply was lost or another pass was first.
	pull, findErr := r.FindOwnPull(ctx, proposal.Branch)
	if pull == nil {
		return nil, "", errors.Join(createErr, findErr)
	}
	return pull, Opened, nil
}

// BaseTip returns the last commit of the branch that pull requests go to, which must exist.
func (r *Remote) BaseTip(ctx context.Context) (*Commit, error) {
	tip, err := r.Tip(ctx, r.Base)
	if err != nil {
		return nil, err
	}
	if tip == nil {
		return nil, fmt.Errorf("the repository has no branch %s", r.Base)
	}
	return tip, nil
}
