package modal_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	pb "github.com/modal-labs/modal-client/go/proto/modal_proto"
	"google.golang.org/protobuf/testing/protocmp"

	"github.com/nebula-gitops/nebula/providers"
	"github.com/nebula-gitops/nebula/providers/internal/conformance"
	standin "github.com/nebula-gitops/nebula/test/standin/modal"
)

// withMounts returns a workload that runs a script. That finds the volume of /data at data.
func withMounts(script string, mounts ...providers.Mount) providers.Workload {
	return providers.Workload{Image: "busybox", Command: []string{"sh", "-c", script}, Mounts: mounts}
}

// runWith returns what a script has printed by its end.
func (f *fixture) runWith(script string, mount providers.Mount) string {
	f.Helper()
	ref := f.Start(withMounts(script, mount))
	f.Await(ref, providers.Ended)
	return f.Output(ref)
}

// startWriter returns once a script has run, in a sandbox that stays.
func (f *fixture) startWriter(script string, mount providers.Mount) providers.Ref {
	f.Helper()
	ref := f.Start(withMounts(script+"; echo done; exec sleep 600", mount))
	f.Until(func() bool { return f.Output(ref) == "done\n" })
	return ref
}

func TestTheMountsAreWhatTheWorkloadAsksFor(t *testing.T) {
	f := newParallelFixture(t)
	data := f.createVolume()
	models := f.createVolume()
	ref := f.Start(withMounts("exec sleep 600",
		providers.Mount{Volume: data, Path: "/data", SubPath: "."},
		providers.Mount{Volume: models, Path: "/root/models", SubPath: "llama/8b", ReadOnly: true}))

	want := []*pb.VolumeMount{
		pb.VolumeMount_builder{VolumeId: data.ID, MountPath: "/data", AllowBackgroundCommits: true}.Build(),
		pb.VolumeMount_builder{
			VolumeId: models.ID, MountPath: "/root/models", AllowBackgroundCommits: true, SubPath: new("/llama/8b"), ReadOnly: true,
		}.Build(),
	}
	if diff := cmp.Diff(want, f.newest().Definition.GetVolumeMounts(), protocmp.Transform()); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}

	f.OK(f.Terminate(t.Context(), ref, 0))
	for i, record := range f.cloud.Engine.Storage.Volumes() {
		if len(record.Uses) != 1 || record.Uses[0].Machine != ref.ID || record.Uses[0].ReadOnly != want[i].GetReadOnly() || record.InUse() {
			t.Errorf("Modal's record is %+v", record)
		}
	}
}

func TestAMountThatModalCannotMakeBuysNothing(t *testing.T) {
	f := newParallelFixture(t)
	volume := f.createVolume()
	byName := providers.VolumeRef{ID: f.cloud.Volumes()[0].Name}
	for text, mounts := range map[string][]providers.Mount{
		"no volume at /:":                       {{Volume: volume, Path: "/"}},
		"no volume at /root:":                   {{Volume: volume, Path: "/root"}},
		"no volume at /tmp:":                    {{Volume: volume, Path: "/tmp"}},
		"leads out":                             {{Volume: volume, Path: "/data", SubPath: "../other"}},
		"only one path":                         {{Volume: volume, Path: "/a", SubPath: "a"}, {Volume: byName, Path: "/b", SubPath: "b"}},
		`"/a": the provider has no such volume`: {{Volume: providers.VolumeRef{ID: "typo"}, Path: "/a"}},
		`"/b": the provider has no such volume`: {{Volume: conformance.NewVolumeRef(installUID, ""), Path: "/b"}},
	} {
		_, err := f.Launch(t.Context(), conformance.NewRef(), withMounts("true", mounts...))
		f.Refused(err, providers.BadWorkload, text)
	}
	if f.cloud.Calls("SandboxCreate") > 0 || len(f.cloud.Volumes()) != 1 {
		t.Errorf("Modal has %+v and %+v", f.cloud.Sandboxes(), f.cloud.Volumes())
	}
}

