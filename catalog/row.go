package catalog

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
)

// meter says what a row prices.
type meter string

const (
	// machine is a GPU, or a whole instance.
	machine meter = ""
	// cpuCore is a physical core, which is two vCPUs.
	cpuCore meter = "cpu_core"
	// memoryGiB is a gibibyte of memory.
	memoryGiB meter = "memory_gib"
	// regionFactor lists a region that can be asked for, with the multiplier of its prices.
	regionFactor meter = "region"
	// diskGB is a gigabyte of an instance's disks.
	diskGB meter = "disk_gb"
	// publicIPv4 is an instance's public address.
	publicIPv4 meter = "public_ipv4"
	// volumeGB is a gigabyte of a volume that outlives its instances.
	volumeGB meter = "volume_gb"
)

// isExtra reports whether the meter prices something beside the machine: one of an instance's Extras, or a volume.
func (m meter) isExtra() bool { return m.isStorage() || m == publicIPv4 }

// isStorage reports whether clouds list the meter's price by the month.
func (m meter) isStorage() bool { return m == diskGB || m == volumeGB }

// perGPU is the GPU count of a row whose price is for each GPU, not for a whole instance.
const perGPU = -1

// row is one line of a rate card.
type row struct {
	rowKey

	rate Rate
	// listRate is the rate that a negotiated one has replaced.
	listRate   Rate
	available  bool
	negotiated bool
	updated    time.Time

	// name is the accelerator as the card spells it.
	name    string
	aliases []string

	// maxGPUs, cpuMillis and memoryBytes are zero if there is no bound.
	maxGPUs     int
	cpuMillis   int64
	memoryBytes int64

	// minimum is the least quantity that is billed, in billionths.
	minimum int64
	// multiplier belongs to a regionFactor row, and is in billionths.
	multiplier int64

	source string
	line   int
}

// rowKey identifies what a row prices. An override replaces the row that has its key.
type rowKey struct {
	meter meter
	// accelerator is a typeKey.
	accelerator   string
	acceleratorID string
	// gpus is perGPU, or else the GPUs of an instance that is priced whole.
	gpus         int
	capacityType v1alpha1.CapacityType
	region       string
}

func (k rowKey) withoutID() rowKey {
	k.acceleratorID = ""
	return k
}

func (k rowKey) withLowerID() rowKey {
	k.acceleratorID = strings.ToLower(k.acceleratorID)
	return k
}

func (k rowKey) withoutMarket() rowKey {
	k.region = ""
	k.capacityType = ""
	return k
}

// everywhere is the area of a row that names none.
const everywhere = ""

// in returns the key of the same thing in another area.
func (k rowKey) in(area string) rowKey {
	k.region = area
	return k
}

func (k rowKey) market() Market {
	return Market{Region: k.region, CapacityType: k.capacityType}
}

// identity is equal for two rows that price the same thing. Instances of one size
// differ by their IDs, but an accelerator has only one price per GPU, whatever its ID.
func (k rowKey) identity() rowKey {
	if k.gpus == perGPU {
		return k.withoutID()
	}
	return k
}

// typeKey returns what all spellings of one accelerator have in common:
// NVIDIA-A100_80GB and a100-80gb are both a10080gb.
func typeKey(name string) string {
	dropSeparator := func(r rune) rune {
		if strings.ContainsRune("-_. ", r) {
			return -1
		}
		return r
	}
	key := strings.Map(dropSeparator, strings.ToLower(name))
	key = strings.TrimPrefix(key, "nvidia")
	return strings.TrimPrefix(key, "tesla")
}

// describe names the GPU or the instance that the row prices.
func (r row) describe() string {
	instance := cmp.Or(r.acceleratorID, "machine")
	switch r.gpus {
	case perGPU:
		return r.name
	case 0:
		return instance
	default:
		return fmt.Sprintf("%s (%s:%d)", instance, r.name, r.gpus)
	}
}

// priced reports whether the row's price is known. Only an extra can be free.
func (r row) priced() bool {
	return r.rate.Priced() || r.meter.isExtra()
}

// hasSize reports whether the row states its CPU or its memory.
func (r row) hasSize() bool {
	return r.cpuMillis > 0 || r.memoryBytes > 0
}

// gpuLimit is the most GPUs that one instance of the row can have.
func (r row) gpuLimit() int {
	if r.gpus == perGPU {
		return cmp.Or(r.maxGPUs, MaxGPUs)
	}
	return r.gpus
}

// quantity is how many times a shape pays the row's price.
func (r row) quantity(shape Shape) int64 {
	if r.gpus == perGPU {
		return int64(shape.Accelerator.Count)
	}
	return 1
}

// fits reports whether the row has enough GPUs, CPU and memory for a shape.
func (r row) fits(shape Shape) bool {
	quantity := r.quantity(shape)
	enoughGPUs := r.gpuLimit() >= shape.Accelerator.Count
	enoughCPU := r.cpuMillis == 0 || r.cpuMillis*quantity >= shape.CPUMillis
	enoughMemory := r.memoryBytes == 0 || r.memoryBytes*quantity >= shape.MemoryBytes
	return enoughGPUs && enoughCPU && enoughMemory
}

// missingMachineColumn returns a column that the row would need to price a whole machine, or "".
func (r row) missingMachineColumn() string {
	switch {
	case r.acceleratorID == "":
		return "accelerator_id"
	case r.gpus == perGPU:
		return "gpu_count"
	default:
		return ""
	}
}
