package catalog

import (
	"cmp"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
)

// These are the most that one instance can have. They keep every price within the range of Money.
const (
	MaxGPUs  = 1024
	MaxCPU   = 4096
	MaxBytes = 64 << 40
)

// Accelerator is a number of GPUs of one type. The zero value means CPU only.
type Accelerator struct {
	Type  string
	Count int
}

// ParseAccelerator reads TYPE or TYPE:COUNT. The empty string means CPU only.
func ParseAccelerator(text string) (Accelerator, error) {
	if text == "" {
		return Accelerator{}, nil
	}

	name, countText, hasCount := strings.Cut(text, ":")
	if name == "" || (!hasCount && isInteger(name)) {
		return Accelerator{}, fmt.Errorf("%q is a count with no GPU type: write both, as in H100:8", text)
	}
	if !hasCount {
		countText = "1"
	}

	count, err := strconv.Atoi(countText)
	if err != nil || count < 1 || count > MaxGPUs {
		return Accelerator{}, fmt.Errorf("%q is not a GPU type and a count from 1 to %d, such as H100:8", text, MaxGPUs)
	}
	return Accelerator{Type: strings.ToUpper(name), Count: count}, nil
}

func isInteger(text string) bool {
	_, err := strconv.Atoi(text)
	return err == nil
}

// String is the inverse of ParseAccelerator.
func (a Accelerator) String() string {
	if a.Count == 0 {
		return ""
	}
	return fmt.Sprintf("%s:%d", a.Type, a.Count)
}

// Shape is what a workload needs from a machine. Zero CPU or memory means no demand.
type Shape struct {
	Accelerator Accelerator
	CPUMillis   int64
	MemoryBytes int64
	// DiskBytes comes on top of the machine's default disk.
	DiskBytes int64
}

// ShapeOf returns the shape that a claim asks for.
func ShapeOf(claim v1alpha1.NodeClaimSpec) (Shape, error) {
	accelerator, err := ParseAccelerator(claim.Accelerator)
	return Shape{Accelerator: accelerator, CPUMillis: claim.CPUMillis, MemoryBytes: claim.MemoryBytes, DiskBytes: claim.DiskBytes}, err
}

// Check refuses a shape that is out of range, or has a GPU count with no type.
func (s Shape) Check() error {
	gpus := s.Accelerator
	switch {
	case s.CPUMillis < 0 || s.CPUMillis > MaxCPU*1000:
		return fmt.Errorf("the CPU must be from 0 to %d", MaxCPU)
	case s.MemoryBytes < 0 || s.MemoryBytes > MaxBytes:
		return errors.New("the memory must be from 0 to 64Ti")
	case s.DiskBytes < 0 || s.DiskBytes > MaxBytes:
		return errors.New("the disk must be from 0 to 64Ti")
	case gpus.Type == "" && gpus.Count != 0:
		return errors.New("a GPU count needs a GPU type")
	case gpus.Type != "" && (gpus.Count < 1 || gpus.Count > MaxGPUs):
		return fmt.Errorf("the GPU count must be from 1 to %d", MaxGPUs)
	default:
		return nil
	}
}

// MilliCores is the CPU in thousandths of a physical core, which is two vCPUs, rounded up.
func (s Shape) MilliCores() int64 { return scale(s.CPUMillis, 1, 2) }

// MiB is the memory in mebibytes, rounded up.
func (s Shape) MiB() int64 { return scale(s.MemoryBytes, 1, 1<<20) }

// String describes the shape to a person.
func (s Shape) String() string {
	parts := []string{cmp.Or(s.Accelerator.String(), "no GPU")}
	parts = append(parts, describeSize(s.CPUMillis, s.MemoryBytes)...)
	return strings.Join(parts, ", ")
}

// describeSize writes CPU and memory as Kubernetes quantities, and leaves out either if it is zero.
func describeSize(cpuMillis, memoryBytes int64) []string {
	var parts []string
	if cpuMillis > 0 {
		parts = append(parts, resource.NewMilliQuantity(cpuMillis, resource.DecimalSI).String()+" CPU")
	}
	if memoryBytes > 0 {
		parts = append(parts, resource.NewQuantity(memoryBytes, resource.BinarySI).String())
	}
	return parts
}
