package catalog

import (
	"fmt"

	"k8s.io/apimachinery/pkg/api/resource"
)

// volumeLimits are the sizes that a provider sells, in its own unit, and how many volumes one machine may have.
type volumeLimits struct {
	bytesPerGB int64
	minGB      int64
	maxGB      int64
	perMachine int
}

func volumeLimitsOf(provider string) volumeLimits {
	switch provider {
	case "aws":
		// The largest GPU machines have few attachments left beside their own disks.
		return volumeLimits{bytesPerGB: 1 << 30, minGB: 1, maxGB: maxEBSGiB, perMachine: 8}
	case "runpod":
		return volumeLimits{bytesPerGB: 1e9, minGB: 10, maxGB: 4096, perMachine: 1}
	default:
		// These volumes have no size, so the bounds are Nebula's own.
		return volumeLimits{bytesPerGB: 1 << 30, minGB: 1, maxGB: 1 << 20, perMachine: 32}
	}
}

// VolumeGB returns the smallest volume that holds a number of bytes, in the unit that the provider bills.
func VolumeGB(provider string, bytes int64) (int32, error) {
	limits := volumeLimitsOf(provider)
	if bytes > limits.maxGB*limits.bytesPerGB {
		asked := resource.NewQuantity(bytes, resource.BinarySI)
		return 0, fmt.Errorf("a volume holds at most %s, and not %s", VolumeSize(provider, int32(limits.maxGB)), asked)
	}
	return int32(max(scale(bytes, 1, limits.bytesPerGB), limits.minGB)), nil
}

// VolumeSize is the capacity of a volume of that many of the provider's units.
func VolumeSize(provider string, gb int32) *resource.Quantity {
	limits := volumeLimitsOf(provider)
	format := resource.BinarySI
	if limits.bytesPerGB == 1e9 {
		format = resource.DecimalSI
	}
	return resource.NewQuantity(int64(gb)*limits.bytesPerGB, format)
}

// VolumesPerMachine is how many volumes one of a provider's machines may have.
func VolumesPerMachine(provider string) int { return volumeLimitsOf(provider).perMachine }
