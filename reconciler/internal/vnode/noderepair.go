package vnode

import (
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/internal/kube"
	"github.com/nebula-gitops/nebula/reconciler/internal/lifecycle"
)

// statusInterval is how often a kubelet reports a status that has not changed.
const statusInterval = 5 * time.Minute

// repairSpec puts back Nebula's own labels, annotations, taints and finalizer, and leaves those of others alone.
func (c *NodeController) repairSpec(ctx context.Context, provider string, node *corev1.Node) error {
	repaired := node.DeepCopy()
	c.setSpec(repaired, provider)
	if equality.Semantic.DeepEqual(node, repaired) {
		return nil
	}
	if err := c.Client.Patch(ctx, repaired, kube.GuardedPatch(node)); err != nil {
		return err
	}
	*node = *repaired
	return nil
}

// repairStatus does the same for the status. It never writes the capacity.
func (c *NodeController) repairStatus(ctx context.Context, provider string, node *corev1.Node) error {
	repaired := node.DeepCopy()
	c.setStatus(repaired, provider)
	if equality.Semantic.DeepEqual(node.Status, repaired.Status) {
		return nil
	}
	if err := c.Client.Status().Patch(ctx, repaired, kube.GuardedPatch(node)); err != nil {
		return err
	}
	*node = *repaired
	return nil
}

func (c *NodeController) setSpec(node *corev1.Node, provider string) {
	node.Labels = labels.Merge(node.Labels, lifecycle.NodeLabels(provider))
	for _, taint := range lifecycle.NodeTaints(provider) {
		if !slices.ContainsFunc(node.Spec.Taints, func(other corev1.Taint) bool { return other.MatchTaint(&taint) }) {
			node.Spec.Taints = append(node.Spec.Taints, taint)
		}
	}
	// A stored Node may have virtual-kubelet's copy of its status, with a capacity that is no longer true.
	maps.DeleteFunc(node.Annotations, func(key, _ string) bool { return strings.HasPrefix(key, "virtual-kubelet.io/last-applied-") })

	if c.Providers[provider] == nil {
		return
	}
	node.Annotations = labels.Merge(node.Annotations, lifecycle.NodeAnnotations(c.Providers[provider]))
	if node.DeletionTimestamp == nil {
		controllerutil.AddFinalizer(node, v1alpha1.NodeFinalizer)
	}
}

func (c *NodeController) setStatus(node *corev1.Node, provider string) {
	status := &node.Status
	status.NodeInfo.OperatingSystem = "linux"
	status.NodeInfo.Architecture = lifecycle.Architecture(provider)
	if c.version.text != "" {
		status.NodeInfo.KubeletVersion = c.version.text
	}
	// A cloud's route controller owns this condition once it has set it, and would answer each change with another.
	if conditionOf(status, corev1.NodeNetworkUnavailable) == nil {
		c.setCondition(status, corev1.NodeNetworkUnavailable, corev1.ConditionFalse)
	}

	if c.Providers[provider] == nil {
		return
	}
	status.Addresses = []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: c.KubeletAddress.IP.String()}}
	status.DaemonEndpoints.KubeletEndpoint.Port = int32(c.KubeletAddress.Port)
	// The Node is ready through a cloud's outage too, which says nothing about running Pods.
	c.setCondition(status, corev1.NodeReady, corev1.ConditionTrue)
	c.setCondition(status, corev1.NodeMemoryPressure, corev1.ConditionFalse)
	c.setCondition(status, corev1.NodeDiskPressure, corev1.ConditionFalse)
	c.setCondition(status, corev1.NodePIDPressure, corev1.ConditionFalse)
}

// setCondition leaves a condition as it is if that is true and recent.
func (c *NodeController) setCondition(status *corev1.NodeStatus, kind corev1.NodeConditionType, value corev1.ConditionStatus) {
	if conditionOf(status, kind) == nil {
		status.Conditions = append(status.Conditions, corev1.NodeCondition{Type: kind})
	}
	condition := conditionOf(status, kind)
	now := metav1.NewTime(c.Clock.Now())
	if condition.Status == value && now.Sub(condition.LastHeartbeatTime.Time) < statusInterval {
		return
	}
	if condition.Status != value {
		condition.LastTransitionTime = now
	}
	condition.Status = value
	condition.Reason = "VirtualNode"
	condition.Message = "Nebula's manager is running"
	condition.LastHeartbeatTime = now
}

func conditionOf(status *corev1.NodeStatus, kind corev1.NodeConditionType) *corev1.NodeCondition {
	at := slices.IndexFunc(status.Conditions, func(condition corev1.NodeCondition) bool { return condition.Type == kind })
	if at < 0 {
		return nil
	}
	return &status.Conditions[at]
}
