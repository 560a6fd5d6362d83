package aws

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/nebula-gitops/nebula/providers"
)

// volumeTag has the handle of a volume that Nebula has made. An instance's root volume has installTag too, but never this one.
const volumeTag = "nebula-volume"

// volumeID must match before an id goes into a filter, where a * would find some other volume, or into a path of the machine.
var volumeID = regexp.MustCompile(`^vol-[0-9a-f]{8,32}$`)

// GetVolume returns ErrNoVolume only if every region that could hold the volume has answered.
func (p *provider) GetVolume(ctx context.Context, ref providers.VolumeRef) (providers.Volume, error) {
	a, regions, err := p.regionsForVolume(ctx, ref)
	if err != nil {
		return providers.Volume{}, err
	}
	if ref.ID != "" && !volumeID.MatchString(ref.ID) {
		return providers.Volume{}, fmt.Errorf("%w: %q is not an id such as vol-0123456789abcdef0", providers.ErrNoVolume, ref.ID)
	}

	found, err := gather(ctx, a, regions, func(ctx context.Context, r *region) ([]providers.Volume, error) {
		if ref.ID != "" {
			// VolumeIds would fail for an id that EC2 does not know yet. A filter does not.
			return r.liveVolumes(ctx, filter("volume-id", ref.ID))
		}
		tagged, err := r.liveVolumes(ctx, filter("tag:"+installTag, ref.Install), filter("tag:"+volumeTag, ref.Handle))
		// A filter takes wildcards, so it may match more than was asked for.
		other := func(volume providers.Volume) bool {
			return volume.Handle == "" || volume.Handle != ref.Handle || volume.Install != ref.Install
		}
		return slices.DeleteFunc(tagged, other), err
	})
	if len(found) == 0 {
		return providers.Volume{}, cmp.Or(err, providers.ErrNoVolume)
	}
	return found[0], nil
}

// ListVolumes makes one call for each page of each region.
func (p *provider) ListVolumes(ctx context.Context, install string) ([]providers.Volume, error) {
	a, err := p.account.Get(ctx)
	if err != nil {
		return nil, err
	}
	filters := []types.Filter{filter("tag-key", volumeTag)}
	if install != "" {
		filters = append(filters, filter("tag:"+installTag, install))
	}
	return gather(ctx, a, a.regions, func(ctx context.Context, r *region) ([]providers.Volume, error) {
		tagged, err := r.liveVolumes(ctx, filters...)
		// An owner may have given an import volumeTag alone, to let Nebula delete it.
		return slices.DeleteFunc(tagged, func(volume providers.Volume) bool { return volume.Install == "" }), err
	})
}

// DeleteVolume never detaches a volume. It asks even for one that EC2 does not show, which may only be new.
func (p *provider) DeleteVolume(ctx context.Context, ref providers.VolumeRef) error {
	if !volumeID.MatchString(ref.ID) {
		return volumeFault("%q is not the id of an EBS volume", ref.ID)
	}
	a, regions, err := p.regionsForVolume(ctx, ref)
	if err != nil {
		return err
	}
	_, err = gather(ctx, a, regions, func(ctx context.Context, r *region) ([]struct{}, error) {
		return nil, r.deleteVolume(ctx, ref.ID)
	})
	return withoutSoleGap(err)
}

func (r *region) deleteVolume(ctx context.Context, id string) error {
	_, err := r.ec2.DeleteVolume(ctx, &ec2.DeleteVolumeInput{VolumeId: &id})
	code := codeOf(err)
	if err == nil || code == "InvalidVolume.NotFound" {
		return nil
	}
	if code == "VolumeInUse" {
		return notReady("%s is still attached to an instance", id)
	}
	if code != "IncorrectState" && code != "UnauthorizedOperation" {
		return err
	}

	// EC2 may also give these two for a volume that is going or gone, and so has no tag for the policy to match.
	left, lookupErr := r.liveVolumes(ctx, filter("volume-id", id))
	switch {
	case lookupErr != nil || len(left) == 0:
		return lookupErr
	case code == "IncorrectState":
		return notReady("%s cannot be deleted in its present state", id)
	default:
		return volumeFault("the manager may not delete %s: that needs ec2:DeleteVolume, and the tag %s on the volume", id, volumeTag)
	}
}

