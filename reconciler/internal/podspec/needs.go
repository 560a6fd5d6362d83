package podspec

import (
	"fmt"
	"iter"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/nebula-gitops/nebula/agent/protocol"
	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/providers"
)

// Needs lists what the Pod uses beyond one container with a command. Each is there once, in the order of first use.
func Needs(pod *corev1.Pod) []providers.Need {
	spec := &pod.Spec
	var n needs
	n.add(pod.Annotations[v1alpha1.PublicPortsAnnotation] != "", providers.Need{Feature: providers.PublicPorts})
	n.agent(len(spec.InitContainers) > 0, "spec.initContainers")
	n.agent(len(spec.Containers) > 1, "spec.containers[1] (a sidecar)")
	n.addVolumes(spec)
	n.addPVCs(pod)
	n.agent(len(spec.HostAliases) > 0, "spec.hostAliases")
	n.prefer(spec.Hostname != "", "spec.hostname")
	n.prefer(ptr.Deref(spec.TerminationGracePeriodSeconds, 0) > corev1.DefaultTerminationGracePeriodSeconds, providers.LongGrace)

	const ownMachine = "remove it, as the Pod has a machine to itself"
	n.never(spec.HostNetwork, "spec.hostNetwork", ownMachine)
	n.never(spec.HostPID, "spec.hostPID", ownMachine)
	n.never(spec.HostIPC, "spec.hostIPC", "remove it, and mount an emptyDir with medium: Memory at /dev/shm")
	n.never(spec.DNSConfig != nil, "spec.dnsConfig", "remove it, or name the hosts in spec.hostAliases")

	for list, container := range containersOf(spec) {
		n.addContainer(spec, list, container)
		n.addProbes(list, container)
		n.addSecurity(securityOf(spec, container))
	}
	return n
}

// needs is a list under construction.
type needs []providers.Need

func (n *needs) add(used bool, need providers.Need) {
	if used && !slices.Contains(*n, need) {
		*n = append(*n, need)
	}
}

// agent adds what the agent honours.
func (n *needs) agent(used bool, feature providers.Feature) {
	n.add(used, providers.Need{Feature: feature, Agent: true})
}

// prefer adds what the agent honours, and a Pod runs without.
func (n *needs) prefer(used bool, feature providers.Feature) {
	n.add(used, providers.Need{Feature: feature, Agent: true, Optional: true})
}

// never adds what nothing honours.
func (n *needs) never(used bool, feature providers.Feature, fix string) {
	n.add(used, providers.Need{Feature: feature, Fix: fix})
}

func field(format string, args ...any) providers.Feature {
	return providers.Feature(fmt.Sprintf(format, args...))
}

// containersOf yields the init containers and then the others, each with the name of its list.
func containersOf(spec *corev1.PodSpec) iter.Seq2[string, *corev1.Container] {
	return func(yield func(string, *corev1.Container) bool) {
		for i := range spec.InitContainers {
			if !yield(initList, &spec.InitContainers[i]) {
				return
			}
		}
		for i := range spec.Containers {
			if !yield(mainList, &spec.Containers[i]) {
				return
			}
		}
	}
}

const (
	initList = "spec.initContainers"
	mainList = "spec.containers"
)

// HasContainer reports whether one of the Pod's containers, init or not, has the name.
func HasContainer(pod *corev1.Pod, name string) bool {
	for _, container := range containersOf(&pod.Spec) {
		if container.Name == name {
			return true
		}
	}
	return false
}

// IsSidecar reports whether an init container runs for as long as the Pod does.
func IsSidecar(container *corev1.Container) bool {
	return ptr.Deref(container.RestartPolicy, "") == corev1.ContainerRestartPolicyAlways
}

func roleOf(list string, container *corev1.Container) protocol.Role {
	switch {
	case list == mainList:
		return protocol.Main
	case IsSidecar(container):
		return protocol.Sidecar
	default:
		return protocol.Init
	}
}

