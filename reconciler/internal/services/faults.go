package services

import (
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/reconciler/internal/lifecycle"
	"github.com/nebula-gitops/nebula/reconciler/internal/podspec"
)

// faultsOf says why a Service, or one of its ports, cannot reach a Pod that it selects. The claim is that of the Pod's run, or nil.
func faultsOf(service *corev1.Service, pod *corev1.Pod, claim *v1alpha1.NodeClaim) []string {
	var faults []string
	for _, port := range service.Spec.Ports {
		faults = append(faults, portFault(port, pod))
	}
	faults = append(faults, addressFault(service, pod, claim), trafficFault(&service.Spec))
	return slices.DeleteFunc(faults, func(fault string) bool { return fault == "" })
}

func portFault(port corev1.ServicePort, pod *corev1.Pod) string {
	target := port.TargetPort
	switch {
	case !podspec.IsTCP(port.Protocol):
		return fmt.Sprintf("port %d is %s, and a relay carries only TCP", port.Port, port.Protocol)
	case target.Type == intstr.String && podspec.NamedTCPPort(pod, target.StrVal) != 0:
		return ""
	case target.Type == intstr.Int && slices.Contains(podspec.TCPPorts(pod), target.IntVal):
		return ""
	default:
		return fmt.Sprintf("no container declares the targetPort %s; add it to a container's ports, as a relay carries only those", target.String())
	}
}

func addressFault(service *corev1.Service, pod *corev1.Pod, claim *v1alpha1.NodeClaim) string {
	declaresPorts := len(podspec.TCPPorts(pod)) > 0
	switch {
	case !declaresPorts && len(service.Spec.Ports) == 0:
		return "no container declares a TCP port, so the Pod gets no address"
	case !declaresPorts || claim == nil || claim.Spec.HasRelay():
		return ""
	case claim.Spec.Agent == nil:
		return fmt.Sprintf("the Pod runs at %s with no agent, and so has no address; create it again, in a pool that gives it the agent", claim.Spec.Provider)
	default:
		return "the Pod was placed by a manager with no --image, and so has no relay and no address"
	}
}

func trafficFault(spec *corev1.ServiceSpec) string {
	switch {
	case ptr.Deref(spec.InternalTrafficPolicy, "") == corev1.ServiceInternalTrafficPolicyLocal:
		return "internalTrafficPolicy is Local, and no client is on a virtual Node; use Cluster"
	case spec.ExternalTrafficPolicy == corev1.ServiceExternalTrafficPolicyLocal:
		return "externalTrafficPolicy is Local, and no traffic from outside arrives at a virtual Node; use Cluster"
	default:
		return ""
	}
}

// relayFault is empty unless only its relay keeps the Pod from being ready. It also returns since when that is so.
func relayFault(pod *corev1.Pod) (fault string, since time.Time) {
	ready := lifecycle.Condition(pod, corev1.PodReady)
	if ready == nil || ready.Reason != v1alpha1.RelayNotReadyReason {
		return "", time.Time{}
	}
	// Until its containers were ready, the Pod was unready in any case.
	containers := lifecycle.Condition(pod, corev1.ContainersReady)
	if containers != nil && containers.LastTransitionTime.After(ready.LastTransitionTime.Time) {
		return ready.Message, containers.LastTransitionTime.Time
	}
	return ready.Message, ready.LastTransitionTime.Time
}
