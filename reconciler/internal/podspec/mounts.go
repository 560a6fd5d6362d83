package podspec

import (
	"cmp"
	"encoding/json"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/nebula-gitops/nebula/agent/protocol"
	"github.com/nebula-gitops/nebula/catalog"
)

// volumeFixes says what to do about each kind of volume that needs more than a folder.
var volumeFixes = map[string]string{
	"hostPath": "remove it, as the cloud brings the GPU's drivers, or use an emptyDir",
	"image":    "build those files into the Pod's own image",
}

func (n *needs) addVolumes(spec *corev1.PodSpec) {
	for _, volume := range userVolumes(spec) {
		named := "spec.volumes[" + volume.Name + "]"
		switch kind := kindOf(volume.VolumeSource); kind {
		case "emptyDir", "configMap", "secret", "downwardAPI", "persistentVolumeClaim", "ephemeral":
			n.agent(true, field("%s", named))
		case "projected":
			n.addProjected(named, volume.Projected)
		default:
			fix := cmp.Or(volumeFixes[kind], "use a PersistentVolumeClaim of the class nebula, or download the data into an emptyDir")
			n.never(true, field("%s.%s", named, kind), fix)
		}
	}
	n.addMounts(spec)
}

func (n *needs) addProjected(named string, projected *corev1.ProjectedVolumeSource) {
	n.agent(true, field("%s", named))
	for _, source := range projected.Sources {
		if source.Secret == nil && source.ConfigMap == nil && source.DownwardAPI == nil {
			n.never(true, field("%s.projected.%s", named, kindOf(source)), "the machine gets no identity in the cluster, so use a Secret")
		}
	}
}

// kindOf returns the name of the one field that is set in a union. A volume with none is an emptyDir.
func kindOf(union any) string {
	var fields map[string]json.RawMessage
	// Kubernetes' types always have a JSON form.
	text, _ := json.Marshal(union)
	_ = json.Unmarshal(text, &fields)
	for name := range fields {
		return name
	}
	return "emptyDir"
}

// addMounts rules out what cannot be done with folders and links in one filesystem.
func (n *needs) addMounts(spec *corev1.PodSpec) {
	taken := map[string]corev1.VolumeMount{}
	for list, container := range containersOf(spec) {
		for _, mount := range userMounts(spec, container) {
			at := mountPath(mount)
			named := field("%s[%s].volumeMounts[%s]", list, container.Name, at)
			other, isTaken := taken[at]
			differs := other.Name != mount.Name || other.SubPath != mount.SubPath || other.SubPathExpr != mount.SubPathExpr
			n.never(isTaken && differs, named, "the containers share one filesystem, and another has "+other.Name+" there, so choose another path")
			taken[at] = mount

			wholeEmptyDir := isEmptyDir(volumeNamed(spec, mount.Name)) && mount.SubPath == "" && mount.SubPathExpr == ""
			n.never(at == protocol.SharedMemory && !wholeEmptyDir, named, "mount a whole emptyDir with medium: Memory there")
			n.never(isReserved(at), named, "the machine needs that path, so choose another")
			propagates := ptr.Deref(mount.MountPropagation, corev1.MountPropagationNone) != corev1.MountPropagationNone
			n.never(propagates, named+".mountPropagation", "remove it, as nothing can be mounted in the machine")
		}
	}
}

// isReserved reports whether a path has mounts of the container runtime's, or the agent's files.
func isReserved(at string) bool {
	if slices.Contains([]string{"/", "/dev", "/etc", "/etc/hosts", "/etc/hostname", "/etc/resolv.conf"}, at) {
		return true
	}
	return slices.ContainsFunc([]string{"/proc", "/sys", protocol.Dir}, func(dir string) bool { return strings.HasPrefix(at+"/", dir+"/") })
}

func mountPath(mount corev1.VolumeMount) string { return path.Join("/", mount.MountPath) }

func cleanSubPath(subPath string) string { return strings.TrimPrefix(path.Join("/", subPath), "/") }

func isEmptyDir(volume corev1.Volume) bool {
	return volume.EmptyDir != nil || volume.VolumeSource == corev1.VolumeSource{}
}

// isToken is true of the service account's token, which Kubernetes adds to each Pod. The machine does not get it.
func isToken(volume corev1.Volume) bool {
	return strings.HasPrefix(volume.Name, "kube-api-access-") && volume.Projected != nil
}

func userVolumes(spec *corev1.PodSpec) []corev1.Volume {
	return slices.DeleteFunc(slices.Clone(spec.Volumes), isToken)
}

func userMounts(spec *corev1.PodSpec, container *corev1.Container) []corev1.VolumeMount {
	return slices.DeleteFunc(slices.Clone(container.VolumeMounts), func(mount corev1.VolumeMount) bool {
		return isToken(volumeNamed(spec, mount.Name))
	})
}

// volumeNamed is zero for a name that the Pod lacks, which the API server refuses.
func volumeNamed(spec *corev1.PodSpec, name string) corev1.Volume {
	at := slices.IndexFunc(spec.Volumes, func(volume corev1.Volume) bool { return volume.Name == name })
	if at < 0 {
		return corev1.Volume{}
	}
	return spec.Volumes[at]
}

// sharedMemoryOf returns the emptyDir that the Pod has at /dev/shm, or nil.
func sharedMemoryOf(spec *corev1.PodSpec) *corev1.EmptyDirVolumeSource {
	for _, container := range containersOf(spec) {
		for _, mount := range container.VolumeMounts {
			if mountPath(mount) == protocol.SharedMemory {
				return volumeNamed(spec, mount.Name).EmptyDir
			}
		}
	}
	return nil
}

// SharedMemory returns the least that the machine's /dev/shm must hold, and the size that the Pod would like. Zero means any.
func SharedMemory(pod *corev1.Pod) (least, wanted int64) {
	volume := sharedMemoryOf(&pod.Spec)
	switch {
	case volume == nil:
		return 0, 0
	case volume.SizeLimit != nil && volume.SizeLimit.Sign() > 0:
		least = min(volume.SizeLimit.Value(), catalog.MaxBytes)
		return least, least
	default:
		// On a kubelet only the Pod's memory bounds it.
		return 0, cmp.Or(limitsOf(pod).MemoryBytes, catalog.MaxBytes)
	}
}
