package main

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"github.com/nebula-gitops/nebula/clusters"
)

// newImage returns the same image as the Dockerfile's last stage: the programs alone, run by a user who is not root.
func newImage(program binary) (v1.Image, error) {
	folders := []tarEntry{{name: "usr/", mode: 0o755}, {name: "usr/bin/", mode: 0o755}}
	archive, err := tarGzip(append(folders, program.programs("usr/bin/")...)...)
	if err != nil {
		return nil, err
	}
	layer, err := tarball.LayerFromOpener(func() (io.ReadCloser, error) {
		return io.NopCloser(bytes.NewReader(archive)), nil
	})
	if err != nil {
		return nil, err
	}

	image, err := mutate.ConfigFile(empty.Image, &v1.ConfigFile{
		OS:           program.os,
		Architecture: program.arch,
		RootFS:       v1.RootFS{Type: "layers"},
		Config: v1.Config{
			User:       "65532:65532",
			Env:        []string{"PATH=/usr/bin"},
			Entrypoint: []string{"nebula"},
		},
	})
	if err != nil {
		return nil, err
	}
	return mutate.AppendLayers(image, layer)
}

// writeImage writes the image as a tarball that a container runtime can load.
func writeImage(path string, program binary) error {
	image, err := newImage(program)
	if err != nil {
		return err
	}
	tag, err := name.NewTag(clusters.Image + ":" + program.version)
	if err != nil {
		return err
	}

	fmt.Println(path, "has", tag)
	return tarball.WriteToFile(path, tag, image)
}

// newIndex returns a multi-platform image, with one image for each binary.
func newIndex(binaries []binary) (v1.ImageIndex, error) {
	index := mutate.IndexMediaType(empty.Index, types.DockerManifestList)
	for _, program := range binaries {
		image, err := newImage(program)
		if err != nil {
			return nil, err
		}

		platform := &v1.Platform{OS: program.os, Architecture: program.arch}
		index = mutate.AppendManifests(index, mutate.IndexAddendum{Add: image, Descriptor: v1.Descriptor{Platform: platform}})
	}
	return index, nil
}

// pushImage signs in with REGISTRY_USER and REGISTRY_PASSWORD. Only a final release is also tagged latest.
func pushImage(ctx context.Context, repository string, binaries []binary) error {
	index, err := newIndex(binaries)
	if err != nil {
		return err
	}

	version := binaries[0].version
	tagNames := []string{version}
	if isFinal := !strings.Contains(version, "-"); isFinal {
		tagNames = append(tagNames, "latest")
	}

	login := &authn.Basic{Username: os.Getenv("REGISTRY_USER"), Password: os.Getenv("REGISTRY_PASSWORD")}
	for _, tagName := range tagNames {
		tag, err := name.NewTag(repository + ":" + tagName)
		if err != nil {
			return err
		}
		if err := remote.WriteIndex(tag, index, remote.WithAuth(login), remote.WithContext(ctx)); err != nil {
			return err
		}
		fmt.Println("pushed", tag)
	}
	return nil
}
