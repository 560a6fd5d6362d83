package aws

import (
	"context"
	"errors"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ssm"
)

// call is the signature that every operation of the SDK's clients has.
type call[In, Out, Options any] = func(context.Context, *In, ...func(*Options)) (*Out, error)

// ec2Calls are the EC2 operations that Nebula uses. If the client itself were stored, or passed to one
// of the SDK's paginators, the linker would keep its 800 other operations: a third of the binary.
type ec2Calls struct {
	RunInstances                  call[ec2.RunInstancesInput, ec2.RunInstancesOutput, ec2.Options]
	TerminateInstances            call[ec2.TerminateInstancesInput, ec2.TerminateInstancesOutput, ec2.Options]
	GetConsoleOutput              call[ec2.GetConsoleOutputInput, ec2.GetConsoleOutputOutput, ec2.Options]
	CreateSecurityGroup           call[ec2.CreateSecurityGroupInput, ec2.CreateSecurityGroupOutput, ec2.Options]
	AuthorizeSecurityGroupIngress call[ec2.AuthorizeSecurityGroupIngressInput, ec2.AuthorizeSecurityGroupIngressOutput, ec2.Options]
	DeleteSecurityGroup           call[ec2.DeleteSecurityGroupInput, ec2.DeleteSecurityGroupOutput, ec2.Options]
	DescribeImages                call[ec2.DescribeImagesInput, ec2.DescribeImagesOutput, ec2.Options]
	DescribeInstances             call[ec2.DescribeInstancesInput, ec2.DescribeInstancesOutput, ec2.Options]
	DescribeRegions               call[ec2.DescribeRegionsInput, ec2.DescribeRegionsOutput, ec2.Options]
	DescribeSecurityGroups        call[ec2.DescribeSecurityGroupsInput, ec2.DescribeSecurityGroupsOutput, ec2.Options]
	DescribeSpotPriceHistory      call[ec2.DescribeSpotPriceHistoryInput, ec2.DescribeSpotPriceHistoryOutput, ec2.Options]
	DescribeSubnets               call[ec2.DescribeSubnetsInput, ec2.DescribeSubnetsOutput, ec2.Options]
	CreateVolume                  call[ec2.CreateVolumeInput, ec2.CreateVolumeOutput, ec2.Options]
	AttachVolume                  call[ec2.AttachVolumeInput, ec2.AttachVolumeOutput, ec2.Options]
	DeleteVolume                  call[ec2.DeleteVolumeInput, ec2.DeleteVolumeOutput, ec2.Options]
	DescribeVolumes               call[ec2.DescribeVolumesInput, ec2.DescribeVolumesOutput, ec2.Options]
	DescribeInstanceTypeOfferings call[ec2.DescribeInstanceTypeOfferingsInput, ec2.DescribeInstanceTypeOfferingsOutput, ec2.Options]
}

func newEC2(config sdk.Config) ec2Calls {
	client := ec2.NewFromConfig(config)
	return ec2Calls{
		RunInstances:                  client.RunInstances,
		TerminateInstances:            client.TerminateInstances,
		GetConsoleOutput:              client.GetConsoleOutput,
		CreateSecurityGroup:           client.CreateSecurityGroup,
		AuthorizeSecurityGroupIngress: client.AuthorizeSecurityGroupIngress,
		DeleteSecurityGroup:           client.DeleteSecurityGroup,
		DescribeImages:                client.DescribeImages,
		DescribeInstances:             client.DescribeInstances,
		DescribeRegions:               client.DescribeRegions,
		DescribeSecurityGroups:        client.DescribeSecurityGroups,
		DescribeSpotPriceHistory:      client.DescribeSpotPriceHistory,
		DescribeSubnets:               client.DescribeSubnets,
		CreateVolume:                  client.CreateVolume,
		AttachVolume:                  client.AttachVolume,
		DeleteVolume:                  client.DeleteVolume,
		DescribeVolumes:               client.DescribeVolumes,
		DescribeInstanceTypeOfferings: client.DescribeInstanceTypeOfferings,
	}
}

// ssmCalls are the Parameter Store operations that Nebula uses, kept apart from their client as ec2Calls are.
type ssmCalls struct {
	PutParameter       call[ssm.PutParameterInput, ssm.PutParameterOutput, ssm.Options]
	GetParameter       call[ssm.GetParameterInput, ssm.GetParameterOutput, ssm.Options]
	DeleteParameters   call[ssm.DeleteParametersInput, ssm.DeleteParametersOutput, ssm.Options]
	DescribeParameters call[ssm.DescribeParametersInput, ssm.DescribeParametersOutput, ssm.Options]
}

func newSSM(config sdk.Config) ssmCalls {
	client := ssm.NewFromConfig(config)
	return ssmCalls{
		PutParameter:       client.PutParameter,
		GetParameter:       client.GetParameter,
		DeleteParameters:   client.DeleteParameters,
		DescribeParameters: client.DescribeParameters,
	}
}

// eachPage sends a request once for each page of its answer. token points to the
// request's NextToken field, and read takes in one page and returns that page's NextToken.
func eachPage[In, Out, Options any](
	ctx context.Context, ask call[In, Out, Options], request *In, token **string, read func(*Out) *string,
) error {
	for {
		page, err := ask(ctx, request)
		if err != nil {
			return err
		}
		next := sdk.ToString(read(page))
		switch next {
		case "":
			return nil
		case sdk.ToString(*token):
			return errors.New("AWS gave the same page twice")
		default:
			*token = &next
		}
	}
}
