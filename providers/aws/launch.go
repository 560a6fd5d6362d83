package aws

import (
	"context"
	"crypto/sha256"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/catalog"
	"github.com/nebula-gitops/nebula/providers"
)

// launch is one call of Launch.
type launch struct {
	region   *region
	ref      providers.Ref
	workload providers.Workload
	// parts is the packed workload.
	parts []string
	done  progress
	// diskGiB is the size of all the instance's volumes.
	diskGiB int32
	// sendBy is when the launch stops waiting for turns, so that EC2 still has the time to answer.
	sendBy time.Time
}

// progress is what a launch need not do again after it was throttled.
type progress struct {
	// digest is that of the packed workload, which a Secret's new value changes.
	digest      [sha256.Size]byte
	partsStored int
	// securityGroups is nil until the claim's own group is ready.
	securityGroups []string
	soldOutZones   []string
}

// Launch tries each zone of one region until one has capacity. Forget cleans up after a launch that failed.
func (p *provider) Launch(ctx context.Context, ref providers.Ref, workload providers.Workload) (providers.Instance, error) {
	l, err := p.newLaunch(ctx, ref, workload)
	if err != nil {
		return providers.Instance{}, providers.Definite(classify(err))
	}
	instance, err := l.run(ctx)
	if providers.Refused(err, providers.Throttled) {
		l.region.throttled.Store(ref.Claim, l.done)
	}
	return instance, err
}

// newLaunch picks the region, and takes up the progress of the claim's last launch if that was throttled.
func (p *provider) newLaunch(ctx context.Context, ref providers.Ref, workload providers.Workload) (*launch, error) {
	a, err := p.account.Get(ctx)
	if err != nil {
		return nil, err
	}
	if err := a.download.Check(workload); err != nil {
		return nil, err
	}
	parts, err := pack(workload, a.download)
	if err != nil {
		return nil, &providers.Refusal{Kind: providers.BadWorkload, Message: err.Error()}
	}
	r, err := a.regionToLaunchIn(ref, workload)
	if err != nil {
		return nil, err
	}

	timeLeft := callTimeout
	if deadline, bounded := ctx.Deadline(); bounded {
		timeLeft = time.Until(deadline)
	}
	l := &launch{
		region:   r,
		ref:      ref,
		workload: workload,
		parts:    parts,
		done:     progress{digest: sha256.Sum256([]byte(strings.Join(parts, "")))},
		sendBy:   time.Now().Add(timeLeft * 2 / 3),
	}
	earlier, resumed := l.region.throttled.LoadAndDelete(ref.Claim)
	if resumed && earlier.(progress).digest == l.done.digest {
		l.done = earlier.(progress)
	}
	return l, nil
}

func (a *account) regionToLaunchIn(ref providers.Ref, workload providers.Workload) (*region, error) {
	if len(workload.Mounts) > 0 {
		return a.regionOfMounts(ref, workload.Mounts)
	}
	regions := a.regionsWithin(workload.Region)
	if len(regions) == 0 {
		return nil, regionFault("%s", notEnabled(workload.Region))
	}
	return a.in(regions[0]), nil
}

func (l *launch) run(ctx context.Context) (providers.Instance, error) {
	request, zones, err := l.prepare(ctx)
	if err != nil {
		return providers.Instance{}, providers.Definite(classify(err))
	}
	untried := slices.DeleteFunc(slices.Clone(zones), func(z zone) bool { return slices.Contains(l.done.soldOutZones, z.name) })
	if len(untried) > 0 {
		zones = untried
	}

	var instance providers.Instance
	for _, zone := range zones {
		instance, err = l.launchIn(ctx, zone, request)
		if !providers.Refused(err, providers.NoCapacity) {
			break
		}
		l.done.soldOutZones = append(l.done.soldOutZones, zone.name)
	}
	return instance, err
}

// prepare stores the workload in Parameter Store, and creates the claim's security group.
// It returns a RunInstances request that lacks only its zone, and the zones to try, in order.
func (l *launch) prepare(ctx context.Context) (*ec2.RunInstancesInput, []zone, error) {
	r := l.region
	// This has the tightest limit, so it comes first: a launch that gets no turn has then made no call at all.
	if err := r.storeWorkload(ctx, l); err != nil {
		return nil, nil, err
	}
	zones, vpc, err := l.zones(ctx)
	if err != nil {
		return nil, nil, err
	}
	image, err := r.findImage(ctx)
	if err != nil {
		return nil, nil, err
	}
	rootGiB := defaultRootGiB(image, r.diskGiB) + l.workload.Shape.DiskGiB()
	l.diskGiB = totalGiB(image, rootGiB)
	if l.done.securityGroups == nil {
		l.done.securityGroups, err = r.securityGroupsFor(ctx, l.ref, vpc, l.workload)
		if err != nil {
			return nil, nil, err
		}
	}

	request := &ec2.RunInstancesInput{
		InstanceType:                      types.InstanceType(l.workload.AcceleratorID),
		MinCount:                          new(int32(1)),
		MaxCount:                          new(int32(1)),
		ImageId:                           image.ImageId,
		BlockDeviceMappings:               volumesFor(image, rootGiB),
		SecurityGroupIds:                  l.done.securityGroups,
		IamInstanceProfile:                instanceProfile(r.profile),
		InstanceMarketOptions:             marketOptions(l.workload.CapacityType),
		InstanceInitiatedShutdownBehavior: types.ShutdownBehaviorTerminate,
		MetadataOptions:                   metadataOptions(),
		UserData:                          new(userData(r.name, l.ref, len(l.parts), l.workload)),
	}
	return request, zones, nil
}

