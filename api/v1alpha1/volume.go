package v1alpha1

// The names by which Kubernetes knows Nebula's volumes.
const (
	// StorageClassName is the class that the install has. Any other class of VolumeProvisioner works too.
	StorageClassName  = "nebula"
	VolumeProvisioner = Group + "/volume"
	// VolumeDriver is the csi.driver of each of Nebula's PersistentVolumes. No CSI plugin runs under that name.
	VolumeDriver = Group
)

// Annotations that say where a PersistentVolume's data is. RegionAnnotation is among them. An import has the same ones.
const (
	ProviderAnnotation = ProviderLabel
	// VolumeIDAnnotation is the provider's name for the volume. It is absent until the provider has made one.
	VolumeIDAnnotation = Group + "/volume-id"
	// ZoneAnnotation is an availability zone or a data centre. A volume that any machine of its provider can mount has none.
	ZoneAnnotation    = Group + "/zone"
	AccountAnnotation = Group + "/account"
)

// Keys that only the manager writes on a PersistentVolume.
const (
	// VolumeFinalizer stays until no machine has the volume, the reclaim policy has been carried out, and the ledger has the end.
	VolumeFinalizer = Group + "/volume"
	// ReservedForAnnotation has the namespace, the name and the UID of the PVC that a volume was made for, with slashes between.
	// It goes when the volume is bound, and no workload starts before that. So a volume that has it was never used.
	ReservedForAnnotation = Group + "/reserved-for"
	// DroppedAnnotation marks a reserved volume that its own maker has given up.
	DroppedAnnotation = Group + "/dropped"
	// FaultAnnotation says why the volume cannot be used: a Reason, a colon, and a message.
	FaultAnnotation = Group + "/fault"
	// BookingAnnotation has the volume's price and its owner, in JSON.
	BookingAnnotation = Group + "/booking"
	// UnusedSinceAnnotation is when the last machine that had the volume ended. It is absent while one has it.
	UnusedSinceAnnotation = Group + "/unused-since"
)

// VolumesReadyCondition is false of a Pod that waits because of one of its PVCs.
const VolumesReadyCondition = Group + "/VolumesReady"

// HasVolumes reports whether the claim's machine mounts a PersistentVolumeClaim.
func (s *NodeClaimSpec) HasVolumes() bool { return len(s.Volumes) > 0 }

// ClaimVolume is a volume that a claim's machine mounts. The claim holds it until it has ended.
type ClaimVolume struct {
	// Name is that of the PersistentVolumeClaim, in the Pod's namespace.
	Name             string `json:"name"`
	PersistentVolume string `json:"persistentVolume"`
	// Shared means that other machines may have the volume at the same time, if they share it too.
	Shared bool `json:"shared,omitempty"`
	// ReadOnly means that no mount of the volume may write.
	ReadOnly bool `json:"readOnly,omitempty"`
	// New means that the PersistentVolumeClaim was not bound when the claim was made.
	New bool `json:"new,omitempty"`
	// Ephemeral means that the PersistentVolumeClaim goes with the Pod, so it ties no other Pod to its place.
	Ephemeral bool `json:"ephemeral,omitempty"`
}
