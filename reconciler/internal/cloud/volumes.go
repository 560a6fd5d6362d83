package cloud

import (
	"context"
	"slices"

	"github.com/nebula-gitops/nebula/providers"
)

// Volumes is a provider's VolumeStore, with the deadlines and the counts of its Client.
type Volumes struct {
	*Client

	store providers.VolumeStore
}

// Volumes reports false if the provider has none.
func (c *Client) Volumes() (Volumes, bool) {
	store, isStore := c.provider.(providers.VolumeStore)
	return Volumes{Client: c, store: store}, isStore && slices.Contains(c.capabilities.Features, providers.Volumes)
}

// CreateVolume makes an empty volume.
func (v Volumes) CreateVolume(ctx context.Context, ref providers.VolumeRef, request providers.VolumeRequest) (providers.Volume, error) {
	ctx, cancel := v.begin(ctx, "create_volume")
	defer cancel()
	return v.store.CreateVolume(ctx, ref, request)
}

// GetVolume returns the record of one volume, or providers.ErrNoVolume.
func (v Volumes) GetVolume(ctx context.Context, ref providers.VolumeRef) (providers.Volume, error) {
	ctx, cancel := v.begin(ctx, "get_volume")
	defer cancel()
	return v.store.GetVolume(ctx, ref)
}

// ListVolumes returns those that the install has made. With an error, they are of use only if Usable says so.
func (v Volumes) ListVolumes(ctx context.Context) ([]providers.Volume, error) {
	ctx, cancel := v.begin(ctx, "list_volumes")
	defer cancel()
	volumes, err := v.store.ListVolumes(ctx, v.install)
	return slices.DeleteFunc(volumes, func(volume providers.Volume) bool { return volume.Install != v.install }), err
}

// DeleteVolume asks for the end of a volume and its data.
func (v Volumes) DeleteVolume(ctx context.Context, ref providers.VolumeRef) error {
	ctx, cancel := v.begin(ctx, "delete_volume")
	defer cancel()
	return v.store.DeleteVolume(ctx, ref)
}

// Attaches reports whether the provider's machines get their volumes only from AttachVolumes.
func (v Volumes) Attaches() bool {
	_, attaches := v.store.(providers.VolumeAttacher)
	return attaches
}

// AttachVolumes is only for a provider that Attaches.
func (v Volumes) AttachVolumes(ctx context.Context, instance providers.Ref, volumes []providers.VolumeRef) error {
	ctx, cancel := v.begin(ctx, "attach_volumes")
	defer cancel()
	return v.store.(providers.VolumeAttacher).AttachVolumes(ctx, instance, volumes)
}
