package podspec

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/nebula-gitops/nebula/agent/protocol"
)

// SeveralNodes is what to tell a workload whose Pods expect to talk to each other.
const SeveralNodes = "Pods cannot reach each other, as those of a job over several nodes must; ask for all its GPUs in one Pod"

// Caveats names each way in which the Pod would run, but not as on a kubelet, even under the agent.
func Caveats(pod *corev1.Pod) []string {
	spec := &pod.Spec
	var caveats []string
	if ignored := ignoredFields(pod); len(ignored) > 0 {
		caveats = append(caveats, "no cloud can apply "+strings.Join(ignored, ", ")+"; the Pod runs without")
	}
	if len(spec.InitContainers)+len(spec.Containers) > 1 {
		caveats = append(caveats, "the Pod's containers share one filesystem, their processes and their memory limit, "+
			"so each sees the others' files and volumes")
	}
	if spec.Subdomain != "" {
		caveats = append(caveats, "spec.subdomain names the Pod only for clients on real nodes: "+SeveralNodes)
	}
	ownAccount := spec.ServiceAccountName != "" && spec.ServiceAccountName != "default"
	if ptr.Deref(spec.AutomountServiceAccountToken, ownAccount) {
		caveats = append(caveats, "the Pod gets no token of its service account, and so no identity in the cluster or at a cloud: use a Secret")
	}
	return slices.Concat(caveats, volumeCaveats(spec))
}

func volumeCaveats(spec *corev1.PodSpec) fields {
	var caveats fields
	firstPath := map[string]string{}
	for _, container := range containersOf(spec) {
		for _, mount := range userMounts(spec, container) {
			if isPersistent(volumeNamed(spec, mount.Name)) {
				continue
			}
			isLink := isEmptyDir(volumeNamed(spec, mount.Name))
			if mount.SubPath == "" && mount.SubPathExpr == "" {
				firstPath[mount.Name] = cmp.Or(firstPath[mount.Name], mountPath(mount))
				isLink = firstPath[mount.Name] != mountPath(mount)
			}
			caveats.addIf(isLink, "spec.volumes["+mount.Name+"] has a subPath or several paths, so a mountPath may be a symbolic link")
		}
	}
	for _, volume := range spec.Volumes {
		dir := volume.EmptyDir
		if dir == nil || dir == sharedMemoryOf(spec) {
			continue
		}
		if dir.Medium != corev1.StorageMediumDefault {
			caveats = append(caveats, fmt.Sprintf("spec.volumes[%s].emptyDir.medium: only /dev/shm is in memory, so this volume is on disk", volume.Name))
		}
		if dir.SizeLimit != nil {
			caveats = append(caveats, fmt.Sprintf("spec.volumes[%s].emptyDir.sizeLimit is not enforced: it only adds to the machine's disk", volume.Name))
		}
	}
	return caveats
}

// fields has each name once, in the order of first use.
type fields []string

func (f *fields) addIf(used bool, name string) {
	if used && !slices.Contains(*f, name) {
		*f = append(*f, name)
	}
}

func ignoredFields(pod *corev1.Pod) fields {
	spec := &pod.Spec
	var ignored fields
	ofPod := ptr.Deref(spec.SecurityContext, corev1.PodSecurityContext{})
	ignored.addIf(len(ofPod.Sysctls) > 0, "securityContext.sysctls")
	ignored.addIf(!ptr.Deref(spec.HostUsers, true), "spec.hostUsers")
	ignored.addIf(ptr.Deref(spec.SetHostnameAsFQDN, false), "spec.setHostnameAsFQDN")
	// The class nvidia only brings the GPUs, which the cloud does too.
	ignored.addIf(ptr.Deref(spec.RuntimeClassName, "nvidia") != "nvidia", "spec.runtimeClassName")

	for _, container := range containersOf(spec) {
		own := ptr.Deref(container.SecurityContext, corev1.SecurityContext{})
		ignored.addIf(cmp.Or(own.SeccompProfile, ofPod.SeccompProfile) != nil, "securityContext.seccompProfile")
		ignored.addIf(cmp.Or(own.AppArmorProfile, ofPod.AppArmorProfile) != nil, "securityContext.appArmorProfile")
		ignored.addIf(cmp.Or(own.SELinuxOptions, ofPod.SELinuxOptions) != nil, "securityContext.seLinuxOptions")
		ignored.addIf(ptr.Deref(own.ReadOnlyRootFilesystem, false), "securityContext.readOnlyRootFilesystem")
		ignored.addIf(ptr.Deref(own.ProcMount, corev1.DefaultProcMount) != corev1.DefaultProcMount, "securityContext.procMount")
		for _, name := range securityOf(spec, container).Add {
			ignored.addIf(!slices.Contains(protocol.DefaultCapabilities(), name), "securityContext.capabilities.add: "+name)
		}
		for _, mount := range userMounts(spec, container) {
			ignored.addIf(mount.ReadOnly && !isReadOnlyPVC(pod, mountPath(mount)), "volumeMounts["+mountPath(mount)+"].readOnly")
		}
	}
	return ignored
}
