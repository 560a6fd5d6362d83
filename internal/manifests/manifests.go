// Package manifests checks the files of a GitSource without a cluster.
package manifests

import (
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nebula-gitops/nebula/accrual"
	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/internal/schedule"
	"github.com/nebula-gitops/nebula/sources"
)

// Parse makes every check of a sync that needs no cluster: of the files, of the schema,
// and of values that a schema cannot judge, such as time zones. Its error is a sources.Faults.
func Parse(folder sources.Folder) (sources.Snapshot, error) {
	snapshot, faults := folder.Parse()
	for _, object := range snapshot.Objects {
		switch object.GetKind() {
		case "NodePool":
			faults = append(faults, checkPool(object)...)
		case "Budget":
			faults = append(faults, checkBudget(object)...)
		case "CostReport":
			faults = append(faults, checkReport(object)...)
		}
	}
	if len(faults) == 0 {
		snapshot.Warnings = append(snapshot.Warnings, doubtNames(snapshot)...)
	}
	snapshot.Warnings = snapshot.Warnings.Tidy()
	return snapshot, faults.Err()
}

func checkPool(object sources.Object) sources.Faults {
	var pool v1alpha1.NodePool
	if object.Decode(&pool) != nil {
		return nil //nolint:nilerr // The schema's check has already reported why.
	}

	var faults sources.Faults
	if _, err := metav1.LabelSelectorAsSelector(pool.Spec.NamespaceSelector); err != nil {
		faults = append(faults, fieldFault(object, "spec.namespaceSelector", err))
	}
	if budget := pool.Spec.Budget; budget != nil {
		if _, err := schedule.LoadZone(budget.TimeZone); err != nil {
			faults = append(faults, fieldFault(object, "spec.budget.timeZone", err))
		}
	}
	return faults
}

func checkBudget(object sources.Object) sources.Faults {
	var budget v1alpha1.Budget
	if object.Decode(&budget) != nil {
		return nil //nolint:nilerr // The schema's check has already reported why.
	}

	var faults sources.Faults
	if _, err := schedule.LoadZone(budget.Spec.TimeZone); err != nil {
		faults = append(faults, fieldFault(object, "spec.timeZone", err))
	}
	if err := accrual.CheckCostLabels(slices.Sorted(maps.Keys(budget.Spec.Selector.CostLabels))); err != nil {
		faults = append(faults, fieldFault(object, "spec.selector.costLabels", err))
	}
	return faults
}

func checkReport(object sources.Object) sources.Faults {
	var report v1alpha1.CostReport
	if object.Decode(&report) != nil {
		return nil //nolint:nilerr // The schema's check has already reported why.
	}

	var faults sources.Faults
	if _, err := schedule.LoadZone(report.Spec.TimeZone); err != nil {
		faults = append(faults, fieldFault(object, "spec.timeZone", err))
	}
	if _, err := schedule.Parse(report.Spec.Schedule); err != nil {
		faults = append(faults, fieldFault(object, "spec.schedule", err))
	}
	return faults
}

func fieldFault(object sources.Object, field string, err error) sources.Fault {
	return object.Fault(field, field+": "+err.Error())
}
