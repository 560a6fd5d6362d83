package catalog

import (
	"fmt"

	"k8s.io/apimachinery/pkg/api/resource"
)

const (
	// modalDiskBytes is what every Sandbox may write. Modal neither bills for it nor lets a Sandbox ask for more.
	modalDiskBytes = 512 << 30
	// maxEBSGiB is the largest gp3 volume.
	maxEBSGiB = 65_536
)

// DiskGB is the disk in gigabytes, rounded up.
func (s Shape) DiskGB() int32 { return int32(scale(s.DiskBytes, 1, 1e9)) }

// DiskGiB is the disk in gibibytes, rounded up.
func (s Shape) DiskGiB() int32 { return int32(scale(s.DiskBytes, 1, 1<<30)) }

// withDisk adds a shape's disk to what a provider's settings give, in the unit that the provider bills.
func (e Extras) withDisk(provider string, shape Shape) (Extras, error) {
	asked := resource.NewQuantity(shape.DiskBytes, resource.BinarySI)
	switch provider {
	case "aws":
		e.DiskGB += shape.DiskGiB()
		if e.DiskGB > maxEBSGiB {
			return Extras{}, fmt.Errorf("a disk of %s on top of the default is more than an EBS volume holds", asked)
		}
	case "runpod":
		e.DiskGB += shape.DiskGB()
	case "modal":
		if shape.DiskBytes > modalDiskBytes {
			return Extras{}, fmt.Errorf("a disk of %s is more than the 512Gi that a Sandbox has", asked)
		}
	}
	return e, nil
}

// WithoutDisk returns what a provider's settings gave an instance of a shape that had these extras.
func (e Extras) WithoutDisk(provider string, shape Shape) Extras {
	asked, _ := Extras{}.withDisk(provider, shape)
	e.DiskGB = max(e.DiskGB-asked.DiskGB, 0)
	return e
}

// StateDiskGB is the part of a provider's disk in which Nebula keeps a machine's state. A machine that mounts a volume has none.
func StateDiskGB(provider string) int32 {
	if provider == "runpod" {
		return 10
	}
	return 0
}

// BesideVolumes returns what a provider's settings give a machine that mounts a volume. The extras may be unknown.
func (e Extras) BesideVolumes(provider string) Extras {
	if !e.Known() {
		e = DefaultExtras(provider)
	}
	e.DiskGB -= StateDiskGB(provider)
	return e
}
