package relay

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/validation"

	agentrelay "github.com/nebula-gitops/nebula/agent/relay"
	"github.com/nebula-gitops/nebula/api/v1alpha1"
)

const (
	nameLabel = "app.kubernetes.io/name"
	// dir is where a relay has its key and its target.
	dir = "/etc/relay"
	// user is the one of Nebula's image.
	user = 65532
	// graceSeconds is how long an evicted relay may serve on. It allows for open streams, and for a manager that the same drain has evicted.
	graceSeconds = 600
	// lostNodeSeconds is how long a relay stays on a node that is not ready. Kubernetes' default would leave the Pod unreachable for 5 minutes.
	lostNodeSeconds = 10
)

// secretName is also how the names of the claim's relays begin. Those must fit in a label.
func secretName(claim *v1alpha1.NodeClaim) string {
	return fmt.Sprintf("relay-%s-%.8s", shortened(claim.Spec.PodRef.Name, 40), claim.UID)
}

func relayName(claim *v1alpha1.NodeClaim, number int) string {
	return fmt.Sprintf("%s-%d", secretName(claim), number)
}

func shortened(name string, length int) string {
	return strings.TrimRight(name[:min(len(name), length)], "-._")
}

// workloadLabel is empty for a name that no label can hold.
func workloadLabel(claim *v1alpha1.NodeClaim) string {
	_, name, _ := strings.Cut(claim.Spec.Workload, "/")
	name = shortened(name, validation.DNS1123LabelMaxLength)
	if len(validation.IsValidLabelValue(name)) > 0 {
		return ""
	}
	return name
}

// newMeta is for an object that goes with the claim. It has none of the Pod's labels, by which Services and ReplicaSets would select it too.
func newMeta(name string, claim *v1alpha1.NodeClaim) metav1.ObjectMeta {
	pod := claim.Spec.PodRef
	return metav1.ObjectMeta{
		Namespace: v1alpha1.Namespace,
		Name:      name,
		Labels: map[string]string{
			nameLabel:                    v1alpha1.RelayName,
			v1alpha1.RelayNamespaceLabel: pod.Namespace,
			v1alpha1.RelayWorkloadLabel:  workloadLabel(claim),
			v1alpha1.RelayClaimLabel:     string(claim.UID),
		},
		Annotations: map[string]string{v1alpha1.RelayPodAnnotation: pod.Namespace + "/" + pod.Name + "/" + string(pod.UID)},
		// kubectl drain evicts only a Pod that has a controller.
		OwnerReferences: []metav1.OwnerReference{{
			APIVersion: v1alpha1.GroupVersion().String(),
			Kind:       "NodeClaim",
			Name:       claim.Name,
			UID:        claim.UID,
			Controller: new(true),
		}},
	}
}

// newRelay returns a relay that has no target yet, and so listens on nothing.
func (t Template) newRelay(name string, claim *v1alpha1.NodeClaim) *corev1.Pod {
	relay := &corev1.Pod{ObjectMeta: newMeta(name, claim)}
	relay.Labels[v1alpha1.RelayLabel] = name
	relay.Spec = corev1.PodSpec{
		Containers: []corev1.Container{t.container(claim)},
		Volumes:    []corev1.Volume{filesOf(claim)},

		ServiceAccountName:            v1alpha1.RelayName,
		AutomountServiceAccountToken:  new(false),
		EnableServiceLinks:            new(false),
		ImagePullSecrets:              slices.Clone(t.PullSecrets),
		TerminationGracePeriodSeconds: new(int64(graceSeconds)),
		SecurityContext: &corev1.PodSecurityContext{
			RunAsNonRoot:   new(true),
			RunAsUser:      new(int64(user)),
			SeccompProfile: &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
			// The Pod may serve on a port below 1024.
			Sysctls: []corev1.Sysctl{{Name: v1alpha1.RelaySysctl, Value: "0"}},
		},

		Affinity:                  onRealNodes(),
		Tolerations:               t.tolerations(),
		TopologySpreadConstraints: []corev1.TopologySpreadConstraint{spreadOf(relay)},
	}
	return relay
}

