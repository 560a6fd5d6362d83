package volumes

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/component-helpers/storage/ephemeral"
	storagehelpers "k8s.io/component-helpers/storage/volume"
	"k8s.io/utils/ptr"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/internal/pv"
	"github.com/nebula-gitops/nebula/reconciler/internal/lifecycle"
	"github.com/nebula-gitops/nebula/reconciler/internal/podspec"
)

// The reasons why a Pod waits for a volume, as its condition and its Events give them.
const (
	ReasonForeign  = "ForeignStorageClass"
	ReasonUnusable = "VolumeUnusable"
	ReasonPending  = "VolumePending"
	ReasonInUse    = "VolumeInUse"
)

// Obstacle is what keeps a Pod from having one of its PVCs.
type Obstacle struct {
	// Reason is empty for a wait that should take only a moment. The Pod is told if it takes longer.
	Reason string
	// Message names the PVC, and says what to do.
	Message string
	// Missing means that the PVC does not exist.
	Missing bool
}

// Lasts reports whether a person must change something.
func (o Obstacle) Lasts() bool { return o.Reason == ReasonForeign || o.Reason == ReasonUnusable }

func obstacle(reason, pvc, format string, args ...any) *Obstacle {
	return &Obstacle{Reason: reason, Message: fmt.Sprintf("PersistentVolumeClaim %q ", pvc) + fmt.Sprintf(format, args...)}
}

// Of returns the Pod's volumes, in the order of their mounts, and all that keeps it from having them now.
// It leaves out a volume whose PVC is missing, or has an obstacle that lasts.
func (s Storage) Of(pod *corev1.Pod) ([]Volume, []Obstacle) {
	var volumes []Volume
	var obstacles []Obstacle
	for _, use := range podspec.PVCs(pod) {
		volume, found := s.volumeOf(pod, use)
		if found != nil {
			obstacles = append(obstacles, *found)
		}
		if volume.PVC != nil && (found == nil || !found.Lasts()) {
			volumes = append(volumes, volume)
		}
	}
	if found := checkTogether(volumes); found != nil {
		obstacles = append(obstacles, *found)
	}
	return volumes, obstacles
}

func (s Storage) volumeOf(pod *corev1.Pod, use podspec.PVC) (Volume, *Obstacle) {
	pvc := first(s.PVCs, func(pvc *corev1.PersistentVolumeClaim) bool { return pvc.Name == use.Name })
	switch {
	case pvc == nil && use.Template != nil:
		// The name begins with the Pod's, which a template does not have yet.
		planned := &corev1.PersistentVolumeClaim{ObjectMeta: use.Template.ObjectMeta, Spec: use.Template.Spec}
		planned.Name = strings.TrimPrefix(use.Name, "-")
		volume, found := s.judge(planned, use)
		if found != nil {
			found.Message = strings.Replace(found.Message, createAgain, "give its template", 1)
		}
		return volume, cmp.Or(found, obstacle("", planned.Name, "has yet to be created"))
	case pvc == nil:
		missing := obstacle(ReasonPending, use.Name, "is not there: the Pod waits until it exists, with storageClassName: %s", v1alpha1.StorageClassName)
		missing.Missing = true
		return Volume{}, missing
	case use.Template != nil && ephemeral.VolumeIsForPod(pod, pvc) != nil:
		return Volume{}, obstacle(ReasonPending, use.Name, "has the name of the Pod's ephemeral volume, and is not the Pod's: delete it")
	case pvc.DeletionTimestamp != nil && !lifecycle.Bound(pod):
		return Volume{}, obstacle(ReasonPending, use.Name, "is being deleted")
	default:
		return s.judge(pvc, use)
	}
}

