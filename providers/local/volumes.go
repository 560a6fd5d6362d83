package local

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/nebula-gitops/nebula/internal/container"
	"github.com/nebula-gitops/nebula/providers"
)

const (
	// volumesDir has a folder for each volume, under its id.
	volumesDir = "volumes"
	// dataDir is the part of that folder which is mounted. An import needs no more.
	dataDir    = "data"
	volumeFile = "volume.json"
)

// volumeFolder fails for an id that is not a folder's name.
func (p *provider) volumeFolder(ref providers.VolumeRef) (folder, error) {
	id := ref.ID
	if id == "" {
		id = "volume-" + ref.Handle
	}
	if !filepath.IsLocal(id) || strings.ContainsRune(id, filepath.Separator) || strings.HasPrefix(id, ".") {
		return "", providers.ErrNoVolume
	}
	return folder(filepath.Join(p.root, volumesDir, id)), nil
}

// CreateVolume makes a folder that any user may write to. Its size is not enforced.
func (p *provider) CreateVolume(_ context.Context, ref providers.VolumeRef, _ providers.VolumeRequest) (providers.Volume, error) {
	dir, err := p.volumeFolder(ref)
	if err != nil {
		return providers.Volume{}, providers.Definite(err)
	}
	volume := providers.Volume{
		VolumeRef: providers.VolumeRef{Install: ref.Install, Handle: ref.Handle, ID: filepath.Base(string(dir))},
		CreatedAt: p.clock.Now(),
	}
	// The volume gets its name last, so that it never exists in part.
	draft := folder(filepath.Join(p.root, volumesDir, "."+volume.ID))
	if err := os.MkdirAll(draft.path(dataDir), 0o700); err != nil {
		return providers.Volume{}, providers.Definite(err)
	}
	if err := errors.Join(os.Chmod(draft.path(dataDir), 0o777), save(draft, volumeFile, volume)); err != nil {
		return providers.Volume{}, providers.Definite(errors.Join(err, os.RemoveAll(string(draft))))
	}
	return volume, os.Rename(string(draft), string(dir))
}

func (p *provider) GetVolume(_ context.Context, ref providers.VolumeRef) (providers.Volume, error) {
	dir, err := p.volumeFolder(ref)
	if err != nil {
		return providers.Volume{}, err
	}
	volume, err := load[providers.Volume](dir, volumeFile)
	if errors.Is(err, fs.ErrNotExist) {
		_, err = os.Stat(dir.path(dataDir))
	}
	if errors.Is(err, fs.ErrNotExist) {
		return providers.Volume{}, providers.ErrNoVolume
	}
	volume.ID = filepath.Base(string(dir))
	return volume, err
}

func (p *provider) ListVolumes(ctx context.Context, install string) ([]providers.Volume, error) {
	entries, err := os.ReadDir(filepath.Join(p.root, volumesDir))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	var list []providers.Volume
	for _, entry := range entries {
		if !entry.IsDir() {
			continue
		}
		volume, err := p.GetVolume(ctx, providers.VolumeRef{ID: entry.Name()})
		if err != nil && !errors.Is(err, providers.ErrNoVolume) {
			return nil, err
		}
		if volume.Install != "" && (install == "" || volume.Install == install) {
			list = append(list, volume)
		}
	}
	return list, nil
}

// DeleteVolume removes the record last, so that a volume whose data is only partly gone is still found.
func (p *provider) DeleteVolume(_ context.Context, ref providers.VolumeRef) error {
	dir, err := p.volumeFolder(ref)
	if err != nil {
		return err
	}
	if err := os.RemoveAll(dir.path(dataDir)); err != nil {
		return err
	}
	return os.RemoveAll(string(dir))
}

// bindsOf makes each subPath that is missing. Its error is a refusal.
func (p *provider) bindsOf(mounts []providers.Mount) ([]container.Bind, error) {
	var binds []container.Bind
	for _, mount := range mounts {
		source, err := p.sourceOf(mount)
		if err != nil {
			return nil, &providers.Refusal{Kind: providers.BadWorkload, Message: fmt.Sprintf("cannot mount the volume at %s: %v", mount.Path, rootCause(err))}
		}
		binds = append(binds, container.Bind{Source: source, Target: mount.Path, ReadOnly: mount.ReadOnly})
	}
	return binds, nil
}

func (p *provider) sourceOf(mount providers.Mount) (string, error) {
	dir, err := p.volumeFolder(mount.Volume)
	if err != nil {
		return "", err
	}
	// An earlier Pod may have left a link to this host's own files, which a root does not follow.
	data, err := os.OpenRoot(dir.path(dataDir))
	if err != nil {
		return "", err
	}
	defer data.Close()
	subPath := filepath.Clean(mount.SubPath)
	_, err = data.Stat(subPath)
	if errors.Is(err, fs.ErrNotExist) {
		err = errors.Join(data.MkdirAll(subPath, 0o755), data.Chmod(subPath, 0o777))
	}
	return filepath.Join(data.Name(), subPath), err
}
