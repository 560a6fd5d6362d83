package aws

import (
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
)

func TestEveryVolumeOfTheAMIIsBilled(t *testing.T) {
	image := types.Image{RootDeviceName: new("/dev/xvda"), BlockDeviceMappings: []types.BlockDeviceMapping{
		{DeviceName: new("/dev/xvda"), Ebs: &types.EbsBlockDevice{VolumeSize: new(int32(75))}},
		{DeviceName: new("/dev/xvdb"), Ebs: &types.EbsBlockDevice{VolumeSize: new(int32(1000))}},
		{DeviceName: new("/dev/sdc"), VirtualName: new("ephemeral0")},
	}}
	for rootGiB, want := range map[int32]int32{200: 1200, 50: 1075} {
		if got := totalGiB(image, defaultRootGiB(image, rootGiB)); got != want {
			t.Errorf("with a root volume of %d GiB: got %d, want %d", rootGiB, got, want)
		}
	}
}
