//go:build integration

package aws_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/providers"
	"github.com/nebula-gitops/nebula/providers/internal/conformance"
	standin "github.com/nebula-gitops/nebula/test/standin/ec2"
)

// startWith launches a workload with mounts, and attaches their volumes as a manager does.
func (f *fixture) startWith(workload providers.Workload, mounts ...providers.Mount) providers.Ref {
	f.Helper()
	workload.Mounts = mounts
	ref := f.Start(workload)
	var volumes []providers.VolumeRef
	for _, mount := range mounts {
		if !slices.Contains(volumes, mount.Volume) {
			volumes = append(volumes, mount.Volume)
		}
	}
	f.Until(func() bool { return f.attach(ref, volumes...) == nil || !f.last().Ended.IsZero() })
	return ref
}

// wantUnmounted checks that the last machine ended before its container began, and says why.
func (f *fixture) wantUnmounted(ref providers.Ref, volume providers.VolumeRef, reason string) {
	f.Helper()
	message := f.wantEnded(ref, true, providers.CauseStartError).Message
	if !strings.HasPrefix(message, "a volume could not be mounted: ") || !strings.Contains(message, volume.ID+" "+reason) || f.last().Ran() {
		f.Errorf("the message is %q, want %q", message, reason)
	}
}

func (f *fixture) wantFile(volume providers.VolumeRef, name, want string) {
	f.Helper()
	if got, err := os.ReadFile(filepath.Join(f.onEBS(volume).Dir, name)); string(got) != want {
		f.Errorf("%q has %q, %v; want %q", name, got, err, want)
	}
}

func (f *fixture) mounts() {
	const odd = "it's \"a\",readonly,b:ro $(touch pwned) *\n"
	fresh := f.newVolume("us-east-1b")
	weights := f.imported(standin.XFS)
	dir := f.onEBS(weights).Dir
	f.OK(os.Mkdir(filepath.Join(dir, "v2"), 0o755))
	f.OK(os.WriteFile(filepath.Join(dir, "v2/model"), []byte("weights"), 0o600))
	f.OK(os.Symlink("v2", filepath.Join(dir, "latest")))

	workload := script(`cat model >"./$1/copy" && echo whole >all/file`)
	workload.Args = []string{"--", odd}
	ref := f.startWith(workload,
		providers.Mount{Volume: fresh, Path: "/all", NeverUsed: true},
		providers.Mount{Volume: fresh, Path: "/" + odd, SubPath: "-runs/" + odd, NeverUsed: true},
		providers.Mount{Volume: weights, Path: "/model", SubPath: "latest/model", ReadOnly: true},
	)
	if last := f.Await(ref, providers.Ended); last.ExitCode == nil || *last.ExitCode != 0 {
		f.Fatalf("it ended as %+v, with %q", last, f.Output(ref))
	}
	f.wantFile(fresh, "-runs/"+odd+"/copy", "weights")
	f.wantFile(fresh, "file", "whole\n")

	m := f.last()
	if created := m.File("create"); !strings.Contains(created, `"target=/model",readonly`+"\x00") || strings.Count(created, ",readonly\x00") != 1 {
		f.Errorf("docker create got %q", created)
	}
	if calls := m.File("disks"); strings.Count(calls, "mount -t ") != 2 || !strings.Contains(calls, "mount -t xfs -o rw,nouuid ") {
		f.Error("it ran", calls)
	}
	if !slices.Equal(f.onEBS(fresh).FormattedBy, []string{m.ID}) || len(f.onEBS(weights).FormattedBy) > 0 {
		f.Errorf("the volumes are %+v", f.cloud.Volumes())
	}
	if _, err := os.Stat(filepath.Join(m.Dir, "pwned")); err == nil || strings.Contains(m.UserData(), "pwned") {
		f.Error("a path was not kept as text")
	}
}

func (f *fixture) unmountableVolumes() {
	for _, tc := range []struct {
		content   standin.Content
		neverUsed bool
		reason    string
	}{
		{standin.Empty, false, "has no filesystem"},
		{standin.Unreadable, true, "could not be read: blkid exited with 2"},
		{standin.Ambivalent, true, "could not be read: blkid exited with 8"},
		{standin.Partitioned, true, "has a partition table"},
		{standin.LUKS, true, "holds crypto_LUKS, which is not a filesystem"},
		{standin.Damaged, true, "could not be mounted as ext4"},
	} {
		volume := f.newVolume("")
		f.cloud.SetContent(volume.ID, tc.content)
		ref := f.startWith(script(idle), providers.Mount{Volume: volume, Path: "/data", NeverUsed: tc.neverUsed})
		f.wantUnmounted(ref, volume, tc.reason)
		if after := f.onEBS(volume); len(after.FormattedBy) > 0 {
			f.Errorf("%+v was formatted", tc)
		}
	}

	f.cloud.Set(func(s *standin.Settings) { s.SkipPauses = true })
	absent := f.newVolume("")
	f.wantUnmounted(f.Start(mounting(absent)), absent, "did not appear as an NVMe disk within 600 s")
}

func (f *fixture) linksInSubPaths() {
	outside := f.TempDir()
	for subPath, tc := range map[string]struct{ target, reason string }{
		"link":         {outside, "has a link in the subPath link that leads out"},
		"link/new":     {outside, "has a link in the subPath link/new that leads out"},
		"link/up":      {"..", "has a link in the subPath link/up that leads out"},
		"link/missing": {outside + "/missing", "has a broken link"},
	} {
		volume := f.imported(standin.Ext4)
		f.OK(os.Symlink(tc.target, filepath.Join(f.onEBS(volume).Dir, "link")))
		f.wantUnmounted(f.startWith(script(idle), providers.Mount{Volume: volume, Path: "/data", SubPath: subPath}), volume, tc.reason)
	}
	if made, err := os.ReadDir(outside); err != nil || len(made) > 0 {
		f.Error("outside the volume it made", made, err)
	}
}

// checkpoint has a Spot job that saves its step on the notice, and a second machine that finds it.
func (f *fixture) checkpoint() {
	f.withAgent()
	mount := providers.Mount{Volume: f.newVolume(""), Path: "/data", NeverUsed: true}
	run := func(job string) providers.Ref {
		key, workload := conformance.WithAgent(script(""))
		workload.CapacityType = v1alpha1.Spot
		instance := f.AwaitRecord(f.startWith(workload, mount), conformance.Dialable)
		f.OK(key.Start(instance.Agent, job))
		return instance.Ref
	}

	ref := run(`trap 'sleep 1; echo 41 >data/step; exit 0' TERM; echo yes >up; while :; do sleep 0.1; done`)
	f.Until(func() bool { return f.last().File("up") != "" })
	f.cloud.Warn(ref.ID)
	last := f.Await(ref, providers.Exited)
	root := filepath.Join(f.last().Dir, "nebula/volumes", mount.Volume.ID)
	released := "sync --file-system " + root + "\numount --all-targets " + root + "\n"
	if calls := f.last().File("disks"); last.Cause != providers.CausePreempted || !strings.HasSuffix(calls, released) {
		f.Errorf("it reported %+v after %s", last, calls)
	}
	f.cloud.End(ref.ID, standin.SpotInterruption)

	mount.NeverUsed = false
	f.AwaitRecord(run(`echo $(($(cat data/step) + 1)) >data/next`), conformance.Finished)
	f.wantFile(mount.Volume, "next", "42\n")
}
