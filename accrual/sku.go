package accrual

import (
	"cmp"
	"fmt"
	"strings"
)

func skuID(run Run) string {
	return run.Provider + "/" + cmp.Or(run.Shape.Accelerator.String(), "cpu")
}

// skuPriceID names all that a run's list price depends on, so that one id never has two prices at a time.
// The exception is a run's use above its request.
func skuPriceID(run Run) string {
	names := []string{skuID(run), cmp.Or(run.Region, "any"), string(run.CapacityType)}
	names = append(names, machineSize(run)...)
	if run.Disk.Quantity > 0 {
		names = append(names, fmt.Sprintf("%dGB-disk", run.Disk.Quantity))
	}
	if run.Address.Quantity > 0 {
		names = append(names, "ipv4")
	}
	return strings.Join(names, "/")
}

// machineSize names a run's instance type, or else the CPU and memory that it asked for.
func machineSize(run Run) []string {
	if sellsVirtualMachines(run.Provider) && run.AcceleratorID != "" {
		return []string{run.AcceleratorID}
	}
	var names []string
	if run.Shape.CPUMillis > 0 {
		names = append(names, fmt.Sprintf("%dm-cpu", run.Shape.CPUMillis))
	}
	if run.Shape.MemoryBytes > 0 {
		names = append(names, fmt.Sprintf("%dMi", run.Shape.MiB()))
	}
	return names
}
