package aws

import (
	"cmp"
	"context"
	"slices"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/catalog"
)

// zone is an availability zone, and the subnet to launch into there.
type zone struct {
	name   string
	subnet string
	// spotRate is unpriced unless the launch is for Spot capacity.
	spotRate catalog.Rate
	// publicAddresses means that the subnet gives each instance a public IPv4 address.
	publicAddresses bool
	// full means that the subnet has no free address.
	full bool
}

// zonesFor returns the zones to try, cheapest first, and the id of their VPC.
// In each zone it picks the subnet with the most free addresses.
func (r *region) zonesFor(ctx context.Context, instanceType string, capacityType v1alpha1.CapacityType) ([]zone, string, error) {
	subnets, err := r.findSubnets(ctx)
	if err != nil {
		return nil, "", err
	}
	var spotRates map[spotMarket]catalog.Rate
	if capacityType == v1alpha1.Spot {
		spotRates, err = r.spotPrices(ctx, []string{instanceType})
		if err != nil {
			return nil, "", err
		}
	}

	slices.SortFunc(subnets, func(a, b types.Subnet) int {
		return cmp.Compare(sdk.ToInt32(b.AvailableIpAddressCount), sdk.ToInt32(a.AvailableIpAddressCount))
	})
	vpc := sdk.ToString(subnets[0].VpcId)
	var zones []zone
	for _, subnet := range subnets {
		if sdk.ToString(subnet.VpcId) != vpc {
			return nil, "", regionFault("the subnets of %s in %s must be in one VPC", keySubnets, r.name)
		}
		name := sdk.ToString(subnet.AvailabilityZone)
		if slices.ContainsFunc(zones, func(z zone) bool { return z.name == name }) {
			continue
		}
		zones = append(zones, zone{
			name:            name,
			subnet:          sdk.ToString(subnet.SubnetId),
			spotRate:        spotRates[spotMarket{instanceType: instanceType, zone: name}],
			publicAddresses: sdk.ToBool(subnet.MapPublicIpOnLaunch),
			full:            sdk.ToInt32(subnet.AvailableIpAddressCount) == 0,
		})
	}

	slices.SortFunc(zones, func(a, b zone) int {
		return cmp.Or(a.spotRate.Compare(b.spotRate), cmp.Compare(a.name, b.name))
	})
	return zones, vpc, nil
}

// onlyZone keeps the zone that a volume is tied to.
func onlyZone(zones []zone, name string) ([]zone, error) {
	at := slices.IndexFunc(zones, func(z zone) bool { return z.name == name })
	if at < 0 {
		return nil, volumeFault("the volume's zone %s has no subnet to launch in: add one to %s", name, keySubnets)
	}
	return zones[at : at+1], nil
}

// findSubnets returns the region's configured subnets, or else those of its default VPC. It fails if there are none.
func (r *region) findSubnets(ctx context.Context) ([]types.Subnet, error) {
	wanted := filter("default-for-az", "true")
	if len(r.subnets) > 0 {
		wanted = filter("subnet-id", r.subnets...)
	}
	reply, err := r.ec2.DescribeSubnets(ctx, &ec2.DescribeSubnetsInput{Filters: []types.Filter{wanted}})
	if err != nil {
		return nil, err
	}

	if len(reply.Subnets) > 0 {
		return reply.Subnets, nil
	}
	if len(r.subnets) == 0 {
		return nil, regionFault("%s has no default VPC: set %s", r.name, keySubnets)
	}
	return nil, regionFault("none of %s is in %s", keySubnets, r.name)
}
