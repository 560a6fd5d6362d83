package aws

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/providers"
)

const (
	// maxSends is how often one RunInstances request is sent while its outcome is unknown.
	maxSends = 3
	// resendStep is how much longer the wait grows before each resend.
	resendStep = 250 * time.Millisecond
)

// launchPlan is a RunInstances request that lacks only its zone, and the zones to try, in order.
type launchPlan struct {
	region  *region
	request *ec2.RunInstancesInput
	zones   []zone
}

// Launch tries each zone of one region until one has capacity. Forget cleans up after a launch that failed.
func (p *provider) Launch(ctx context.Context, ref providers.Ref, workload providers.Workload) (providers.Instance, error) {
	plan, err := p.prepare(ctx, ref, workload)
	if err != nil {
		return providers.Instance{}, providers.Definite(classify(err))
	}

	var instance providers.Instance
	for _, zone := range plan.zones {
		instance, err = plan.launchIn(ctx, zone, ref, workload.PublicPorts)
		if !providers.Refused(err, providers.NoCapacity) {
			break
		}
	}
	return instance, err
}

// prepare does everything that comes before RunInstances. It creates the
// claim's security group, and stores the workload in Parameter Store.
func (p *provider) prepare(ctx context.Context, ref providers.Ref, workload providers.Workload) (*launchPlan, error) {
	parts, err := pack(workload)
	if err != nil {
		return nil, &providers.Refusal{Kind: providers.BadWorkload, Message: err.Error()}
	}
	a, err := p.account.Get(ctx)
	if err != nil {
		return nil, err
	}
	regions := a.regionsWithin(workload.Region)
	if len(regions) == 0 {
		return nil, regionFault("%s is not enabled in the account, or not in %s", workload.Region, keyRegions)
	}
	r := a.in(regions[0])

	zones, vpc, err := r.zonesFor(ctx, workload)
	if err != nil {
		return nil, err
	}
	image, err := r.findImage(ctx)
	if err != nil {
		return nil, err
	}
	groups, err := r.securityGroupsFor(ctx, ref, vpc, workload.PublicPorts)
	if err != nil {
		return nil, err
	}
	if err := r.storeWorkload(ctx, ref, parts); err != nil {
		return nil, err
	}

	request := &ec2.RunInstancesInput{
		InstanceType:                      types.InstanceType(workload.AcceleratorID),
		MinCount:                          new(int32(1)),
		MaxCount:                          new(int32(1)),
		ImageId:                           image.ImageId,
		BlockDeviceMappings:               volumesFor(image, a.diskGiB),
		SecurityGroupIds:                  groups,
		IamInstanceProfile:                instanceProfile(a.profile),
		InstanceMarketOptions:             marketOptions(workload.CapacityType),
		InstanceInitiatedShutdownBehavior: types.ShutdownBehaviorTerminate,
		MetadataOptions:                   metadataOptions(),
		UserData:                          new(userData(r.name, ref, len(parts), workload.Lifetime)),
	}
	return &launchPlan{region: r, request: request, zones: zones}, nil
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

// launchIn completes the request for one zone, and sends it.
func (plan *launchPlan) launchIn(ctx context.Context, zone zone, ref providers.Ref, ports []int32) (providers.Instance, error) {
	tags := tagsOf(ref)
	tags = appendTag(tags, portsTag, joinPorts(ports))
	tags = appendTag(tags, rateTag, zone.spotRate.String())

	plan.request.SubnetId = &zone.subnet
	// The token is the same whenever this claim asks this zone, so a resend cannot start a second instance.
	plan.request.ClientToken = new(string(ref.Claim) + "-" + zone.subnet)
	plan.request.TagSpecifications = []types.TagSpecification{
		{ResourceType: types.ResourceTypeInstance, Tags: tags},
		{ResourceType: types.ResourceTypeVolume, Tags: tagsOf(ref)},
		{ResourceType: types.ResourceTypeNetworkInterface, Tags: tagsOf(ref)},
	}
	machine, err := plan.region.runInstance(ctx, plan.request)
	if err != nil {
		return providers.Instance{}, err
	}

	// EC2's reply may not have the tags yet.
	machine.Tags = tags
	return plan.region.instanceOf(machine, report{}), nil
}

func joinPorts(ports []int32) string {
	var numbers []string
	for _, port := range ports {
		numbers = append(numbers, strconv.Itoa(int(port)))
	}
	return strings.Join(numbers, " ")
}

// runInstance sends the request, and resends it while its outcome is unknown.
func (r *region) runInstance(ctx context.Context, request *ec2.RunInstancesInput) (types.Instance, error) {
	reply, err := r.ec2.RunInstances(ctx, request, withoutRetries)
	if err == nil && len(reply.Instances) == 1 {
		return reply.Instances[0], nil
	}
	if refusal := r.refusalOf(err); refusal != nil {
		return types.Instance{}, refusal
	}

	// The first request may have started an instance, so no later refusal makes the outcome definite.
	unknown := errors.Join(errors.New("EC2 named no instance"), err)
	for sent := 1; sent < maxSends; sent++ {
		select {
		case <-r.clock.After(time.Duration(sent) * resendStep):
		case <-ctx.Done():
			return types.Instance{}, unknown
		}
		reply, err := r.ec2.RunInstances(ctx, request, withoutRetries)
		if err == nil && len(reply.Instances) == 1 {
			return reply.Instances[0], nil
		}
	}
	return types.Instance{}, unknown
}

// withoutRetries turns the SDK's retries off. They would spend the account's launch
// rate limit on a lack of capacity, and could hide an unknown outcome behind a later refusal.
func withoutRetries(options *ec2.Options) { options.Retryer = sdk.NopRetryer{} }

// refusalOf returns a Refusal if an error from RunInstances proves that no instance was started, and else nil.
func (r *region) refusalOf(err error) error {
	if refusal, ok := errors.AsType[*providers.Refusal](classify(err)); ok {
		return refusal
	}
	code := codeOf(err)
	if code == "InvalidGroup.NotFound" {
		return errGroupNotVisible
	}

	answer, answered := errors.AsType[*awshttp.ResponseError](err)
	if code == "" || !answered || answer.HTTPStatusCode() >= http.StatusInternalServerError {
		return nil
	}
	if strings.HasPrefix(code, "Idempotent") {
		// EC2 has seen this client token before, so an instance may exist.
		return nil
	}
	// Nothing in the request comes from the Pod, so the fault is in the settings or the catalog.
	return &providers.Refusal{
		Kind:    providers.NoCapacity,
		Message: fmt.Sprintf("EC2 refused the request, with the instance profile %s: %v", r.profile, answer.Err),
	}
}
