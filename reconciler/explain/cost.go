package explain

import (
	"cmp"
	"slices"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/catalog"
	"github.com/nebula-gitops/nebula/reconciler/internal/lifecycle"
)

// Cost is what the machines of a Pod, or of a Job's Pods, have cost. It goes by the Pods' annotations.
type Cost struct {
	USD catalog.Money `json:"usd"`
	// Pods counts those that have ended and are in USD.
	Pods int `json:"pods"`
	// UnknownPods counts those that have ended and are not, as they are gone or show no cost.
	UnknownPods int `json:"unknownPods"`
	// Final is false while a Job goes on.
	Final bool `json:"final"`
}

// costOf is nil unless one of the Pods has ended.
func costOf(pods ...corev1.Pod) *Cost {
	cost := &Cost{Final: true}
	for i := range pods {
		pod := &pods[i]
		if !lifecycle.Terminal(pod) {
			cost.Final = false
			continue
		}
		usd, err := catalog.ParseMoney(pod.Annotations[v1alpha1.CostAnnotation])
		if err != nil {
			cost.UnknownPods++
			continue
		}
		cost.USD += usd
		cost.Pods++
	}
	if cost.Pods+cost.UnknownPods == 0 {
		return nil
	}
	return cost
}

// costOfJob takes the Job's Pods that still exist. It is nil for another kind of workload, and until a Pod has ended.
func costOfJob(workload *unstructured.Unstructured, pods []corev1.Pod) *Cost {
	var job batchv1.Job
	if workload.GetKind() != "Job" || runtime.DefaultUnstructuredConverter.FromUnstructured(workload.Object, &job) != nil {
		return nil
	}
	cost := cmp.Or(costOf(pods...), &Cost{Final: len(pods) == 0})
	// The Job still counts the Pods that were deleted.
	cost.UnknownPods = max(cost.UnknownPods, int(job.Status.Succeeded+job.Status.Failed)-cost.Pods)
	if cost.Pods+cost.UnknownPods == 0 {
		return nil
	}

	isEnd := func(condition batchv1.JobCondition) bool {
		return condition.Status == corev1.ConditionTrue && (condition.Type == batchv1.JobComplete || condition.Type == batchv1.JobFailed)
	}
	cost.Final = cost.Final && slices.ContainsFunc(job.Status.Conditions, isEnd)
	return cost
}
