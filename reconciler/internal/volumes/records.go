package volumes

import (
	"cmp"
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula-gitops/nebula/internal/pv"
	"github.com/nebula-gitops/nebula/providers"
)

// Records are the cluster's PersistentVolumes of Nebula's driver. They must not be changed.
type Records map[recordKey]*corev1.PersistentVolume

// recordKey has a volume's id, or its handle while it has none.
type recordKey struct {
	provider string
	id       string
	handle   string
}

// ListRecords reads every PersistentVolume.
func ListRecords(ctx context.Context, reader client.Reader) (Records, error) {
	var list corev1.PersistentVolumeList
	err := reader.List(ctx, &list, client.UnsafeDisableDeepCopy)
	records := Records{}
	for i := range list.Items {
		volume := &list.Items[i]
		if !pv.IsOurs(volume) {
			continue
		}
		key := recordKey{provider: pv.Provider(volume), id: pv.ID(volume)}
		if key.id == "" {
			key.handle = volume.Spec.CSI.VolumeHandle
		}
		// Of two that name one volume, only one is booked.
		if records[key] == nil || isVerified(volume) {
			records[key] = volume
		}
	}
	return records, err
}

// Of returns the PersistentVolume of a provider's volume, or nil for an orphan.
func (r Records) Of(provider string, volume providers.Volume) *corev1.PersistentVolume {
	return cmp.Or(r[recordKey{provider: provider, id: volume.ID}], r[recordKey{provider: provider, handle: volume.Handle}])
}

// All returns those of one provider, in no order.
func (r Records) All(provider string) []*corev1.PersistentVolume {
	var all []*corev1.PersistentVolume
	for key, volume := range r {
		if key.provider == provider {
			all = append(all, volume)
		}
	}
	return all
}

// without returns those of a provider's volumes that have no record.
func (r Records) without(provider string, volumes []providers.Volume) []providers.Volume {
	return slices.DeleteFunc(slices.Clone(volumes), func(volume providers.Volume) bool { return r.Of(provider, volume) != nil })
}
