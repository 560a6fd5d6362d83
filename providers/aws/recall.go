package aws

import (
	"cmp"
	"context"

	sdk "github.com/aws/aws-sdk-go-v2/aws"

	"github.com/nebula-gitops/nebula/providers"
)

// Recall implements providers.Recaller. EC2 shows a terminated machine for about an hour, and may remove its tags sooner.
// The claim's parameters stay until Forget, so they name its Pod, and stand in for a machine that is gone.
func (p *provider) Recall(ctx context.Context, install string) ([]providers.Instance, error) {
	a, err := p.account.Get(ctx)
	if err != nil {
		return nil, err
	}
	return gather(ctx, a, a.regions, func(ctx context.Context, r *region) ([]providers.Instance, error) {
		return r.recall(ctx, install)
	})
}

func (r *region) recall(ctx context.Context, install string) ([]providers.Instance, error) {
	// The folders come first, so that each report is of a machine which the later list has, unless that is gone.
	folders, err := r.claimFolders(ctx, install)
	if err != nil {
		return nil, err
	}
	machines, err := r.describe(ctx, ownedBy(providers.Ref{Install: install})...)
	if err != nil {
		return nil, err
	}

	var ended []providers.Instance
	for _, machine := range machines {
		instance := r.instanceOf(machine, report{})
		instance.Install = install
		instance.Claim = cmp.Or(instance.Claim, claimOfToken(sdk.ToString(machine.ClientToken)))
		instance.Pod = cmp.Or(instance.Pod, folders[instance.Claim].ref.Pod)
		delete(folders, instance.Claim)
		if instance.State == providers.Ended && instance.Claim != "" {
			ended = append(ended, instance)
		}
	}
	for _, folder := range folders {
		if !folder.reportedAt.IsZero() {
			ended = append(ended, providers.Instance{Ref: folder.ref, State: providers.Ended, CreatedAt: folder.reportedAt})
		}
	}
	return ended, nil
}