func (s Storage) judge(pvc *corev1.PersistentVolumeClaim, use podspec.PVC) (Volume, *Obstacle) {
	volume := newVolume(pvc, use)
	volume.PV = s.chosenFor(pvc)
	className := s.classOf(pvc)
	class := s.class(className)
	switch {
	case volume.PV != nil && !pv.IsOurs(volume.PV) && class != nil && class.Provisioner == v1alpha1.VolumeProvisioner:
		return volume, obstacle(ReasonUnusable, pvc.Name, "is bound to the PersistentVolume %q, which is not Nebula's: it needs csi.driver: %s",
			volume.PV.Name, v1alpha1.VolumeDriver)
	case volume.PV != nil && !pv.IsOurs(volume.PV):
		return volume, foreign(pvc, className)
	case volume.PV == nil && pvc.Spec.VolumeName != "":
		return volume, obstacle(ReasonPending, pvc.Name, "names the PersistentVolume %q, which does not exist", pvc.Spec.VolumeName)
	case volume.PV == nil && class == nil && className == v1alpha1.StorageClassName:
		return volume, obstacle(ReasonUnusable, pvc.Name, "has the storage class %s, which the cluster lacks: run `nebula install`", className)
	case volume.PV == nil && (class == nil || class.Provisioner != v1alpha1.VolumeProvisioner):
		return volume, foreign(pvc, className)
	case ptr.Deref(pvc.Spec.VolumeMode, "") == corev1.PersistentVolumeBlock:
		return volume, obstacle(ReasonUnusable, pvc.Name, "has volumeMode: Block, and a machine can mount only a filesystem")
	case ptr.Deref(pvc.Spec.VolumeAttributesClassName, "") != "":
		return volume, obstacle(ReasonUnusable, pvc.Name, "has a volumeAttributesClassName, which Nebula cannot apply: create it again without")
	case volume.PV != nil:
		return volume, checkExisting(volume)
	case pvc.Spec.DataSource != nil || pvc.Spec.DataSourceRef != nil:
		return volume, obstacle(ReasonUnusable, pvc.Name, "has a dataSource, and Nebula makes only empty volumes: remove it, and copy the data with a Job")
	default:
		volume.Class = class
		return volume, nil
	}
}

// createAgain is the fix for a PVC that exists, as its class cannot be changed.
const createAgain = "create it again with"

func foreign(pvc *corev1.PersistentVolumeClaim, class string) *Obstacle {
	has := fmt.Sprintf("has the storage class %q, whose volumes no cloud's machine can mount", class)
	if class == "" {
		has = "has no storage class of Nebula's, so no cloud's machine can mount it"
	}
	return obstacle(ReasonForeign, pvc.Name, "%s: %s storageClassName: %s", has, createAgain, v1alpha1.StorageClassName)
}

func checkExisting(volume Volume) *Obstacle {
	name := volume.PVC.Name
	backing := volume.PV
	switch {
	case isReserved(backing) && ownerOf(backing) == refOf(volume.PVC):
		return nil
	case pv.Provider(backing) == "" || pv.ID(backing) == "":
		return obstacle(ReasonUnusable, name, "has the PersistentVolume %q, which needs the annotations %s and %s",
			backing.Name, v1alpha1.ProviderAnnotation, v1alpha1.VolumeIDAnnotation)
	case faultOf(backing).Reason != "":
		return obstacle(ReasonUnusable, name, "has the PersistentVolume %q: %s", backing.Name, faultOf(backing).Message)
	case !fitsItsNode(backing):
		return obstacle(ReasonUnusable, name, "has the PersistentVolume %q, whose nodeAffinity no virtual Node meets: write it without", backing.Name)
	case volume.bound():
		return nil
	case ownerOf(backing) == refOf(volume.PVC):
		return obstacle("", name, "is being bound")
	default:
		return obstacle(ReasonPending, name, "is not bound to the PersistentVolume %q yet: if that lasts, "+
			"check that their class, size and access modes agree, and that the volume's claimRef has no old uid", backing.Name)
	}
}

func fitsItsNode(volume *corev1.PersistentVolume) bool {
	return storagehelpers.CheckNodeAffinity(volume, lifecycle.NodeLabels(pv.Provider(volume))) == nil
}

// checkTogether finds two volumes in different zones, which no offer's region shows.
func checkTogether(volumes []Volume) *Obstacle {
	zoned := slices.DeleteFunc(slices.Clone(volumes), func(volume Volume) bool { return volume.Place().Zone == "" })
	for _, other := range zoned {
		if one := zoned[0]; one.Place().Zone != other.Place().Zone {
			return obstacle(ReasonUnusable, one.PVC.Name, "is at %s and %q at %s, and no machine can mount both", one.Place(), other.PVC.Name, other.Place())
		}
	}
	return nil
}
