package doctor

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	resourcehelper "k8s.io/component-helpers/resource"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
)

const (
	// cpusPerReplica is the stock setting of the cluster's DNS autoscaler.
	cpusPerReplica = 256
	// A Node may offer up to harmlessCPUs, or spareFactor times what is asked of it. The manager stays below both.
	harmlessCPUs = 4 * cpusPerReplica
	spareFactor  = 4
)

// checkNodes checks what each virtual Node does to the cluster around it, and that the API server reaches it.
func (d *Doctor) checkNodes(ctx context.Context) {
	for _, node := range d.nodes {
		var pods corev1.PodList
		if err := d.Cluster.List(ctx, &pods, client.MatchingFields{"spec.nodeName": node.Name}); err != nil {
			d.record("the Pods on "+node.Name, err, fixRights)
			continue
		}
		d.record("the capacity of "+node.Name, capacityFault(&node, pods.Items, d.claims),
			"a running manager shrinks it within 10 minutes; if it stays, upgrade the manager or lower its NEBULA_IDLE_CAPACITY")
		d.record("the Pods on "+node.Name, strayFault(pods.Items),
			"give each a node affinity for "+v1alpha1.ProviderLabel+" DoesNotExist, or narrow its tolerations, and then delete it")
		d.checkKubelet(ctx, &node, pods.Items)
	}
}

// capacityFault expects the Node to offer not many more CPUs than its Pods and its launches ask for.
func capacityFault(node *corev1.Node, pods []corev1.Pod, claims []v1alpha1.NodeClaim) error {
	var asked resource.Quantity
	for _, pod := range pods {
		if !ended(&pod) {
			asked.Add(resourcehelper.PodRequests(&pod, resourcehelper.PodResourcesOptions{})[corev1.ResourceCPU])
		}
	}
	for _, claim := range claims {
		launching := claim.Status.Phase == "" || claim.Status.Phase == v1alpha1.Provisioning
		if launching && v1alpha1.NodeName(claim.Spec.Provider) == node.Name {
			asked.Add(*resource.NewMilliQuantity(claim.Spec.CPUMillis, resource.DecimalSI))
		}
	}

	offered := node.Status.Allocatable.Cpu().Value()
	if offered <= harmlessCPUs || asked.CmpInt64(offered/spareFactor) >= 0 {
		return nil
	}
	return fmt.Errorf("it offers %d CPUs where %s are asked for, so a DNS autoscaler may run %d more replicas",
		offered, &asked, offered/cpusPerReplica)
}

// strayFault lists the Pods that landed on a virtual Node without opting in. A DaemonSet's Pod does no harm there.
func strayFault(pods []corev1.Pod) error {
	var names []string
	for _, pod := range pods {
		owner := metav1.GetControllerOf(&pod)
		isDaemon := owner != nil && owner.Kind == "DaemonSet"
		if pod.Status.Reason == v1alpha1.PodNotRun && !isDaemon && !ended(&pod) {
			names = append(names, pod.Namespace+"/"+pod.Name)
		}
	}
	return faultIfAny("these did not opt in, and will never run there", names)
}

func ended(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
}
