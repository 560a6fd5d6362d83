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
		if port.Protocol != "" && port.Protocol != corev1.ProtocolTCP {
			continue
		}
		if port.Name == nameOrNumber || strconv.Itoa(int(port.ContainerPort)) == nameOrNumber {
			return port.ContainerPort
		}
	}
	return 0
}
