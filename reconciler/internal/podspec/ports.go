package podspec

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
)

// publicPorts returns the ports that the Pod asks to have opened, in rising order.
func publicPorts(pod *corev1.Pod) ([]int32, error) {
	annotation := pod.Annotations[v1alpha1.PublicPortsAnnotation]

	var ports []int32
	for name := range strings.FieldsSeq(strings.ReplaceAll(annotation, ",", " ")) {
		var port int32
		for _, container := range containersOf(&pod.Spec) {
			port = cmp.Or(port, findTCPPort(container, name))
		}
		if port == 0 {
			return nil, fmt.Errorf("the annotation %s names %q: declare it as a TCP port in the container's ports",
				v1alpha1.PublicPortsAnnotation, name)
		}
		ports = append(ports, port)
	}
	slices.Sort(ports)
	return slices.Compact(ports), nil
}

// findTCPPort returns the container's TCP port with that name or number, or 0 if it declares none.
func findTCPPort(container *corev1.Container, nameOrNumber string) int32 {
	for _, port := range container.Ports {
		if !IsTCP(port.Protocol) {
			continue
		}
		if port.Name == nameOrNumber || strconv.Itoa(int(port.ContainerPort)) == nameOrNumber {
			return port.ContainerPort
		}
	}
	return 0
}

// declaredPorts returns those that the Pod's containers and sidecars declare, which are the ones that a Service can name.
func declaredPorts(pod *corev1.Pod) []corev1.ContainerPort {
	var ports []corev1.ContainerPort
	for _, container := range pod.Spec.Containers {
		ports = append(ports, container.Ports...)
	}
	for _, container := range pod.Spec.InitContainers {
		if IsSidecar(&container) {
			ports = append(ports, container.Ports...)
		}
	}
	return ports
}

// TCPPorts returns the numbers of the Pod's TCP ports, in rising order.
func TCPPorts(pod *corev1.Pod) []int32 {
	var numbers []int32
	for _, port := range declaredPorts(pod) {
		if IsTCP(port.Protocol) {
			numbers = append(numbers, port.ContainerPort)
		}
	}
	slices.Sort(numbers)
	return slices.Compact(numbers)
}

// NamedTCPPort returns the number of the first TCP port with that name, or 0.
func NamedTCPPort(pod *corev1.Pod, name string) int32 {
	for _, port := range declaredPorts(pod) {
		if port.Name == name && IsTCP(port.Protocol) {
			return port.ContainerPort
		}
	}
	return 0
}

// IsTCP allows for a protocol that is left to its default.
func IsTCP(protocol corev1.Protocol) bool { return protocol == "" || protocol == corev1.ProtocolTCP }