// regionsForVolume returns the account and the regions in which a volume can be. There is at least one.
func (p *provider) regionsForVolume(ctx context.Context, ref providers.VolumeRef) (*account, []string, error) {
	a, err := p.account.Get(ctx)
	if err != nil {
		return nil, nil, err
	}
	if err := a.checkOwns(ref); err != nil {
		return nil, nil, err
	}
	if regionName.MatchString(ref.Region) {
		// The volume's own region counts even if the settings have since dropped it.
		return a, []string{ref.Region}, nil
	}

	regions := a.regionsWithin(ref.Region)
	if len(regions) == 0 {
		return nil, nil, errors.New(notEnabled(ref.Region))
	}
	return a, regions, nil
}

// checkOwns fails for a volume of another account, which would otherwise pass for one that is gone.
func (a *account) checkOwns(ref providers.VolumeRef) error {
	if ref.Account == "" || ref.Account == a.id {
		return nil
	}
	return fmt.Errorf("the volume is in the AWS account %s, and the credentials are now for %s", ref.Account, a.id)
}

// liveVolumes leaves out the volumes that are deleted, or are being deleted.
func (r *region) liveVolumes(ctx context.Context, filters ...types.Filter) ([]providers.Volume, error) {
	described, err := r.describeVolumes(ctx, filters...)
	if err != nil {
		return nil, err
	}
	var volumes []providers.Volume
	for _, volume := range described {
		if !isDeleted(volume) {
			volumes = append(volumes, r.volumeOf(volume))
		}
	}
	return volumes, nil
}

func (r *region) describeVolumes(ctx context.Context, filters ...types.Filter) ([]types.Volume, error) {
	var volumes []types.Volume
	request := &ec2.DescribeVolumesInput{Filters: filters, MaxResults: new(int32(500))}
	err := eachPage(ctx, r.ec2.DescribeVolumes, request, &request.NextToken, func(page *ec2.DescribeVolumesOutput) *string {
		volumes = append(volumes, page.Volumes...)
		return page.NextToken
	})
	if err != nil {
		return nil, classifyForVolume("DescribeVolumes", err)
	}
	return volumes, nil
}

func isDeleted(volume types.Volume) bool {
	return volume.State == types.VolumeStateDeleting || volume.State == types.VolumeStateDeleted
}

func madeByNebula(volume types.Volume) bool {
	return tagValue(volume.Tags, installTag) != "" && tagValue(volume.Tags, volumeTag) != ""
}

func (r *region) volumeOf(volume types.Volume) providers.Volume {
	ref := providers.VolumeRef{
		ID:      sdk.ToString(volume.VolumeId),
		Region:  r.name,
		Zone:    sdk.ToString(volume.AvailabilityZone),
		Account: r.id,
	}
	if madeByNebula(volume) {
		ref.Install = tagValue(volume.Tags, installTag)
		ref.Handle = tagValue(volume.Tags, volumeTag)
	}
	found := providers.Volume{VolumeRef: ref, SizeGB: sdk.ToInt32(volume.Size), CreatedAt: sdk.ToTime(volume.CreateTime)}
	if volume.VolumeType != types.VolumeTypeGp3 {
		found.OtherType = string(volume.VolumeType)
	}
	return found
}

// classifyForVolume is classify for a call that only volumes need. A policy that
// lacks the right must not put the account on the blocklist, as Pods with no volume still run.
func classifyForVolume(action string, err error) error {
	refusal, refused := errors.AsType[*providers.Refusal](classify(err))
	if !refused {
		return err
	}
	if codeOf(err) == "UnauthorizedOperation" {
		return volumeFault("volumes need the right ec2:%s in the manager's IAM policy (%s)", action, refusal.Message)
	}
	return refusal
}

// volumeFault returns a refusal that blocks nothing, as other Pods may succeed with the same offer.
func volumeFault(format string, args ...any) error {
	return &providers.Refusal{Kind: providers.BadWorkload, Message: fmt.Sprintf(format, args...)}
}

func notReady(format string, args ...any) error {
	return &providers.Refusal{Kind: providers.Throttled, Message: fmt.Sprintf(format, args...)}
}
