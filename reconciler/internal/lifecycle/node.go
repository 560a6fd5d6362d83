package lifecycle

import (
	"fmt"
	"slices"
	"strconv"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	schedulinghelper "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
)

// Obstacle says why the scheduler would not bind the Pod to the Node, or is empty.
func Obstacle(pod *corev1.Pod, node *corev1.Node) string {
	if node.Spec.Unschedulable {
		return fmt.Sprintf("Node %s is cordoned", node.Name)
	}
	taint, untolerated := schedulinghelper.FindMatchingUntoleratedTaint(logr.Discard(), node.Spec.Taints, pod.Spec.Tolerations, repels, false)
	if untolerated {
		return fmt.Sprintf("the Pod does not tolerate the taint %s of Node %s", taint.ToString(), node.Name)
	}
	if matches, _ := nodeaffinity.GetRequiredNodeAffinity(pod).Match(node); !matches {
		return fmt.Sprintf("Node %s does not match the Pod's nodeSelector or node affinity", node.Name)
	}
	return ""
}

// repels leaves out the taint that PrepareToBind makes every Pod tolerate.
func repels(taint *corev1.Taint) bool {
	noRoute := taint.Key == corev1.TaintNodeNetworkUnavailable && taint.Effect == corev1.TaintEffectNoSchedule
	return !noRoute && taint.Effect != corev1.TaintEffectPreferNoSchedule
}

// NoRouteToleration is for the taint that a cloud's route controller causes, as it can make
// no route to a virtual Node. An instance does not use the cluster's network.
func NoRouteToleration() corev1.Toleration {
	return corev1.Toleration{
		Key:      corev1.TaintNodeNetworkUnavailable,
		Operator: corev1.TolerationOpExists,
		Effect:   corev1.TaintEffectNoSchedule,
	}
}

// PrepareToBind makes the changes that go with the lifting of a Pod's gate. The revision is one of the Node's
// capacity that has room for the Pod.
//
// The scheduler may see the Pod before it sees that revision. If it then found the Node full, it would preempt a running
// Pod. So the Pod asks for the revision by node affinity, which no preemption can satisfy, and the scheduler waits.
func PrepareToBind(pod *corev1.Pod, revision int64) {
	if !slices.Contains(pod.Spec.Tolerations, NoRouteToleration()) {
		pod.Spec.Tolerations = append(pod.Spec.Tolerations, NoRouteToleration())
	}
	atLeast := corev1.NodeSelectorRequirement{
		Key:      v1alpha1.CapacityRevisionLabel,
		Operator: corev1.NodeSelectorOpGt,
		Values:   []string{strconv.FormatInt(revision-1, 10)},
	}
	terms := RequiredTerms(pod)
	for i := range terms {
		terms[i].MatchExpressions = append(terms[i].MatchExpressions, atLeast)
	}
}

// DropCapacityRevision is for a copy of a placed Pod, which must not be tied to that Pod's Node.
func DropCapacityRevision(pod *corev1.Pod) {
	terms := RequiredTerms(pod)
	for i := range terms {
		terms[i].MatchExpressions = slices.DeleteFunc(terms[i].MatchExpressions, func(r corev1.NodeSelectorRequirement) bool {
			return r.Key == v1alpha1.CapacityRevisionLabel
		})
	}
}
