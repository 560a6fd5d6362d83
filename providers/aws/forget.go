package aws

import (
	"context"
	"maps"
	"slices"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
	apitypes "k8s.io/apimachinery/pkg/types"

	"github.com/nebula-gitops/nebula/providers"
)

var errShuttingDown = &providers.Refusal{Kind: providers.Throttled, Message: "the instance has not shut down yet"}

// Forget deletes a claim's security group and parameters. It refuses until the machine has terminated,
// and its root volume with it, because until then the machine uses the group and can write the parameters.
func (p *provider) Forget(ctx context.Context, ref providers.Ref) error {
	a, regions, err := p.regionsFor(ctx, ref)
	if err != nil {
		return err
	}
	_, err = gather(ctx, a, regions, func(ctx context.Context, r *region) ([]struct{}, error) {
		return nil, r.forget(ctx, ref)
	})
	return withoutSoleGap(err)
}

func (r *region) forget(ctx context.Context, ref providers.Ref) error {
	r.throttled.Delete(ref.Claim)
	if err := r.pace.lookups.wait(ctx, cleanupPatience); err != nil {
		return err
	}
	machines, err := r.describe(ctx, ownedBy(ref)...)
	if err != nil {
		return err
	}
	for _, machine := range machines {
		if machine.State.Name != types.InstanceStateNameTerminated {
			return errShuttingDown
		}
	}
	if err := r.deleteGroups(ctx, ref); err != nil {
		return err
	}
	return r.deleteParameters(ctx, ref)
}

func (r *region) deleteGroups(ctx context.Context, ref providers.Ref) error {
	groups, err := r.findGroups(ctx, ownedBy(ref)...)
	if err != nil {
		return err
	}
	for _, group := range groups {
		_, err := r.ec2.DeleteSecurityGroup(ctx, &ec2.DeleteSecurityGroupInput{GroupId: group.GroupId})
		if codeOf(err) == "DependencyViolation" {
			return errShuttingDown
		}
		if err != nil && codeOf(err) != "InvalidGroup.NotFound" {
			return err
		}
	}
	return nil
}

// Kept returns each of an install's claims that has a security group or a parameter.
func (p *provider) Kept(ctx context.Context, install string) ([]providers.Ref, error) {
	a, err := p.account.Get(ctx)
	if err != nil {
		return nil, err
	}
	return gather(ctx, a, a.regions, func(ctx context.Context, r *region) ([]providers.Ref, error) {
		return r.kept(ctx, install)
	})
}

func (r *region) kept(ctx context.Context, install string) ([]providers.Ref, error) {
	groups, err := r.findGroups(ctx, ownedBy(providers.Ref{Install: install})...)
	if err != nil {
		return nil, err
	}
	folders, err := r.claimFolders(ctx, install)
	if err != nil {
		return nil, err
	}

	refs := map[apitypes.UID]providers.Ref{}
	for _, group := range groups {
		ref := r.refOf(group.Tags)
		refs[ref.Claim] = ref
	}
	for _, folder := range folders {
		refs[folder.ref.Claim] = folder.ref
	}
	// Forget would take a ref with no claim for the whole install.
	delete(refs, "")
	return slices.Collect(maps.Values(refs)), nil
}