func TestAnImageWithFilesAtTheMountPathFailsWithThatPath(t *testing.T) {
	f := newFixture(t)
	f.withAgent()
	f.cloud.Set(func(s *standin.Settings) {
		s.Registry["busybox"] = standin.Image{Files: []string{"/root/.cache/pip/wheel"}}
	})
	_, workload := conformance.WithAgent(idle())
	workload.Mounts = []providers.Mount{{Volume: f.createVolume(), Path: "/root/.cache"}}

	got := f.Await(f.Start(workload), providers.Ended)
	if got.Cause != providers.CauseStartError || got.Agent.Boot != "" || !strings.Contains(got.Message, `files at the mountPath "/root/.cache"`) {
		t.Errorf("it is %+v", got)
	}

	workload.Mounts[0].Path = "/root/.cache/models"
	f.AwaitRecord(f.Start(workload), conformance.Dialable)
}

func TestASandboxWhoseVolumeWentWhileItWasQueuedNeverStarts(t *testing.T) {
	f := newParallelFixture(t)
	volume := f.createVolume()
	f.cloud.Set(func(s *standin.Settings) { s.Full = true })
	ref := f.Start(withMounts("echo ran", providers.Mount{Volume: volume, Path: "/data"}))
	f.OK(f.cloud.RemoveVolume(volume.ID))
	f.cloud.Set(func(s *standin.Settings) { s.Full = false })

	if got := f.Record(ref); got.Cause != providers.CauseStartError || f.Output(ref) != "" {
		t.Errorf("it is %+v", got)
	}
}

func TestADeleteUnderARunningSandboxIsAllowedAndRecorded(t *testing.T) {
	f := newParallelFixture(t)
	volume := f.createVolume()
	ref := f.Start(withMounts("exec sleep 600", providers.Mount{Volume: volume, Path: "/data"}))
	f.OK(f.store().DeleteVolume(t.Context(), volume))

	record := f.cloud.Engine.Storage.Volumes()[0]
	if record.DeletedAt.IsZero() || !record.InUse() || f.Record(ref).State != providers.Running {
		t.Errorf("Modal's record is %+v", record)
	}
}

func TestWritesAreCommittedInTheBackgroundAndAtTheEnd(t *testing.T) {
	f := newParallelFixture(t)
	mount := providers.Mount{Volume: f.createVolume(), Path: "/data"}
	committed := func(name string) string {
		content, _ := os.ReadFile(filepath.Join(f.cloud.Volumes()[0].Dir, name))
		return string(content)
	}

	f.startWriter("echo 1 > data/early", mount)
	f.Until(func() bool { return committed("early") == "1\n" })

	f.runWith("mkdir data/run; mv data/early data/run/step; ln -s run/step data/latest", mount)
	if committed("latest") != "1\n" || committed("early") != "" {
		t.Errorf("the link leads to %q, and the old name has %q", committed("latest"), committed("early"))
	}

	mount.ReadOnly = true
	f.runWith("echo 2 > data/run/step", mount)
	if got := committed("run/step"); got != "1\n" {
		t.Errorf("after a read-only mount the file has %q", got)
	}
}

func TestASandboxSeesNoLaterWriterAndTheLastWriterWins(t *testing.T) {
	f := newParallelFixture(t)
	mount := providers.Mount{Volume: f.createVolume(), Path: "/data"}
	signal := filepath.Join(t.TempDir(), "go")
	first := f.Start(withMounts("until [ -e '"+signal+"' ]; do sleep 0.05; done; ls data/; echo first >> data/shared", mount))
	f.runWith("echo second >> data/shared; echo second > data/own", mount)

	f.OK(os.WriteFile(signal, nil, 0o600))
	f.Await(first, providers.Ended)
	if seen := f.Output(first); seen != "" {
		t.Errorf("the first sandbox saw %q", seen)
	}
	if got := f.runWith("cat data/shared data/own", mount); got != "first\nsecond\n" {
		t.Errorf("a new sandbox read %q", got)
	}
}
