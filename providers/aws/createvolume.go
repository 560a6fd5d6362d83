package aws

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/nebula-gitops/nebula/providers"
)

// CreateVolume makes an encrypted gp3 volume, in the zone that a launch of the request's machine would try first.
func (p *provider) CreateVolume(ctx context.Context, ref providers.VolumeRef, request providers.VolumeRequest) (providers.Volume, error) {
	r, err := p.regionForNew(ctx, ref)
	if err != nil {
		return providers.Volume{}, providers.Definite(classify(err))
	}
	zone, err := r.zoneForNew(ctx, ref, request)
	if err != nil {
		return providers.Volume{}, providers.Definite(classify(err))
	}

	tags := appendTag(nil, "Name", "nebula-"+ref.Handle)
	tags = appendTag(tags, installTag, ref.Install)
	tags = appendTag(tags, volumeTag, ref.Handle)
	input := &ec2.CreateVolumeInput{
		AvailabilityZone: &zone,
		Size:             &request.SizeGB,
		VolumeType:       types.VolumeTypeGp3,
		Encrypted:        new(true),
		// The token is the same for each send, so a resend cannot make a second volume.
		ClientToken:       &ref.Handle,
		TagSpecifications: []types.TagSpecification{{ResourceType: types.ResourceTypeVolume, Tags: tags}},
	}
	send := func() (*ec2.CreateVolumeOutput, error) {
		reply, err := r.ec2.CreateVolume(ctx, input, withoutRetries)
		if err == nil && sdk.ToString(reply.VolumeId) == "" {
			return nil, errors.New("EC2 named no volume")
		}
		return reply, err
	}
	reply, err := sendUntilKnown(ctx, r.clock, send, createRefusalOf)
	if err != nil {
		return providers.Volume{}, err
	}
	// EC2's reply may not have the tags yet.
	made := types.Volume{VolumeId: reply.VolumeId, AvailabilityZone: &zone, Size: &request.SizeGB, CreateTime: reply.CreateTime, Tags: tags}
	return r.volumeOf(made), nil
}

// createRefusalOf returns a Refusal if an error from CreateVolume proves that no volume was made, and else nil.
func createRefusalOf(err error) error {
	if refusal, ok := errors.AsType[*providers.Refusal](classifyForVolume("CreateVolume", err)); ok {
		return refusal
	}
	if reason := rejection(err); reason != nil {
		return volumeFault("EC2 refused to create the volume: %v", reason)
	}
	return nil
}

// regionForNew picks the region as a launch does, unless the ref names a zone.
func (p *provider) regionForNew(ctx context.Context, ref providers.VolumeRef) (*region, error) {
	if ref.Install == "" || ref.Handle == "" {
		return nil, volumeFault("a volume with no install or no handle could not be found again")
	}
	a, err := p.account.Get(ctx)
	if err != nil {
		return nil, err
	}
	if err := a.checkOwns(ref); err != nil {
		return nil, volumeFault("%v", err)
	}
	for _, name := range a.regionsWithin(ref.Region) {
		if ref.Zone == "" || zoneIsIn(ref.Zone, name) {
			return a.in(name), nil
		}
	}
	return nil, regionFault("%s", notEnabled(cmp.Or(ref.Zone, ref.Region)))
}

// zoneIsIn goes by the names, such as us-west-2a and us-west-2-lax-1a.
func zoneIsIn(zone, region string) bool {
	rest, found := strings.CutPrefix(zone, region)
	return found && rest != "" && (rest[0] < '0' || rest[0] > '9')
}

func (r *region) zoneForNew(ctx context.Context, ref providers.VolumeRef, request providers.VolumeRequest) (string, error) {
	zones, _, err := r.zonesFor(ctx, request.AcceleratorID, request.CapacityType)
	if err != nil {
		return "", err
	}
	if ref.Zone != "" {
		zones, err = onlyZone(zones, ref.Zone)
		if err != nil {
			return "", err
		}
	}
	offering, err := r.zonesOffering(ctx, request.AcceleratorID)
	if err != nil {
		return "", err
	}

	for _, zone := range zones {
		if !zone.full && slices.Contains(offering, zone.name) && !slices.Contains(request.SoldOutZones, zone.name) {
			return zone.name, nil
		}
	}
	return "", &providers.Refusal{
		Kind:    providers.NoCapacity,
		Message: request.AcceleratorID + " is sold out, is not offered, or has no free address in " + cmp.Or(ref.Zone, "each zone of "+r.name),
	}
}

// zonesOffering returns the zones that sell an instance type at all. A volume in any other would wait for ever.
func (r *region) zonesOffering(ctx context.Context, instanceType string) ([]string, error) {
	request := &ec2.DescribeInstanceTypeOfferingsInput{
		LocationType: types.LocationTypeAvailabilityZone,
		Filters:      []types.Filter{filter("instance-type", instanceType)},
	}
	var zones []string
	read := func(page *ec2.DescribeInstanceTypeOfferingsOutput) *string {
		for _, offering := range page.InstanceTypeOfferings {
			zones = append(zones, sdk.ToString(offering.Location))
		}
		return page.NextToken
	}
	err := eachPage(ctx, r.ec2.DescribeInstanceTypeOfferings, request, &request.NextToken, read)
	return zones, classifyForVolume("DescribeInstanceTypeOfferings", err)
}
