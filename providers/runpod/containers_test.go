//go:build node

package runpod_test

import (
	"path"
	"strings"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/nebula-gitops/nebula/internal/container"
	"github.com/nebula-gitops/nebula/providers"
	"github.com/nebula-gitops/nebula/providers/internal/conformance"
	"github.com/nebula-gitops/nebula/test/standin/host"
	"github.com/nebula-gitops/nebula/test/standin/registry"
	standin "github.com/nebula-gitops/nebula/test/standin/runpod"
)

// inContainers makes the pods real containers, and returns a workload that has a new volume at a path.
func (f *fixture) inContainers(mountPath string) providers.Workload {
	images, err := registry.Start(f.Context())
	f.OK(err)
	f.Cleanup(images.Close)
	f.withAgent()
	release := host.Publish(f.T, f.program.Path)
	f.secret[providers.AgentURLSetting] = []byte(release.URL)
	f.cloud.Engine.Containers = host.Containers{Runtime: container.Runc, Init: f.program.Path, Internet: []string{release.Address}}

	workload := mounting(f.newVolume(""))
	workload.Mounts[0].Path = mountPath
	workload.Image, err = images.Build(f.Context(), "busybox", v1.Config{})
	f.OK(err)
	return workload
}

func TestContainersHaveTheirVolumeAndLeaveNothingInItAfterARestart(t *testing.T) {
	const mountPath = "/mnt/my $data"
	f := newFixture(t)
	first, key := f.StartAgent(f.inContainers(mountPath))
	f.OK(key.Start(first.Agent, "echo ran >>'"+path.Join(mountPath, "journal")+"'; exit 6"))
	f.awaitListed(first.Ref, conformance.Finished)

	f.cloud.Disturb(first.ID, "RUNNING")
	last := f.awaitListed(first.Ref, func(i providers.Instance) bool { return i.Agent.Boot != first.Agent.Boot })
	if files := f.volumeFiles(); files != "journal: ran\n" || !conformance.Finished(last) {
		t.Errorf("the volume has %q, and the record is %+v", files, last)
	}
}

func TestContainersWithoutTheirVolumeStartNoAgent(t *testing.T) {
	t.Parallel()
	for name, mountPath := range map[string]string{"a folder of the image": "/bin", "nothing": "/data"} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			f.cloud.Set(func(s *standin.Settings) { s.Unmounted = true })
			_, workload := conformance.WithAgent(f.inContainers(mountPath))

			last := f.Await(f.Start(workload), providers.Exited)
			if !strings.Contains(last.Message, "did not mount") || last.Agent.Boot != "" {
				t.Errorf("its record is %+v", last)
			}
		})
	}
}
