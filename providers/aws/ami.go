package aws

import (
	"context"
	"strings"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
)

// defaultImage is the public parameter that names an AMI with drivers, Docker and the AWS CLI.
const defaultImage = "/aws/service/deeplearning/ami/x86_64/base-oss-nvidia-driver-gpu-amazon-linux-2023/latest/ami-id"

// findImage returns the AMI to launch in this region.
func (r *region) findImage(ctx context.Context) (types.Image, error) {
	ids, err := r.imageIDs(ctx)
	if err != nil {
		return types.Image{}, err
	}
	reply, err := r.ec2.DescribeImages(ctx, &ec2.DescribeImagesInput{
		Filters:           []types.Filter{filter("image-id", ids...)},
		IncludeDeprecated: new(true),
	})
	if err != nil {
		return types.Image{}, err
	}
	if len(reply.Images) == 0 {
		return types.Image{}, regionFault("%s has no AMI %s: set %s", r.name, strings.Join(ids, " or "), keyImages)
	}
	return reply.Images[0], nil
}

// imageIDs resolves the AMI setting, which is either a list of ids or the name of a parameter that holds one.
func (r *region) imageIDs(ctx context.Context) ([]string, error) {
	name := defaultImage
	if len(r.images) > 0 {
		name = r.images[0]
	}
	if strings.HasPrefix(name, "ami-") {
		return r.images, nil
	}

	parameter, err := r.readParameter(ctx, name)
	if err != nil {
		return nil, err
	}
	if parameter == nil {
		return nil, regionFault("%s has no parameter %s: set %s", r.name, name, keyImages)
	}
	return []string{sdk.ToString(parameter.Value)}, nil
}

// defaultRootGiB is the size in the settings, or the AMI's own if that is larger.
func defaultRootGiB(image types.Image, configured int32) int32 {
	for _, device := range image.BlockDeviceMappings {
		if device.Ebs != nil && sdk.ToString(device.DeviceName) == sdk.ToString(image.RootDeviceName) {
			return max(configured, sdk.ToInt32(device.Ebs.VolumeSize))
		}
	}
	return configured
}

// volumesFor returns the AMI's EBS volumes, each encrypted and deleted with the instance.
func volumesFor(image types.Image, rootGiB int32) []types.BlockDeviceMapping {
	var volumes []types.BlockDeviceMapping
	for _, device := range image.BlockDeviceMappings {
		if device.Ebs == nil {
			continue
		}
		volume := &types.EbsBlockDevice{DeleteOnTermination: new(true), Encrypted: new(true)}
		if sdk.ToString(device.DeviceName) == sdk.ToString(image.RootDeviceName) {
			volume.VolumeType = types.VolumeTypeGp3
			volume.VolumeSize = &rootGiB
		}
		volumes = append(volumes, types.BlockDeviceMapping{DeviceName: device.DeviceName, Ebs: volume})
	}
	return volumes
}
