package main

import (
	"fmt"
	"io"
	"log"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/validate"
)

func ok(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestTheImageIsTheDockerfilesWhetherWrittenOrPushed(t *testing.T) {
	arm := binary{os: "linux", arch: "arm64", version: "v1.2.3", content: []byte("a program")}
	amd := binary{os: "linux", arch: "amd64", version: "v1.2.3", content: []byte("another")}

	path := filepath.Join(t.TempDir(), "image.tar")
	ok(t, writeImage(path, arm))
	written, err := tarball.ImageFromPath(path, nil)
	ok(t, err)
	ok(t, validate.Image(written))

	config, err := written.ConfigFile()
	ok(t, err)
	dockerfile, err := os.ReadFile("../../Dockerfile")
	ok(t, err)
	want := fmt.Sprintf("FROM scratch\nCOPY --from=build /out/ /usr/bin/\nUSER %s\nENV %s\nENTRYPOINT %q\n",
		config.Config.User, config.Config.Env[0], config.Config.Entrypoint)
	if !strings.HasSuffix(string(dockerfile), want) {
		t.Errorf("the Dockerfile does not end in:\n%s", want)
	}

	server := httptest.NewServer(registry.New(registry.Logger(log.New(io.Discard, "", 0))))
	defer server.Close()
	repository := strings.TrimPrefix(server.URL, "http://") + "/nebula"
	ok(t, pushImage(t.Context(), repository, []binary{amd, arm}))

	latest, err := name.NewTag(repository + ":latest")
	ok(t, err)
	pulled, err := remote.Image(latest, remote.WithPlatform(v1.Platform{OS: "linux", Architecture: "arm64"}))
	ok(t, err)
	pulledID, err := pulled.ConfigName()
	ok(t, err)
	writtenID, err := written.ConfigName()
	ok(t, err)
	if pulledID != writtenID {
		t.Errorf("the registry has %s, and the tarball %s", pulledID, writtenID)
	}
}
