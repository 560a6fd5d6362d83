// Package manifests checks the files of a GitSource without a cluster.
package manifests

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/internal/schedule"
	"github.com/nebula-gitops/nebula/sources"
)

// Parse is all that sync checks without a cluster: the files, the schema, and what
// no schema can, such as a time zone. An error is a sources.Faults.
func Parse(folder sources.Folder) (sources.Snapshot, error) {
	snapshot, faults := folder.Parse()
	for _, object := range snapshot.Objects {
		check := func(field string, err error) {
			if err != nil {
				faults = append(faults, object.Fault(field, field+": "+err.Error()))
			}
		}
		var pool v1alpha1.NodePool
		var report v1alpha1.CostReport
		// What does not decode has its faults already.
		if object.GetKind() == "NodePool" && object.Decode(&pool) == nil {
			_, err := metav1.LabelSelectorAsSelector(pool.Spec.NamespaceSelector)
			check("spec.namespaceSelector", err)
			if budget := pool.Spec.Budget; budget != nil {
				_, err = schedule.LoadZone(budget.TimeZone)
				check("spec.budget.timeZone", err)
			}
		} else if object.GetKind() == "CostReport" && object.Decode(&report) == nil {
			_, err := schedule.LoadZone(report.Spec.TimeZone)
			check("spec.timeZone", err)
			_, err = schedule.Parse(report.Spec.Schedule)
			check("spec.schedule", err)
		}
	}
	return snapshot, faults.Err()
}
