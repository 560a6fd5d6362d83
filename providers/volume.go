package providers

import (
	"context"
	"errors"
	"time"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/catalog"
)

// Features of a VolumeStore. A volume is only ever given to a machine that runs the agent.
const (
	Volumes Feature = "a PersistentVolumeClaim"
	// ManyWriters and ManyReaders mean that several machines can have one volume at once.
	ManyWriters    Feature = "the access mode ReadWriteMany"
	ManyReaders    Feature = "the access mode ReadOnlyMany"
	ReadOnlyVolume Feature = "readOnly on a PersistentVolumeClaim"
	VolumeSubPath  Feature = "subPath on a PersistentVolumeClaim"
	// VolumeAtSeveralPaths means that one volume may be in more than one Mount.
	VolumeAtSeveralPaths Feature = "one PersistentVolumeClaim at several mountPaths"
)

// ErrNoVolume means that the provider answered, and shows no such volume.
var ErrNoVolume = errors.New("the provider has no such volume")

// VolumeStore is a Provider with volumes that outlive their machines. No other call of the provider may
// create or delete one, and Kept must not return one. CallTimeout and Lag hold for these calls too.
type VolumeStore interface {
	// CreateVolume makes an empty volume that carries the ref's Install and Handle. It is not called again for a handle whose
	// volume may exist. An error that is not a *Refusal means that the volume may exist.
	CreateVolume(ctx context.Context, ref VolumeRef, request VolumeRequest) (Volume, error)
	// GetVolume finds a volume by its ID, whoever has made it. With no ID it goes by Install and Handle.
	// It returns ErrNoVolume for one that is deleted, or is being deleted.
	GetVolume(ctx context.Context, ref VolumeRef) (Volume, error)
	// ListVolumes returns the volumes that an install has made, or those of every install if install is empty.
	// As with List, only a Gaps error comes with a partial list.
	ListVolumes(ctx context.Context, install string) ([]Volume, error)
	// DeleteVolume asks for the end of the volume with the ref's ID, and of its data. Repeating the call is safe, also once
	// the volume is gone. A Throttled refusal means that it is still in use. Only GetVolume confirms the end.
	DeleteVolume(ctx context.Context, ref VolumeRef) error
}

// VolumeAttacher is a VolumeStore whose launch cannot give a machine its volumes. The machine waits for them before it starts the agent.
type VolumeAttacher interface {
	// AttachVolumes is repeated from the launch on, until it succeeds. The volumes are in the order of their first Mount.
	// A Throttled refusal means that the machine or a volume is not ready yet.
	AttachVolumes(ctx context.Context, instance Ref, volumes []VolumeRef) error
}

// VolumeRef identifies a volume.
type VolumeRef struct {
	// Install and Handle are stored with a volume that Nebula makes, so that it can be found after a reply was lost.
	// Such a handle has at most 42 lower-case letters, digits and dashes. An import's may be any text.
	Install string `json:"install,omitempty"`
	Handle  string `json:"handle,omitempty"`
	// ID is the provider's name for the volume. It is empty until a reply has named it.
	ID string `json:"id,omitempty"`
	// Region is in the catalog's words. In a request it may be a geography, or empty for any.
	// In a reply it is a single region, or empty if the volume is tied to none.
	Region string `json:"region,omitempty"`
	// Zone is the provider's name for the one place whose machines can mount the volume, if there is such a place.
	// In a request it is set if the volume must be beside another.
	Zone string `json:"zone,omitempty"`
	// Account is as in a Ref: with the credentials of another account, GetVolume and DeleteVolume must fail.
	Account string `json:"account,omitempty"`
}

// VolumeRequest is a new volume, and the machine that is to mount it first.
type VolumeRequest struct {
	// SizeGB is from catalog.VolumeGB.
	SizeGB int32

	// The provider chooses the zone that is likeliest to have this machine.
	Shape         catalog.Shape
	AcceleratorID string
	CapacityType  v1alpha1.CapacityType
	// SoldOutZones must not be chosen. If no other is left, the refusal is NoCapacity.
	SoldOutZones []string
}

// Volume is a provider's record of a volume. Install and Handle are empty unless Nebula has made it.
type Volume struct {
	VolumeRef
	// SizeGB is zero if the provider's volumes have no size.
	SizeGB    int32     `json:"sizeGB,omitempty"`
	CreatedAt time.Time `json:"createdAt,omitzero"`
	// OtherType is the provider's name for the volume's type, unless that is the one which Nebula makes. The catalog prices no other.
	OtherType string `json:"otherType,omitempty"`
}

// Mount has the cloud put a volume, or a folder in it, at a path of the container. A machine that
// cannot have all its mounts must not start the agent. A launch never makes a volume that is missing.
type Mount struct {
	Volume VolumeRef
	// Path is absolute and clean. SubPath is relative and clean, and is made if it is missing. It must not lead out of the volume.
	Path     string
	SubPath  string
	ReadOnly bool
	// NeverUsed means that no workload has had the volume. No other may ever be formatted.
	NeverUsed bool
}