func (t Template) container(claim *v1alpha1.NodeClaim) corev1.Container {
	var ports []corev1.ContainerPort
	for _, port := range claim.Spec.RelayPorts() {
		ports = append(ports, corev1.ContainerPort{ContainerPort: port})
	}
	return corev1.Container{
		Name:            "relay",
		Image:           t.Image,
		ImagePullPolicy: t.PullPolicy,
		Command:         []string{"nebula-agent", "relay", "--dir=" + dir},
		Ports:           ports,
		VolumeMounts:    []corev1.VolumeMount{{Name: "files", MountPath: dir, ReadOnly: true}},
		ReadinessProbe: &corev1.Probe{
			ProbeHandler:     corev1.ProbeHandler{TCPSocket: &corev1.TCPSocketAction{Port: intstr.FromInt32(agentrelay.ReadyPort)}},
			PeriodSeconds:    2,
			FailureThreshold: 2,
		},
		Resources: corev1.ResourceRequirements{
			Requests: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("10m"), corev1.ResourceMemory: resource.MustParse("32Mi")},
			// This holds the most connections that a relay takes, with every one of them stalled, and the kernel's buffers for those.
			Limits: corev1.ResourceList{corev1.ResourceMemory: resource.MustParse("768Mi")},
		},
		SecurityContext: &corev1.SecurityContext{
			AllowPrivilegeEscalation: new(false),
			ReadOnlyRootFilesystem:   new(true),
			Capabilities:             &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
		},
	}
}

// filesOf has the target as an annotation. A kubelet passes a change of that on at once, and a Secret's only within a minute.
func filesOf(claim *v1alpha1.NodeClaim) corev1.Volume {
	key := &corev1.SecretProjection{LocalObjectReference: corev1.LocalObjectReference{Name: secretName(claim)}}
	target := corev1.DownwardAPIVolumeFile{
		Path:     agentrelay.TargetFile,
		FieldRef: &corev1.ObjectFieldSelector{FieldPath: "metadata.annotations['" + v1alpha1.RelayTargetAnnotation + "']"},
	}
	sources := []corev1.VolumeProjection{{Secret: key}, {DownwardAPI: &corev1.DownwardAPIProjection{Items: []corev1.DownwardAPIVolumeFile{target}}}}
	return corev1.Volume{Name: "files", VolumeSource: corev1.VolumeSource{Projected: &corev1.ProjectedVolumeSource{Sources: sources}}}
}

// onRealNodes holds even if the manager tolerates every taint.
func onRealNodes() *corev1.Affinity {
	term := corev1.NodeSelectorTerm{MatchExpressions: []corev1.NodeSelectorRequirement{
		{Key: v1alpha1.ProviderLabel, Operator: corev1.NodeSelectorOpDoesNotExist},
		{Key: corev1.LabelOSStable, Operator: corev1.NodeSelectorOpNotIn, Values: []string{"windows"}},
	}}
	required := &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{term}}
	return &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: required}}
}

// tolerations has the relay's own first, as the first that matches a taint counts.
func (t Template) tolerations() []corev1.Toleration {
	var own []corev1.Toleration
	for _, taint := range []string{corev1.TaintNodeNotReady, corev1.TaintNodeUnreachable} {
		own = append(own, corev1.Toleration{
			Key:               taint,
			Operator:          corev1.TolerationOpExists,
			Effect:            corev1.TaintEffectNoExecute,
			TolerationSeconds: new(int64(lostNodeSeconds)),
		})
	}
	for _, toleration := range t.Tolerations {
		own = append(own, *toleration.DeepCopy())
	}
	return own
}

// spreadOf keeps the loss of one node from cutting off all of a workload's replicas.
func spreadOf(relay *corev1.Pod) corev1.TopologySpreadConstraint {
	sameWorkload := map[string]string{
		v1alpha1.RelayNamespaceLabel: relay.Labels[v1alpha1.RelayNamespaceLabel],
		v1alpha1.RelayWorkloadLabel:  relay.Labels[v1alpha1.RelayWorkloadLabel],
	}
	return corev1.TopologySpreadConstraint{
		MaxSkew:           1,
		TopologyKey:       corev1.LabelHostname,
		WhenUnsatisfiable: corev1.ScheduleAnyway,
		LabelSelector:     &metav1.LabelSelector{MatchLabels: sameWorkload},
	}
}