// zones returns those to try, and the id of their VPC. A machine with volumes has only one.
func (l *launch) zones(ctx context.Context) ([]zone, string, error) {
	zones, vpc, err := l.region.zonesFor(ctx, l.workload.AcceleratorID, l.workload.CapacityType)
	if err != nil || len(l.workload.Mounts) == 0 {
		return zones, vpc, err
	}
	name, err := l.region.zoneOfMounts(ctx, l.workload.Mounts)
	if err != nil {
		return nil, "", err
	}
	zones, err = onlyZone(zones, name)
	return zones, vpc, err
}

func instanceProfile(nameOrARN string) *types.IamInstanceProfileSpecification {
	if strings.HasPrefix(nameOrARN, "arn:") {
		return &types.IamInstanceProfileSpecification{Arn: &nameOrARN}
	}
	return &types.IamInstanceProfileSpecification{Name: &nameOrARN}
}

func marketOptions(capacityType v1alpha1.CapacityType) *types.InstanceMarketOptionsRequest {
	if capacityType != v1alpha1.Spot {
		return nil
	}
	return &types.InstanceMarketOptionsRequest{
		MarketType: types.MarketTypeSpot,
		SpotOptions: &types.SpotMarketOptions{
			SpotInstanceType:             types.SpotInstanceTypeOneTime,
			InstanceInterruptionBehavior: types.InstanceInterruptionBehaviorTerminate,
		},
	}
}

// metadataOptions keeps the instance's credentials from the container. The metadata service
// requires a token, the reply with the token travels one hop, and the container is two hops away.
func metadataOptions() *types.InstanceMetadataOptionsRequest {
	return &types.InstanceMetadataOptionsRequest{
		HttpEndpoint:            types.InstanceMetadataEndpointStateEnabled,
		HttpTokens:              types.HttpTokensStateRequired,
		HttpPutResponseHopLimit: new(int32(1)),
	}
}

// launchIn completes the request for one zone, and sends it when its turn comes.
func (l *launch) launchIn(ctx context.Context, zone zone, request *ec2.RunInstancesInput) (providers.Instance, error) {
	extras := catalog.Extras{DiskGB: l.diskGiB, PublicIPv4: zone.publicAddresses}
	if l.workload.Approve != nil {
		if err := l.workload.Approve(zone.spotRate, extras); err != nil {
			return providers.Instance{}, err
		}
	}
	if err := l.region.pace.launches.wait(ctx, min(launchPatience, time.Until(l.sendBy))); err != nil {
		return providers.Instance{}, err
	}
	tags := instanceTags(l.ref)
	tags = appendTag(tags, portsTag, joinPorts(l.workload.PublicPorts))
	tags = appendTag(tags, rateTag, zone.spotRate.String())
	tags = appendTag(tags, quoteTag, l.workload.Quote.String())
	tags = appendExtrasTags(tags, extras)
	tags = l.region.appendAgentTags(tags, l.workload.Agent)

	request.SubnetId = &zone.subnet
	// The token is the same whenever this claim asks this zone, so a resend cannot start a second instance.
	request.ClientToken = new(tokenOf(l.ref.Claim, zone.subnet))
	request.TagSpecifications = []types.TagSpecification{
		{ResourceType: types.ResourceTypeInstance, Tags: tags},
		{ResourceType: types.ResourceTypeVolume, Tags: tagsOf(l.ref)},
		{ResourceType: types.ResourceTypeNetworkInterface, Tags: tagsOf(l.ref)},
	}
	machine, err := l.region.runInstance(ctx, request)
	if err != nil {
		return providers.Instance{}, err
	}

	// EC2's reply may not have the tags yet.
	machine.Tags = tags
	// The reply to a resend may show a later state, which means nothing without the machine's report.
	machine.State = &types.InstanceState{Name: types.InstanceStateNamePending}
	return l.region.instanceOf(machine, report{}), nil
}

func joinPorts(ports []int32) string {
	var numbers []string
	for _, port := range ports {
		numbers = append(numbers, strconv.Itoa(int(port)))
	}
	return strings.Join(numbers, " ")
}
