// Package registry is an image registry on loopback, with images that are built from this host's static busybox.
package registry

import (
	"archive/tar"
	"bytes"
	"context"
	"fmt"
	"io"
	"log"
	"net/http/httptest"
	"os"
	"os/exec"
	"runtime"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"
	ggcr "github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
)

// Registry serves until it is closed.
type Registry struct {
	*httptest.Server
	busybox v1.Layer
}

// File is an entry of an image. A name that ends in a slash is a folder.
type File struct {
	Name    string
	Mode    int64
	Content string
	// Link is the target, if the entry is a symbolic link.
	Link string
}

// Start returns a registry with no images.
func Start(ctx context.Context) (*Registry, error) {
	files, err := busybox(ctx)
	if err != nil {
		return nil, fmt.Errorf("%w: `make test-node` installs busybox", err)
	}
	layer, err := layerOf(files)
	if err != nil {
		return nil, err
	}
	handler := ggcr.New(ggcr.Logger(log.New(io.Discard, "", 0)))
	return &Registry{Server: httptest.NewServer(handler), busybox: layer}, nil
}

// busybox returns a small system, which has the user app in the groups app and video.
func busybox(ctx context.Context) ([]File, error) {
	path, err := exec.LookPath("busybox")
	if err != nil {
		return nil, err
	}
	program, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	applets, err := exec.CommandContext(ctx, path, "--list").Output()
	if err != nil {
		return nil, err
	}

	files := []File{
		{Name: "bin/", Mode: 0o755},
		{Name: "etc/", Mode: 0o755},
		{Name: "tmp/", Mode: 0o1777},
		{Name: "bin/busybox", Mode: 0o755, Content: string(program)},
		{Name: "etc/passwd", Mode: 0o644, Content: "root:x:0:0::/root:/bin/sh\napp:x:1000:1000::/home/app:/bin/sh\n"},
		{Name: "etc/group", Mode: 0o644, Content: "root:x:0:\nvideo:x:44:app\napp:x:1000:\n"},
	}
	for applet := range strings.FieldsSeq(string(applets)) {
		if applet != "busybox" {
			files = append(files, File{Name: "bin/" + applet, Mode: 0o777, Link: "busybox"})
		}
	}
	return files, nil
}

func layerOf(files []File) (v1.Layer, error) {
	var packed bytes.Buffer
	archive := tar.NewWriter(&packed)
	for _, file := range files {
		header := &tar.Header{Name: file.Name, Mode: file.Mode, Size: int64(len(file.Content))}
		if file.Link != "" {
			header.Typeflag = tar.TypeSymlink
			header.Linkname = file.Link
		}
		if err := archive.WriteHeader(header); err != nil {
			return nil, err
		}
		if _, err := archive.Write([]byte(file.Content)); err != nil {
			return nil, err
		}
	}
	if err := archive.Close(); err != nil {
		return nil, err
	}
	return tarball.LayerFromOpener(func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(packed.Bytes())), nil })
}

// Name returns the full name of an image in the registry.
func (r *Registry) Name(repository string) string {
	return r.Listener.Addr().String() + "/" + repository
}

// Build pushes busybox with a config and some more files, and returns the image's name.
func (r *Registry) Build(ctx context.Context, repository string, config v1.Config, files ...File) (string, error) {
	more, err := layerOf(files)
	if err != nil {
		return "", err
	}
	image, err := mutate.ConfigFile(empty.Image, &v1.ConfigFile{
		OS:           "linux",
		Architecture: runtime.GOARCH,
		RootFS:       v1.RootFS{Type: "layers"},
		Config:       config,
	})
	if err != nil {
		return "", err
	}
	image, err = mutate.AppendLayers(image, r.busybox, more)
	if err != nil {
		return "", err
	}
	return r.Push(ctx, repository, image)
}

// Push returns the image's name.
func (r *Registry) Push(ctx context.Context, repository string, image v1.Image) (string, error) {
	tag, err := name.NewTag(r.Name(repository))
	if err != nil {
		return "", err
	}
	return r.Name(repository), remote.Write(tag, image, remote.WithContext(ctx))
}
