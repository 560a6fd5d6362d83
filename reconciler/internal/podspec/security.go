package podspec

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/nebula-gitops/nebula/agent/protocol"
	"github.com/nebula-gitops/nebula/api/v1alpha1"
)

// securityOf merges a container's securityContext with its Pod's.
func securityOf(spec *corev1.PodSpec, container *corev1.Container) protocol.Security {
	ofPod := ptr.Deref(spec.SecurityContext, corev1.PodSecurityContext{})
	own := ptr.Deref(container.SecurityContext, corev1.SecurityContext{})
	security := protocol.Security{
		User:         idOf(cmp.Or(own.RunAsUser, ofPod.RunAsUser)),
		Group:        idOf(cmp.Or(own.RunAsGroup, ofPod.RunAsGroup)),
		NonRoot:      ptr.Deref(cmp.Or(own.RunAsNonRoot, ofPod.RunAsNonRoot), false),
		OnlyGroups:   ptr.Deref(ofPod.SupplementalGroupsPolicy, "") == corev1.SupplementalGroupsPolicyStrict,
		NoEscalation: !ptr.Deref(own.AllowPrivilegeEscalation, true),
	}
	for _, group := range ofPod.SupplementalGroups {
		security.Groups = append(security.Groups, uint32(group))
	}
	if ofPod.FSGroup != nil {
		security.Groups = append(security.Groups, uint32(*ofPod.FSGroup))
	}
	if own.Capabilities != nil {
		security.Drop = capabilityNames(own.Capabilities.Drop)
		security.Add = capabilityNames(own.Capabilities.Add)
	}
	return security
}

func idOf(id *int64) *uint32 {
	if id == nil {
		return nil
	}
	return new(uint32(*id))
}

func capabilityNames(capabilities []corev1.Capability) []string {
	var names []string
	for _, capability := range capabilities {
		names = append(names, strings.TrimPrefix(strings.ToUpper(string(capability)), "CAP_"))
	}
	return names
}

// CheckNonRoot makes a kubelet's check of runAsNonRoot, before a machine is bought. The image is nil if it is not known.
func CheckNonRoot(pod *corev1.Pod, image *v1alpha1.ImageConfig) error {
	for _, container := range containersOf(&pod.Spec) {
		security := securityOf(&pod.Spec, container)
		if !security.NonRoot || security.User == nil && image == nil {
			continue
		}
		user := strconv.Itoa(int(ptr.Deref(security.User, 0)))
		if security.User == nil {
			user, _, _ = strings.Cut(cmp.Or(image.User, "0"), ":")
		}
		id, err := strconv.Atoi(user)
		if err != nil {
			return fmt.Errorf("container %s has runAsNonRoot, and its image names its user (%s) by no number: set runAsUser", container.Name, user)
		}
		if id == 0 {
			return fmt.Errorf("container %s has runAsNonRoot, and would run as root: set runAsUser to another user", container.Name)
		}
	}
	return nil
}
