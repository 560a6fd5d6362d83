package vnode

import (
	"encoding/json"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/providers"
)

// newNode returns a provider's virtual Node as it should be.
func (c *NodeController) newNode(provider string) *corev1.Node {
	name := v1alpha1.NodeName(provider)
	// A list of strings always has a JSON form.
	features, _ := json.Marshal(providers.FeaturesOf(c.Providers[provider]))
	return &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{
			Name:        name,
			Finalizers:  []string{v1alpha1.NodeFinalizer},
			Annotations: map[string]string{v1alpha1.FeaturesAnnotation: string(features)},
			Labels: map[string]string{
				v1alpha1.ProviderLabel:           provider,
				"type":                           "virtual-kubelet",
				corev1.LabelHostname:             name,
				corev1.LabelOSStable:             "linux",
				corev1.LabelNodeExcludeBalancers: "true",
			},
		},
		Spec: corev1.NodeSpec{Taints: []corev1.Taint{taintOf(provider)}},
		Status: corev1.NodeStatus{
			Capacity:        capacity(),
			Allocatable:     capacity(),
			Addresses:       []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: c.KubeletAddress.IP.String()}},
			DaemonEndpoints: corev1.NodeDaemonEndpoints{KubeletEndpoint: corev1.DaemonEndpoint{Port: int32(c.KubeletAddress.Port)}},
			NodeInfo:        corev1.NodeSystemInfo{OperatingSystem: "linux"},
			Conditions: []corev1.NodeCondition{
				c.newCondition(corev1.NodeReady, corev1.ConditionTrue),
				c.newCondition(corev1.NodeMemoryPressure, corev1.ConditionFalse),
				c.newCondition(corev1.NodeDiskPressure, corev1.ConditionFalse),
				c.newCondition(corev1.NodePIDPressure, corev1.ConditionFalse),
			},
		},
	}
}

func taintOf(provider string) corev1.Taint {
	return corev1.Taint{Key: v1alpha1.ProviderLabel, Value: provider, Effect: corev1.TaintEffectNoSchedule}
}

// capacity is beyond any real fleet, and small enough for the scheduler to multiply by 100.
func capacity() corev1.ResourceList {
	return corev1.ResourceList{
		corev1.ResourcePods:             resource.MustParse("1M"),
		corev1.ResourceCPU:              resource.MustParse("1G"),
		corev1.ResourceMemory:           resource.MustParse("64Pi"),
		corev1.ResourceEphemeralStorage: resource.MustParse("64Pi"),
		v1alpha1.GPUResource:            resource.MustParse("1G"),
	}
}

func (c *NodeController) newCondition(kind corev1.NodeConditionType, status corev1.ConditionStatus) corev1.NodeCondition {
	now := metav1.NewTime(c.Clock.Now())
	return corev1.NodeCondition{
		Type:               kind,
		Status:             status,
		Reason:             "VirtualNode",
		Message:            "Nebula's manager is running",
		LastHeartbeatTime:  now,
		LastTransitionTime: now,
	}
}
