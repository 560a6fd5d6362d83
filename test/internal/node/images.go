package node

import (
	"archive/tar"
	"bytes"
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
)

// Busybox is an image that the node always has. It holds only /busybox, and sleeps unless
// it is given a command, which also makes it the image of each Pod's sandbox.
const Busybox = "registry.invalid/busybox:static"

// LoadImage imports a tarball with one image, as `docker save` writes it, and returns the image's name.
func (n *Node) LoadImage(ctx context.Context, path string) (string, error) {
	manifest, err := tarball.LoadManifest(func() (io.ReadCloser, error) { return os.Open(path) })
	if err != nil {
		return "", err
	}
	if len(manifest) != 1 || len(manifest[0].RepoTags) != 1 {
		return "", fmt.Errorf("%s must hold one image with one name", path)
	}

	_, err = n.ctr(ctx, "images", "import", path)
	return manifest[0].RepoTags[0], err
}

// TagImage gives an image that the node has another name.
func (n *Node) TagImage(ctx context.Context, image, name string) error {
	_, err := n.ctr(ctx, "images", "tag", image, name)
	return err
}

// loadBusybox builds Busybox from the host's static busybox, as no registry can be reached.
func (n *Node) loadBusybox(ctx context.Context) error {
	layer, err := busyboxLayer()
	if err != nil {
		return err
	}
	image, err := mutate.ConfigFile(empty.Image, &v1.ConfigFile{
		OS:           runtime.GOOS,
		Architecture: runtime.GOARCH,
		RootFS:       v1.RootFS{Type: "layers"},
		Config:       v1.Config{Cmd: []string{"/busybox", "sleep", "inf"}},
	})
	if err != nil {
		return err
	}
	image, err = mutate.AppendLayers(image, layer)
	if err != nil {
		return err
	}

	tag, err := name.NewTag(Busybox)
	if err != nil {
		return err
	}
	path := filepath.Join(n.Dir, "busybox.tar")
	if err := tarball.WriteToFile(path, tag, image); err != nil {
		return err
	}
	_, err = n.LoadImage(ctx, path)
	return err
}

func busyboxLayer() (v1.Layer, error) {
	path, err := lookPath("busybox")
	if err != nil {
		return nil, err
	}
	program, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}

	var packed bytes.Buffer
	archive := tar.NewWriter(&packed)
	if err := archive.WriteHeader(&tar.Header{Name: "busybox", Mode: 0o755, Size: int64(len(program))}); err != nil {
		return nil, err
	}
	if _, err := archive.Write(program); err != nil {
		return nil, err
	}
	if err := archive.Close(); err != nil {
		return nil, err
	}
	return tarball.LayerFromOpener(func() (io.ReadCloser, error) {
		return io.NopCloser(bytes.NewReader(packed.Bytes())), nil
	})
}
