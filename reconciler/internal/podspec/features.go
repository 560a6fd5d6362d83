package podspec

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/providers"
)

// Features lists what the Pod uses that a provider has to declare. No provider
// supports those that have no constant in package providers.
func Features(pod *corev1.Pod) []providers.Feature {
	spec := &pod.Spec

	var features featureList
	features.addIf(pod.Annotations[v1alpha1.PublicPortsAnnotation] != "", providers.PublicPorts)
	features.addIf(len(spec.InitContainers) > 0, "spec.initContainers")
	features.addIf(len(spec.Containers) > 1, "spec.containers[1] (a sidecar)")
	features.addIf(slices.ContainsFunc(spec.Volumes, isUserVolume), "spec.volumes")
	features.addIf(spec.HostNetwork, "spec.hostNetwork")
	features.addIf(spec.HostPID, "spec.hostPID")
	features.addIf(spec.HostIPC, "spec.hostIPC")
	features.addIf(len(spec.HostAliases) > 0, "spec.hostAliases")
	features.addIf(spec.DNSConfig != nil, "spec.dnsConfig")
	for i := range spec.Containers {
		features.addContainer(&spec.Containers[i])
	}
	return features
}

// featureList holds each feature once, in the order of first use.
type featureList []providers.Feature

func (l *featureList) addIf(used bool, feature providers.Feature) {
	if used && !slices.Contains(*l, feature) {
		*l = append(*l, feature)
	}
}

func (l *featureList) addContainer(container *corev1.Container) {
	l.addIf(len(container.Command) == 0, providers.ImageEntrypoint)
	if probe := container.ReadinessProbe; probe != nil {
		l.addIf(probe.Exec != nil, providers.ExecReadiness)
		l.addIf(probe.TCPSocket != nil, providers.TCPReadiness)
		l.addIf(probe.TCPSocket != nil && probe.TCPSocket.Host != "", "spec.containers[].readinessProbe.tcpSocket.host")
		l.addIf(probe.HTTPGet != nil, "spec.containers[].readinessProbe.httpGet")
		l.addIf(probe.GRPC != nil, "spec.containers[].readinessProbe.grpc")
	}
	l.addIf(container.LivenessProbe != nil, "spec.containers[].livenessProbe")
	l.addIf(container.StartupProbe != nil, "spec.containers[].startupProbe")
	l.addIf(container.Lifecycle != nil, "spec.containers[].lifecycle")
	l.addIf(container.RestartPolicy != nil, "spec.containers[].restartPolicy")
	l.addIf(container.Stdin, "spec.containers[].stdin")
	l.addIf(isPrivileged(container), "spec.containers[].securityContext.privileged")

	for _, variable := range container.Env {
		if variable.ValueFrom == nil || variable.ValueFrom.FieldRef == nil {
			continue
		}
		path := variable.ValueFrom.FieldRef.FieldPath
		l.addIf(strings.HasPrefix(path, "status."), providers.Feature("fieldRef "+path))
	}
}

func isPrivileged(container *corev1.Container) bool {
	return container.SecurityContext != nil && ptr.Deref(container.SecurityContext.Privileged, false)
}

// isUserVolume is true of every volume but the service account token, which Kubernetes adds to each Pod.
func isUserVolume(volume corev1.Volume) bool {
	isToken := strings.HasPrefix(volume.Name, "kube-api-access-") && volume.Projected != nil
	return !isToken
}
