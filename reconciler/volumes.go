package reconciler

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula-gitops/nebula/internal/inert"
	"github.com/nebula-gitops/nebula/internal/kube"
	"github.com/nebula-gitops/nebula/internal/pv"
	"github.com/nebula-gitops/nebula/providers"
	"github.com/nebula-gitops/nebula/reconciler/internal/volumes"
)

// Volume is one that a provider has not deleted.
type Volume struct {
	Provider string
	providers.Volume
	// Record is nil for an orphan, and when no cluster was asked.
	Record *corev1.PersistentVolume
}

// VolumeList is what the providers have shown.
type VolumeList struct {
	Volumes []Volume
	// Forbidden names the providers whose credentials may not list volumes. An install that uses none needs no such right.
	Forbidden []string
}

// Volumes lists the volumes that a cluster has made or imported, or with a nil
// cluster those that any install has made. A provider that fails does not hide the others' volumes.
func Volumes(ctx context.Context, cluster client.Reader, from []providers.Provider) (VolumeList, error) {
	if cluster == nil {
		return listVolumes(ctx, "", from)
	}
	install, err := kube.InstallID(ctx, cluster)
	if err != nil {
		return VolumeList{}, err
	}
	list, listErr := listVolumes(ctx, install, from)
	// The PersistentVolumes are read after the providers, so that a new volume is not taken for an orphan.
	records, err := volumes.ListRecords(ctx, cluster)
	if err != nil {
		return VolumeList{}, err
	}
	for i, volume := range list.Volumes {
		list.Volumes[i].Record = records.Of(volume.Provider, volume.Volume)
	}
	for _, provider := range from {
		list.Volumes = append(list.Volumes, imports(records.All(provider.Name()), list.Volumes)...)
	}
	slices.SortFunc(list.Volumes, compareVolumes)
	return list, listErr
}

// imports describes, by their records alone, the volumes that no list has shown.
func imports(records []*corev1.PersistentVolume, listed []Volume) []Volume {
	shown := sets.New[*corev1.PersistentVolume]()
	for _, volume := range listed {
		shown.Insert(volume.Record)
	}

	var rest []Volume
	for _, record := range records {
		booking, exists := pv.BookingOf(record)
		if exists && !shown.Has(record) {
			found := providers.Volume{VolumeRef: pv.Ref("", record), SizeGB: booking.SizeGB}
			rest = append(rest, Volume{Provider: pv.Provider(record), Volume: found, Record: record})
		}
	}
	return rest
}

func listVolumes(ctx context.Context, install string, from []providers.Provider) (VolumeList, error) {
	var list VolumeList
	var failures []error
	for _, provider := range from {
		store, hasVolumes := provider.(providers.VolumeStore)
		if !hasVolumes {
			continue
		}
		callCtx, cancel := context.WithTimeout(ctx, provider.Capabilities().CallTimeout)
		found, err := store.ListVolumes(callCtx, install)
		cancel()
		if err != nil && !lacksRight(err) {
			failures = append(failures, fmt.Errorf("list the volumes of %s: %s", provider.Name(), inert.Message(err.Error())))
		}
		if lacksRight(err) {
			list.Forbidden = append(list.Forbidden, provider.Name())
		}
		for _, volume := range found {
			list.Volumes = append(list.Volumes, Volume{Provider: provider.Name(), Volume: volume})
		}
	}
	slices.SortFunc(list.Volumes, compareVolumes)
	return list, errors.Join(failures...)
}

func lacksRight(err error) bool {
	gaps, partial := errors.AsType[providers.Gaps](err)
	if !partial {
		return providers.Refused(err, providers.Unauthorized)
	}
	return !slices.ContainsFunc(slices.Collect(maps.Values(gaps)), func(err error) bool { return !lacksRight(err) })
}

func compareVolumes(a, b Volume) int {
	return cmp.Or(cmp.Compare(a.Provider, b.Provider), a.CreatedAt.Compare(b.CreatedAt), cmp.Compare(a.ID, b.ID))
}
