package aws

import (
	"strconv"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/nebula-gitops/nebula/catalog"
)

// These tags say what an instance is billed for beside its machine. EC2's own
// record has no sizes of volumes, and shows an address only while the instance runs.
const (
	// diskTag has the size of all the instance's volumes together.
	diskTag = "nebula-disk-gib"
	// addressTag is "true" if the instance's subnet gives it a public IPv4 address.
	addressTag = "nebula-public-ipv4"
)

// Extras assumes a public address, as a default subnet gives one. Only a launch learns of the subnet, and of the AMI's volumes.
func (p *provider) Extras() catalog.Extras {
	a, signedIn := p.account.Current()
	if !signedIn {
		return catalog.Extras{}
	}
	return catalog.Extras{DiskGB: a.diskGiB, PublicIPv4: true}
}

// totalGiB returns the size of the volumes that volumesFor asks for.
func totalGiB(image types.Image, rootGiB int32) int32 {
	var total int32
	for _, device := range image.BlockDeviceMappings {
		if device.Ebs == nil {
			continue
		}
		size := sdk.ToInt32(device.Ebs.VolumeSize)
		if sdk.ToString(device.DeviceName) == sdk.ToString(image.RootDeviceName) {
			size = rootGiB
		}
		total += size
	}
	return total
}

func appendExtrasTags(tags []types.Tag, extras catalog.Extras) []types.Tag {
	tags = appendTag(tags, diskTag, strconv.Itoa(int(extras.DiskGB)))
	return appendTag(tags, addressTag, strconv.FormatBool(extras.PublicIPv4))
}

// extrasOf reads an instance's tags. If they are missing or mangled, the extras are unknown, and the quoted ones apply.
func extrasOf(tags []types.Tag) catalog.Extras {
	size, sizeErr := strconv.ParseInt(tagValue(tags, diskTag), 10, 32)
	public, addressErr := strconv.ParseBool(tagValue(tags, addressTag))
	if sizeErr != nil || addressErr != nil {
		return catalog.Extras{}
	}
	return catalog.Extras{DiskGB: int32(size), PublicIPv4: public}
}
