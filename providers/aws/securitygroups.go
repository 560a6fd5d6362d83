package aws

import (
	"context"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/nebula-gitops/nebula/agent/protocol"
	"github.com/nebula-gitops/nebula/providers"
)

var errGroupNotVisible = &providers.Refusal{Kind: providers.Throttled, Message: "EC2 does not know the new security group yet"}

// securityGroupsFor returns the ids of the configured groups, and of a group of the claim's own that admits only its
// public ports and the agent's. With no group at all, EC2 would use the VPC's default group, and admit whatever that does.
func (r *region) securityGroupsFor(ctx context.Context, ref providers.Ref, vpc string, workload providers.Workload) ([]string, error) {
	shared, err := r.configuredGroups(ctx, vpc)
	if err != nil {
		return nil, err
	}
	own, err := r.ensureGroup(ctx, ref, vpc)
	if err != nil {
		return nil, err
	}
	var rules []types.IpPermission
	for _, port := range workload.PublicPorts {
		rules = append(rules, ingressRule(port, anyone()))
	}
	if workload.Agent != nil {
		rules = append(rules, ingressRule(protocol.Port, r.agentCallers))
	}
	if err := r.addRules(ctx, own, rules); err != nil {
		return nil, err
	}
	return append(shared, own), nil
}

// configuredGroups returns the ids of those groups in the settings that belong to the VPC.
func (r *region) configuredGroups(ctx context.Context, vpc string) ([]string, error) {
	if len(r.securityGroups) == 0 {
		return nil, nil
	}
	groups, err := r.findGroups(ctx, filter("group-id", r.securityGroups...), filter("vpc-id", vpc))
	if err != nil {
		return nil, err
	}
	if len(groups) == 0 {
		return nil, regionFault("none of %s is in %s of %s", keyGroups, vpc, r.name)
	}

	var ids []string
	for _, group := range groups {
		ids = append(ids, sdk.ToString(group.GroupId))
	}
	return ids, nil
}

// ensureGroup creates the claim's own group, or finds the one that an earlier launch created, and returns its id.
func (r *region) ensureGroup(ctx context.Context, ref providers.Ref, vpc string) (string, error) {
	created, err := r.ec2.CreateSecurityGroup(ctx, &ec2.CreateSecurityGroupInput{
		GroupName:         new("nebula-" + string(ref.Claim)),
		Description:       new("One Nebula instance"),
		VpcId:             &vpc,
		TagSpecifications: []types.TagSpecification{{ResourceType: types.ResourceTypeSecurityGroup, Tags: tagsOf(ref)}},
	})
	if err == nil {
		return sdk.ToString(created.GroupId), nil
	}
	if codeOf(err) != "InvalidGroup.Duplicate" {
		return "", err
	}

	filters := append(ownedBy(ref), filter("vpc-id", vpc))
	groups, err := r.findGroups(ctx, filters...)
	if err != nil {
		return "", err
	}
	if len(groups) == 0 {
		return "", errGroupNotVisible
	}
	return sdk.ToString(groups[0].GroupId), nil
}

func ingressRule(port int32, from callers) types.IpPermission {
	rule := types.IpPermission{IpProtocol: new("tcp"), FromPort: &port, ToPort: &port}
	for _, block := range from {
		rule.IpRanges = append(rule.IpRanges, types.IpRange{CidrIp: new(block.String())})
	}
	return rule
}

func (r *region) addRules(ctx context.Context, groupID string, rules []types.IpPermission) error {
	if len(rules) == 0 {
		return nil
	}

	_, err := r.ec2.AuthorizeSecurityGroupIngress(ctx, &ec2.AuthorizeSecurityGroupIngressInput{GroupId: &groupID, IpPermissions: rules})
	switch codeOf(err) {
	case "InvalidPermission.Duplicate":
		return nil
	case "InvalidGroup.NotFound":
		return errGroupNotVisible
	default:
		return err
	}
}

func (r *region) findGroups(ctx context.Context, filters ...types.Filter) ([]types.SecurityGroup, error) {
	var groups []types.SecurityGroup
	request := &ec2.DescribeSecurityGroupsInput{Filters: filters, MaxResults: new(int32(1000))}
	err := eachPage(ctx, r.ec2.DescribeSecurityGroups, request, &request.NextToken, func(page *ec2.DescribeSecurityGroupsOutput) *string {
		groups = append(groups, page.SecurityGroups...)
		return page.NextToken
	})
	return groups, err
}
