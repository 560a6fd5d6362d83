package container

import (
	"archive/tar"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
)

// Pull unpacks an image into a folder, and returns its config. A registry on loopback is reached over HTTP.
func Pull(ctx context.Context, imageName string, login authn.Authenticator, dir string) (v1.Config, error) {
	reference, err := name.ParseReference(imageName)
	if err != nil {
		return v1.Config{}, err
	}
	platform := v1.Platform{OS: "linux", Architecture: runtime.GOARCH}
	image, err := remote.Image(reference, remote.WithContext(ctx), remote.WithAuth(login), remote.WithPlatform(platform))
	if err != nil {
		return v1.Config{}, err
	}
	file, err := image.ConfigFile()
	if err != nil {
		return v1.Config{}, err
	}

	files := mutate.Extract(image)
	defer files.Close()
	return file.Config, unpack(tar.NewReader(files), dir)
}

// unpack never writes outside the folder, whatever the archive's names and links say.
func unpack(archive *tar.Reader, dir string) error {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()

	// The upper layers come first, so a link's target may come after it.
	var hardLinks []*tar.Header
	for {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			return err
		}
		if header.Typeflag == tar.TypeLink {
			hardLinks = append(hardLinks, header)
			continue
		}
		if err := unpackEntry(root, header, archive); err != nil {
			return fmt.Errorf("unpack %q: %w", header.Name, err)
		}
	}
	for _, header := range hardLinks {
		if err := unpackEntry(root, header, nil); err != nil {
			return fmt.Errorf("unpack %q: %w", header.Name, err)
		}
	}
	return nil
}

// unpackEntry leaves out devices and pipes.
func unpackEntry(root *os.Root, header *tar.Header, content io.Reader) error {
	path := relative(header.Name)
	if err := root.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	var err error
	switch header.Typeflag {
	case tar.TypeLink:
		return root.Link(relative(header.Linkname), path)
	case tar.TypeSymlink:
		return errors.Join(root.Symlink(header.Linkname, path), root.Lchown(path, header.Uid, header.Gid))
	case tar.TypeDir:
		err = root.MkdirAll(path, 0o700)
	case tar.TypeReg:
		err = writeFile(root, path, content)
	default:
		return nil
	}
	if err != nil {
		return err
	}
	// A change of owner clears the setuid bit, so the mode comes after it.
	mode := header.FileInfo().Mode() & (fs.ModePerm | fs.ModeSetuid | fs.ModeSetgid | fs.ModeSticky)
	return errors.Join(root.Lchown(path, header.Uid, header.Gid), root.Chmod(path, mode), root.Chtimes(path, header.ModTime, header.ModTime))
}

func relative(path string) string { return filepath.Join(".", filepath.Join("/", path)) }

func writeFile(root *os.Root, path string, content io.Reader) error {
	file, err := root.Create(path)
	if err != nil {
		return err
	}
	_, err = io.Copy(file, content)
	return errors.Join(err, file.Close())
}
