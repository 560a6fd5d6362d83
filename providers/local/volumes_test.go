package local_test

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"k8s.io/utils/clock"

	"github.com/nebula-gitops/nebula/providers"
	"github.com/nebula-gitops/nebula/providers/internal/conformance"
	"github.com/nebula-gitops/nebula/providers/local"
)

func TestNoIDOrSubPathLeadsOutOfTheVolumes(t *testing.T) {
	root := t.TempDir()
	f := &conformance.Fixture{T: t, Provider: local.New(root, nil, local.Containers{Runtime: "runc"}, clock.RealClock{})}
	store := f.Provider.(providers.VolumeStore)
	volume, err := store.CreateVolume(t.Context(), conformance.NewVolumeRef("ours", ""), providers.VolumeRequest{})
	f.OK(err)
	outside := filepath.Join(root, "data")
	f.OK(errors.Join(os.Mkdir(outside, 0o700), os.Symlink(outside, filepath.Join(root, "volumes", volume.ID, "data/link"))))

	for _, id := range []string{"..", ".", root, volume.ID + "/../.."} {
		ref := providers.VolumeRef{ID: id}
		_, getErr := store.GetVolume(t.Context(), ref)
		if deleteErr := store.DeleteVolume(t.Context(), ref); !errors.Is(getErr, providers.ErrNoVolume) || !errors.Is(deleteErr, providers.ErrNoVolume) {
			t.Errorf("the id %q gave %v and %v", id, getErr, deleteErr)
		}
	}
	for _, subPath := range []string{"link", "link/new"} {
		mount := providers.Mount{Volume: volume.VolumeRef, Path: "/data", SubPath: subPath}
		_, err := f.Launch(t.Context(), conformance.NewRef(), providers.Workload{Mounts: []providers.Mount{mount}})
		f.Refused(err, providers.BadWorkload, "escapes")
	}
	if entries, err := os.ReadDir(outside); err != nil || len(entries) > 0 {
		t.Errorf("the folder outside has %v, %v", entries, err)
	}
}
