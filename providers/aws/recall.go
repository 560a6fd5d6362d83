package aws

import (
	"cmp"
	"context"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	"k8s.io/apimachinery/pkg/types"

	"github.com/nebula-gitops/nebula/providers"
)

// Recall implements providers.Recaller. EC2 shows a terminated machine for about an hour, and may remove its tags sooner.
// The claim's parameters stay until Forget, so they name its Pod, and stand in for a machine that is gone.
func (p *provider) Recall(ctx context.Context, install string) ([]providers.Instance, error) {
	a, err := p.account.Get(ctx)
	if err != nil {
		return nil, err
	}
	// In the other order, a machine that was launched between the two calls would seem to be gone.
	folders, foldersErr := gather(ctx, a, a.regions, func(ctx context.Context, r *region) ([]claimFolder, error) {
		return r.claimFolders(ctx, install)
	})
	machines, err := gather(ctx, a, a.regions, func(ctx context.Context, r *region) ([]providers.Instance, error) {
		return r.allMachines(ctx, install)
	})

	ended, unmatched := matchFolders(machines, folders)
	if err != nil {
		// A folder's machine may be in the region that has not answered.
		return ended, err
	}
	for _, folder := range unmatched {
		if !folder.reportedAt.IsZero() {
			ended = append(ended, providers.Instance{Ref: folder.ref, State: providers.Ended, CreatedAt: folder.reportedAt})
		}
	}
	if foldersErr != nil {
		return ended, providers.Gaps{"Parameter Store": foldersErr}
	}
	return ended, nil
}

// allMachines returns an install's machines in any state, without their reports.
func (r *region) allMachines(ctx context.Context, install string) ([]providers.Instance, error) {
	machines, err := r.describe(ctx, ownedBy(providers.Ref{Install: install})...)
	var instances []providers.Instance
	for _, machine := range machines {
		instance := r.instanceOf(machine, report{})
		instance.Install = install
		instance.Claim = cmp.Or(instance.Claim, claimOfToken(sdk.ToString(machine.ClientToken)))
		instances = append(instances, instance)
	}
	return instances, err
}

// matchFolders returns the machines that have ended, each with its Pod, and the folders that no machine belongs to.
func matchFolders(machines []providers.Instance, folders []claimFolder) ([]providers.Instance, map[types.UID]claimFolder) {
	unmatched := map[types.UID]claimFolder{}
	for _, folder := range folders {
		unmatched[folder.ref.Claim] = folder
	}
	var ended []providers.Instance
	for _, machine := range machines {
		machine.Pod = cmp.Or(machine.Pod, unmatched[machine.Claim].ref.Pod)
		delete(unmatched, machine.Claim)
		if machine.State == providers.Ended && machine.Claim != "" {
			ended = append(ended, machine)
		}
	}
	return ended, unmatched
}
