package runpod_test

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"k8s.io/utils/clock"

	"github.com/nebula-gitops/nebula/catalog"
	"github.com/nebula-gitops/nebula/providers"
	"github.com/nebula-gitops/nebula/providers/internal/conformance"
	standin "github.com/nebula-gitops/nebula/test/standin/runpod"
)

func mounting(volume providers.VolumeRef) providers.Workload {
	workload := agentsMachine()
	workload.Mounts = []providers.Mount{{Volume: volume, Path: "/data"}}
	return workload
}

// volumeFiles returns each name in the first volume, with what that file has.
func (f *fixture) volumeFiles() string {
	dir := f.cloud.Engine.Storage.Volumes()[0].Dir
	entries, err := os.ReadDir(dir)
	f.OK(err)
	var listing strings.Builder
	for _, entry := range entries {
		text, _ := os.ReadFile(filepath.Join(dir, entry.Name()))
		fmt.Fprintf(&listing, "%s: %s", entry.Name(), text)
	}
	return listing.String()
}

// replaceProgram gives the last pod's script another program of a name.
func (f *fixture) replaceProgram(name, script string) {
	path := filepath.Join(f.last().Dir, "bin", name)
	f.OK(os.WriteFile(path+".new", []byte("#!/bin/sh\n"+script+"\n"), 0o700))
	f.OK(os.Rename(path+".new", path))
}

// restartAt restarts the last pod's container, whose script finds the clock standing at a time.
func (f *fixture) restartAt(now time.Time) {
	f.replaceProgram("date", fmt.Sprint("echo ", now.Unix()))
	before := f.last()
	f.cloud.Disturb(before.ID, "RUNNING")
	f.Until(func() bool { return f.last().Starts > before.Starts })
}

// runOnVolume starts a script that notes its run on a new volume, and returns the first boot's record and its deadline.
func (f *fixture) runOnVolume(rest string, finishes bool) (providers.Instance, time.Time) {
	f.withAgent()
	key, workload := conformance.WithAgent(mounting(f.newVolume("")))
	first := f.AwaitRecord(f.Start(workload), conformance.Dialable)
	f.OK(key.Start(first.Agent, "echo ran >>data/journal; "+rest))
	f.awaitListed(first.Ref, func(i providers.Instance) bool {
		return f.volumeFiles() == "journal: ran\n" && i.Agent.Run != nil && conformance.Finished(i) == finishes
	})
	return first, workload.Agent.StartBy
}

func TestAPodGoesToItsVolumeAndPaysForNoOther(t *testing.T) {
	f := newFixture(t)
	f.withAgent()
	volume := f.newVolume("eu-is-1")
	workload := mounting(volume)
	workload.Region = "us"
	workload.Mounts[0].Path = "/it's $(my) data"
	var approved catalog.Extras
	workload.Approve = func(_ catalog.Rate, extras catalog.Extras) error {
		approved = extras
		return nil
	}

	instance, _ := f.StartAgent(workload)
	request := f.last().Request
	want := []standin.NetworkMount{{VolumeID: volume.ID, Path: "/it's $(my) data"}}
	if !slices.Equal(request.DataCenterIDs, []string{"EUR-IS-1"}) || !slices.Equal(request.Mounts.Network, want) {
		t.Errorf("it asked for %+v in %v", request.Mounts, request.DataCenterIDs)
	}
	if instance.Extras.DiskGB != 50 || approved != instance.Extras {
		t.Errorf("it was approved for %+v, and has %+v", approved, instance.Extras)
	}
}

func TestAMountThatRunPodCannotMakeIsRefused(t *testing.T) {
	f := newFixture(t)
	f.withAgent()
	volume := f.newVolume("eu-ro-1")
	launch := func(change func(*providers.Workload)) error {
		_, workload := conformance.WithAgent(mounting(volume))
		change(&workload)
		_, err := f.Launch(t.Context(), conformance.NewRef(), workload)
		return err
	}
	for message, change := range map[string]func(*providers.Workload){
		"subPath":  func(w *providers.Workload) { w.Mounts[0].SubPath = "runs" },
		"readOnly": func(w *providers.Workload) { w.Mounts[0].ReadOnly = true },
		"one mountPath": func(w *providers.Workload) {
			w.Mounts = append(w.Mounts, providers.Mount{Volume: volume, Path: "/more"})
		},
		"below /":         func(w *providers.Workload) { w.Mounts[0].Path = "/" },
		"/.nebula":        func(w *providers.Workload) { w.Mounts[0].Path = "/.nebula/volume" },
		"a RunPod secret": func(w *providers.Workload) { w.Mounts[0].Path = "/{{ RUNPOD_SECRET_theirs }}" },
		"no id":           func(w *providers.Workload) { w.Mounts[0].Volume.ID = "" },
		"no such volume":  func(w *providers.Workload) { w.Mounts[0].Volume.ID = "gone" },
		"needs the agent": func(w *providers.Workload) { *w = mounting(volume) },
	} {
		f.Refused(launch(change), providers.BadWorkload, message)
	}

	f.cloud.Fail("GET /network-volumes/{id}", standin.Fault{Status: http.StatusForbidden, Detail: "this API key does not grant storage"})
	f.Refused(launch(func(*providers.Workload) {}), providers.BadWorkload, "does not grant")
	f.cloud.Set(func(s *standin.Settings) { s.SoldOutCenters = []string{"EU-RO-1"} })
	f.Refused(launch(func(*providers.Workload) {}), providers.NoCapacity, "no longer any instances")
	if pods := f.cloud.Pods(); len(pods) > 0 {
		t.Error("a refusal made", pods)
	}
}

