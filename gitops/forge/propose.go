package forge

import (
	"cmp"
	"context"
	"errors"
	"fmt"
)

// Proposal is a set of files, and the pull request that asks to merge them.
type Proposal struct {
	// Base is the branch to merge into.
	Base   string
	Branch string
	Title  string
	Body   string
	Files  []File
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
)

// Propose brings a branch and its one pull request up to date. Each step starts from
// what the forge shows, so the call can be repeated after a crash or a lost reply.
func Propose(ctx context.Context, repo Repository, proposal Proposal) (*PullRequest, Action, error) {
	existing, err := repo.FindPull(ctx, proposal.Base, proposal.Branch)
	if err != nil {
		return nil, "", err
	}
	if existing != nil && !existing.Open {
		return existing, LeftClosed, nil
	}

	tip, err := repo.Tip(ctx, proposal.Branch)
	if err != nil {
		return nil, "", err
	}
	if !tip.ByPerson() {
		if err := commitProposal(ctx, repo, proposal, tip); err != nil {
			return nil, "", err
		}
	}

	switch {
	case existing == nil:
		return openPull(ctx, repo, proposal)
	case tip.ByPerson():
		return existing, LeftEdited, nil
	case existing.Title == proposal.Title && existing.Body == proposal.Body:
		return existing, Unchanged, nil
	default:
		err := repo.EditPull(ctx, existing.Number, proposal.Title, proposal.Body)
		return existing, Updated, err
	}
}

// commitProposal commits on top of the branch's tip. A new branch, which has no tip, starts
// from the proposal's parent or else from the tip of its base.
func commitProposal(ctx context.Context, repo Repository, proposal Proposal, tip *Commit) error {
	parent := cmp.Or(tip, proposal.Parent)
	if parent == nil {
		baseTip, err := BaseTip(ctx, repo, proposal.Base)
		if err != nil {
			return err
		}
		parent = baseTip
	}
	return repo.CommitFiles(ctx, *parent, proposal.Branch, proposal.Title, proposal.Files)
}

func openPull(ctx context.Context, repo Repository, proposal Proposal) (*PullRequest, Action, error) {
	pull, createErr := repo.CreatePull(ctx, proposal.Base, proposal.Branch, proposal.Title, proposal.Body)
	if createErr == nil {
		return pull, Opened, nil
	}

	// The pull request may exist all the same, if only the reply was lost or another pass was first.
	pull, findErr := repo.FindPull(ctx, proposal.Base, proposal.Branch)
	if pull == nil {
		return nil, "", errors.Join(createErr, findErr)
	}
	return pull, Opened, nil
}

// BaseTip returns the last commit of the branch that pull requests go to, which must exist.
func BaseTip(ctx context.Context, repo Repository, base string) (*Commit, error) {
	tip, err := repo.Tip(ctx, base)
	if err != nil {
		return nil, err
	}
	if tip == nil {
		return nil, fmt.Errorf("the repository has no branch %s", base)
	}
	return tip, nil
}