func (n *needs) addContainer(spec *corev1.PodSpec, list string, container *corev1.Container) {
	named := list + "[" + container.Name + "]"
	n.agent(len(container.Command) == 0, providers.ImageEntrypoint)
	n.agent(container.Lifecycle != nil, field("%s[].lifecycle", list))
	n.agent(container.Stdin, field("%s[].stdin", list))
	n.prefer(container.TTY, field("%s[].tty", list))
	n.prefer(len(container.Ports) > 0, field("%s[].ports", list))
	n.prefer(container.TerminationMessagePolicy == corev1.TerminationMessageFallbackToLogsOnError, field("%s[].terminationMessagePolicy", list))
	ownPath := container.TerminationMessagePath != "" && container.TerminationMessagePath != corev1.TerminationMessagePathDefault
	n.prefer(ownPath, field("%s[].terminationMessagePath", list))

	first := spec.Containers[0]
	n.never(container.Image != first.Image, field("%s.image (a second image)", named),
		"all of a Pod's containers share one image, so build it into that of container "+first.Name)
	ownPolicy := container.RestartPolicy != nil && roleOf(list, container) != protocol.Sidecar || len(container.RestartPolicyRules) > 0
	n.never(ownPolicy, field("%s.restartPolicy", named), "remove it and its rules, and set the Pod's restartPolicy")
	privileged := container.SecurityContext != nil && ptr.Deref(container.SecurityContext.Privileged, false)
	n.never(privileged, field("%s.securityContext.privileged", named), "remove it, as no cloud gives a container the host")
	agentsPort := slices.ContainsFunc(container.Ports, func(port corev1.ContainerPort) bool { return port.ContainerPort == protocol.Port })
	n.never(agentsPort, field("%s.ports (%d)", named, protocol.Port), "use another port, as the agent listens on this one")

	for _, variable := range container.Env {
		from := ptr.Deref(variable.ValueFrom, corev1.EnvVarSource{})
		n.never(from.FileKeyRef != nil, field("%s.env[%s].valueFrom.fileKeyRef", named, variable.Name), "have the command read the file")
		if from.FieldRef != nil {
			n.never(strings.HasPrefix(from.FieldRef.FieldPath, "status."), field("fieldRef %s", from.FieldRef.FieldPath),
				"the Pod's machine holds no address of the cluster's, so give "+variable.Name+" a value such as 0.0.0.0")
		}
	}
}

func (n *needs) addProbes(list string, container *corev1.Container) {
	if probe := container.ReadinessProbe; probe != nil {
		n.agent(probe.Exec != nil, providers.ExecReadiness)
		n.agent(probe.TCPSocket != nil, providers.TCPReadiness)
		n.prefer(probe.Exec != nil || probe.TCPSocket != nil, providers.LastingReadiness)
		n.agent(probe.TCPSocket != nil && probe.TCPSocket.Host != "", field("%s[].readinessProbe.tcpSocket.host", list))
		n.agent(probe.HTTPGet != nil, field("%s[].readinessProbe.httpGet", list))
		n.agent(probe.GRPC != nil, field("%s[].readinessProbe.grpc", list))
	}
	n.agent(container.LivenessProbe != nil, field("%s[].livenessProbe", list))
	n.agent(container.StartupProbe != nil, field("%s[].startupProbe", list))
}

// addSecurity rules out a provider that would run the container as another user. The rest only hardens it.
func (n *needs) addSecurity(security protocol.Security) {
	n.agent(security.User != nil && *security.User == 0, providers.RootUser)
	n.agent(security.User != nil && *security.User != 0, "securityContext.runAsUser")
	n.agent(security.Group != nil && (*security.Group != 0 || security.User == nil), "securityContext.runAsGroup")
	n.agent(security.NonRoot, "securityContext.runAsNonRoot")
	n.prefer(len(security.Groups) > 0 || security.OnlyGroups, "securityContext.fsGroup and supplementalGroups")
	n.prefer(security.NoEscalation, "securityContext.allowPrivilegeEscalation")
	n.prefer(len(security.Drop) > 0, "securityContext.capabilities.drop")
}

// NeedsEntrypoint reports whether one of the Pod's containers leaves its command to the image.
func NeedsEntrypoint(pod *corev1.Pod) bool {
	for _, container := range containersOf(&pod.Spec) {
		if len(container.Command) == 0 {
			return true
		}
	}
	return false
}
