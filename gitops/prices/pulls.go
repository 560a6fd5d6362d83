package prices

import (
	"context"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/gitops/forge"
)

// supersededNote begins the body of a pull request that Nebula closed. One that a person closed lacks it.
const supersededNote = "**Closed, as the prices or their files have changed since.**"

func branchPrefix(source *v1alpha1.GitSource) string {
	return "nebula/prices/" + source.Name + "/"
}

// proposeOnce leaves the branch's pull request as it is, if it has one. Only if Nebula itself
// closed that one does it open another, from the same branch name with a number added.
func proposeOnce(ctx context.Context, repo *forge.Remote, proposal forge.Proposal) (*forge.PullRequest, forge.Action, error) {
	wasSuperseded := func(pull *forge.PullRequest) bool { return pull.WasWithdrawn(supersededNote) }
	branch, existing, err := repo.FindLatestPull(ctx, proposal.Branch, wasSuperseded)
	switch {
	case err != nil:
		return nil, "", err
	case existing == nil:
		proposal.Branch = branch
		return repo.Propose(ctx, proposal)
	case existing.Open:
		return existing, forge.Unchanged, nil
	default:
		return existing, forge.LeftClosed, nil
	}
}

// closeSuperseded closes pull requests, except those that a person has pushed to.
func closeSuperseded(ctx context.Context, repo *forge.Remote, pulls []*forge.PullRequest) error {
	for _, pull := range pulls {
		if _, err := repo.Withdraw(ctx, pull, supersededNote); err != nil {
			return err
		}
	}
	return nil
}