func TestTwoPodsWriteToOneVolumeAtOnce(t *testing.T) {
	f := newFixture(t)
	f.withAgent()
	volume := f.newVolume("")
	for _, name := range []string{"a", "b"} {
		instance, key := f.StartAgent(mounting(volume))
		f.OK(key.Start(instance.Agent, "echo ran >data/"+name+"; "+idle))
	}
	f.Until(func() bool { return f.volumeFiles() == "a: ran\nb: ran\n" })
}

func TestNoAgentStartsWithoutItsVolume(t *testing.T) {
	f := newFixture(t)
	f.withAgent()
	f.cloud.Set(func(s *standin.Settings) { s.Unmounted = true })
	_, workload := conformance.WithAgent(mounting(f.newVolume("")))

	last := f.Await(f.Start(workload), providers.Exited)
	if last.Cause != providers.CausePreempted || !strings.Contains(last.Message, "did not mount") || last.Agent.Boot != "" {
		t.Errorf("its record is %+v", last)
	}
}

func TestARestartWithAVolumeRunsNothingAgainAndKeepsTheResult(t *testing.T) {
	for name, tc := range map[string]struct {
		late      bool
		keepsDisk bool
		// newBoot means that an agent starts, which a manager that has pinned the first one never sends the Pod.
		newBoot bool
	}{
		"before the deadline":                {newBoot: true},
		"after the deadline":                 {late: true},
		"with the disk, and without the log": {keepsDisk: true},
	} {
		for rest, finishes := range map[string]bool{idle: false, "exit 6": true} {
			t.Run(name+"/"+rest, func(t *testing.T) {
				f := newFixture(t)
				first, deadline := f.runOnVolume(rest, finishes)
				f.cloud.Set(func(s *standin.Settings) {
					s.RestartKeepsDisk = tc.keepsDisk
					s.RestartWipesLog = tc.keepsDisk
				})
				now := time.Now()
				if tc.late {
					now = deadline.Add(time.Hour)
				}
				f.restartAt(now)

				f.Provider = f.open(clock.RealClock{})
				last := f.AwaitRecord(first.Ref, func(i providers.Instance) bool {
					if tc.newBoot {
						return i.Agent.Run != nil && i.Agent.Boot != first.Agent.Boot
					}
					return exited(i) && i.Cause == providers.CausePreempted
				})
				if last.Agent.Run == nil || last.Agent.Run.Boot != first.Agent.Boot || conformance.Finished(last) != finishes {
					t.Errorf("its record is %+v", last)
				}
				if hasAgent := f.cloud.KillAgent(first.ID); hasAgent != tc.newBoot {
					t.Errorf("an agent runs: %v", hasAgent)
				}
				f.OK(f.Terminate(t.Context(), first.Ref, 0))
				if files := f.volumeFiles(); files != "journal: ran\n" {
					t.Errorf("the volume has %q", files)
				}
			})
		}
	}
}

func TestAPodWithAVolumeStopsItselfAtATimeThatNoRestartMoves(t *testing.T) {
	f := newFixture(t)
	first, deadline := f.runOnVolume("exit 6", true)

	// From here on each wait of the script's is over at once, and only its clock can make it stop.
	f.replaceProgram("sleep", "echo >>rounds")
	for _, after := range []time.Duration{time.Minute, 24 * time.Minute} {
		f.restartAt(deadline.Add(5*time.Hour + after))
		rounds := len(f.file("rounds"))
		f.Until(func() bool { return len(f.file("rounds")) > rounds+100 })
	}
	if f.file("runpodctl") != "" {
		t.Error("it stopped before its time")
	}

	// A container that never lasts through a wait must stop too.
	f.replaceProgram("sleep", "exec tail -f /dev/null")
	f.restartAt(deadline.Add(5*time.Hour + 25*time.Minute))
	f.Until(func() bool { return f.file("runpodctl") == "pod stop "+first.ID+"\n" })
}

func TestALongWaitAfterARestartLeavesTheResultInTheLogsTail(t *testing.T) {
	f := newFixture(t)
	first, deadline := f.runOnVolume("seq 1000; exit 6", true)
	f.replaceProgram("sleep", "echo >>rounds")
	f.restartAt(deadline.Add(time.Hour))
	f.Until(func() bool { return len(f.file("rounds")) > 200 })
	f.cloud.Disturb(first.ID, "EXITED")

	f.Provider = f.open(clock.RealClock{})
	if last := f.Await(first.Ref, providers.Exited); !conformance.Finished(last) || *last.Agent.Run.Code != 6 {
		t.Errorf("its record is %+v", last)
	}
}
