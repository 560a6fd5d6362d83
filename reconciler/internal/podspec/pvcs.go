package podspec

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/component-helpers/storage/ephemeral"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula-gitops/nebula/agent/protocol"
	"github.com/nebula-gitops/nebula/providers"
)

// PVC is a PersistentVolumeClaim that a Pod mounts.
type PVC struct {
	Name string
	// Template is set if Kubernetes makes the PVC for this Pod.
	Template *corev1.PersistentVolumeClaimTemplate
	// ReadOnly means that none of its mounts may write.
	ReadOnly bool
}

// PVCMount is a path at which the cloud mounts a PVC, for all containers and for the machine's whole life.
type PVCMount struct {
	PVC  string
	Path string
	// SubPath is empty for a subPathExpr, until ResolvePVCMounts has expanded that.
	SubPath string
	// ReadOnly means that no container may write there.
	ReadOnly bool

	template   *corev1.PersistentVolumeClaimTemplate
	hasSubPath bool
}

func isPersistent(volume corev1.Volume) bool {
	return volume.PersistentVolumeClaim != nil || volume.Ephemeral != nil
}

// PVCs returns each of the Pod's once, in the order of their first mounts.
func PVCs(pod *corev1.Pod) []PVC {
	var all []PVC
	for _, mount := range pvcMounts(pod) {
		at := slices.IndexFunc(all, func(pvc PVC) bool { return pvc.Name == mount.PVC })
		if at < 0 {
			all = append(all, PVC{Name: mount.PVC, Template: mount.template, ReadOnly: mount.ReadOnly})
			continue
		}
		all[at].ReadOnly = all[at].ReadOnly && mount.ReadOnly
	}
	return all
}

// pvcMounts has each path once, in order.
func pvcMounts(pod *corev1.Pod) []PVCMount {
	if !slices.ContainsFunc(pod.Spec.Volumes, isPersistent) {
		return nil
	}
	var mounts []PVCMount
	for _, container := range containersOf(&pod.Spec) {
		for _, mount := range container.VolumeMounts {
			volume := volumeNamed(&pod.Spec, mount.Name)
			if !isPersistent(volume) {
				continue
			}
			one := pvcMountOf(pod, volume, mount)
			if at := indexOfPath(mounts, one.Path); at >= 0 {
				mounts[at].ReadOnly = mounts[at].ReadOnly && one.ReadOnly
				continue
			}
			mounts = append(mounts, one)
		}
	}
	slices.SortFunc(mounts, func(a, b PVCMount) int { return cmp.Compare(a.Path, b.Path) })
	return mounts
}

func indexOfPath(mounts []PVCMount, path string) int {
	return slices.IndexFunc(mounts, func(mount PVCMount) bool { return mount.Path == path })
}

func pvcMountOf(pod *corev1.Pod, volume corev1.Volume, mount corev1.VolumeMount) PVCMount {
	one := PVCMount{Path: mountPath(mount), SubPath: cleanSubPath(mount.SubPath), ReadOnly: mount.ReadOnly}
	one.hasSubPath = one.SubPath != "" || mount.SubPathExpr != ""
	if volume.Ephemeral != nil {
		one.PVC = ephemeral.VolumeClaimName(pod, &volume)
		one.template = volume.Ephemeral.VolumeClaimTemplate
		return one
	}
	one.PVC = volume.PersistentVolumeClaim.ClaimName
	one.ReadOnly = one.ReadOnly || volume.PersistentVolumeClaim.ReadOnly
	return one
}

// ResolvePVCMounts returns what the cloud must mount for a Pod on the named node, in the order of the paths.
func ResolvePVCMounts(ctx context.Context, reader client.Reader, pod *corev1.Pod, node string) ([]PVCMount, error) {
	return newResolver(reader, pod, node).pvcMounts(ctx)
}

func (r *resolver) pvcMounts(ctx context.Context) ([]PVCMount, error) {
	mounts := pvcMounts(r.pod)
	for _, container := range containersOf(&r.pod.Spec) {
		for _, mount := range container.VolumeMounts {
			at := indexOfPath(mounts, mountPath(mount))
			if at < 0 || mount.SubPathExpr == "" {
				continue
			}
			if err := r.resolveEnv(ctx, container); err != nil {
				return nil, err
			}
			subPath, err := r.subPathOf(mount)
			if err != nil {
				return nil, err
			}
			if earlier := mounts[at].SubPath; earlier != "" && earlier != subPath {
				return nil, UnresolvedError(fmt.Sprintf("the subPathExpr at %s differs between the containers, which share one filesystem", mount.MountPath))
			}
			mounts[at].SubPath = subPath
		}
	}
	return mounts, nil
}

// persistentMounts tells the agent where the cloud has put the Pod's PVCs.
func persistentMounts(pod *corev1.Pod) []protocol.PersistentMount {
	var mounts []protocol.PersistentMount
	for _, mount := range pvcMounts(pod) {
		mounts = append(mounts, protocol.PersistentMount{Path: mount.Path, ReadOnly: mount.ReadOnly})
	}
	return mounts
}

// addPVCs adds what the Pod itself asks of its PVCs. What those ask for, such as an access mode, is not in the Pod.
func (n *needs) addPVCs(pod *corev1.Pod) {
	mounts := pvcMounts(pod)
	n.add(len(mounts) > 0, providers.Need{Feature: providers.Volumes})
	n.add(len(mounts) > len(PVCs(pod)), providers.Need{Feature: providers.VolumeAtSeveralPaths})
	for _, mount := range mounts {
		n.add(mount.ReadOnly, providers.Need{Feature: providers.ReadOnlyVolume})
		n.add(mount.hasSubPath, providers.Need{Feature: providers.VolumeSubPath})
	}

	mounted := map[string]bool{}
	for list, container := range containersOf(&pod.Spec) {
		n.never(len(container.VolumeDevices) > 0, field("%s[%s].volumeDevices", list, container.Name), "mount the volume as a filesystem")
		for _, mount := range userMounts(&pod.Spec, container) {
			mounted[mount.Name] = true
			if !isPersistent(volumeNamed(&pod.Spec, mount.Name)) {
				n.addNesting(field("%s[%s].volumeMounts[%s]", list, container.Name, mountPath(mount)), mountPath(mount), mounts)
			}
		}
	}
	for _, volume := range pod.Spec.Volumes {
		n.never(isPersistent(volume) && !mounted[volume.Name], field("spec.volumes[%s] with no mount", volume.Name), "mount it, or remove it")
	}
}

// addNesting rules out a folder of the agent's that is in a PVC, where it would replace data and outlast the Pod, or around one.
func (n *needs) addNesting(named providers.Feature, path string, pvcs []PVCMount) {
	for _, pvc := range pvcs {
		nested := strings.HasPrefix(path, pvc.Path+"/") || strings.HasPrefix(pvc.Path, path+"/")
		n.never(nested, named, "only a PersistentVolumeClaim can be in or around the one at "+pvc.Path+", so choose another path")
	}
}

// isReadOnlyPVC reports whether the cloud keeps every container from writing at a path.
func isReadOnlyPVC(pod *corev1.Pod, path string) bool {
	mounts := pvcMounts(pod)
	at := indexOfPath(mounts, path)
	return at >= 0 && mounts[at].ReadOnly
}
