package accrual

import (
	"cmp"
	"strings"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
)

// Unallocated stands for a cost label that a run does not have. No label value can be spelt this way.
const Unallocated = "(unallocated)"

// Day is the one dimension in which a run can have several values. Only a Breakdown can group by it.
const Day = "day"

// Dimension returns the run's value for pool, provider, region, capacityType,
// accelerator, namespace, workload or outcome. Any other name is a cost label.
func (r Run) Dimension(name string) string {
	value, builtIn := r.builtInDimension(name)
	if !builtIn {
		value = r.Labels[name]
	}
	return cmp.Or(value, Unallocated)
}

func isBuiltInDimension(name string) bool {
	_, builtIn := Run{}.builtInDimension(name)
	return builtIn || name == Day
}

// builtInDimension returns the run's value for a dimension that every run has, and false for any other name.
func (r Run) builtInDimension(name string) (string, bool) {
	switch name {
	case "pool":
		return r.Pool, true
	case "provider":
		return r.Provider, true
	case "region":
		return cmp.Or(r.Region, "any"), true
	case "capacityType":
		return string(r.CapacityType), true
	case "accelerator":
		return cmp.Or(r.Shape.Accelerator.Type, "none"), true
	case "namespace":
		return r.Pod.Namespace, true
	case "workload":
		return strings.Trim(r.Pod.Namespace+"/"+r.Workload, "/"), true
	case "outcome":
		if r.Orphan {
			return string(v1alpha1.ReasonOrphan), true
		}
		return cmp.Or(string(r.Outcome), "Running"), true
	default:
		return "", false
	}
}
