package conformance

import (
	"errors"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/apimachinery/pkg/util/uuid"

	"github.com/nebula-gitops/nebula/catalog"
	"github.com/nebula-gitops/nebula/providers"
)

// mountPath is where the cases mount a volume. Their scripts name it from the working directory, which is the machine's root.
const mountPath = "/data"

// NewVolumeRef returns the ref of a volume that is yet to be made, with a handle as long as a manager's.
func NewVolumeRef(install, region string) providers.VolumeRef {
	return providers.VolumeRef{Install: install, Handle: string(uuid.NewUUID()) + "-" + rand.String(5), Region: region}
}

// VolumeFor returns the request for a provider's smallest volume, for a workload's machine.
func VolumeFor(provider string, workload providers.Workload) providers.VolumeRequest {
	// Every provider has a volume that holds one byte.
	size, _ := catalog.VolumeGB(provider, 1)
	return providers.VolumeRequest{SizeGB: size, Shape: workload.Shape, AcceleratorID: workload.AcceleratorID, CapacityType: workload.CapacityType}
}

func (s *suite) store() providers.VolumeStore { return s.Provider.(providers.VolumeStore) }

// createVolume makes a volume that is deleted with the test.
func (s *suite) createVolume(install string) providers.Volume {
	s.Helper()
	ref := NewVolumeRef(install, s.Base.Region)
	var volume providers.Volume
	var err error
	s.until("the volume", func() bool {
		volume, err = s.store().CreateVolume(s.ctx(), ref, VolumeFor(s.Provider.Name(), s.Base))
		return !providers.Refused(err, providers.Throttled)
	})
	s.ok(err)
	s.Cleanup(func() { s.deleteVolume(volume.VolumeRef) })
	if volume.ID == "" || volume.Handle != ref.Handle || volume.Install != install {
		s.Fatalf("the create of %+v returned %+v", ref, volume)
	}
	s.checkAccount(volume.Account)
	return volume
}

// deleteVolume calls DeleteVolume until GetVolume confirms the end.
func (s *suite) deleteVolume(ref providers.VolumeRef) {
	s.Helper()
	s.until("the volume's end", func() bool {
		_ = s.store().DeleteVolume(s.ctx(), ref)
		_, err := s.store().GetVolume(s.ctx(), ref)
		return errors.Is(err, providers.ErrNoVolume)
	})
}

func (s *suite) listsVolume(install string, ref providers.VolumeRef) bool {
	s.Helper()
	list, err := s.store().ListVolumes(s.ctx(), install)
	s.ok(err)
	return slices.ContainsFunc(list, func(volume providers.Volume) bool { return volume.VolumeRef == ref })
}

// attach makes one try, if the provider needs that. The caller waits for the agent, which shows that it has worked.
func (s *suite) attach(instance providers.Instance, workload providers.Workload) {
	attacher, needed := s.Provider.(providers.VolumeAttacher)
	if needed && instance.ID != "" && len(workload.Mounts) > 0 {
		_ = attacher.AttachVolumes(s.ctx(), instance.Ref, []providers.VolumeRef{workload.Mounts[0].Volume})
	}
}

// runWith runs a script on a machine that has one mount, and returns what it printed once that machine has ended.
func (s *suite) runWith(mount providers.Mount, script string) string {
	s.Helper()
	workload := s.Base
	mount.Path = mountPath
	workload.Mounts = []providers.Mount{mount}
	ref := s.runUnderAgent(workload, `[ -d data ] || cd /; printed=$(`+script+`); sync data; echo "printed <$printed>"; `+idle).Ref
	printed := s.awaitCopy(ref, "printed ")
	s.terminate(ref)
	s.forget(ref)
	return strings.Trim(printed, "<>")
}

func testVolumeRecords(s *suite) {
	if _, err := s.store().GetVolume(s.ctx(), NewVolumeRef(s.Install, s.Base.Region)); !errors.Is(err, providers.ErrNoVolume) {
		s.Errorf("GetVolume of an unknown handle returned %v", err)
	}
	ours := s.createVolume(s.Install).VolumeRef
	theirs := s.createVolume(s.Install + "-other").VolumeRef

	s.Provider = s.Reopen()
	s.until("both to be listed", func() bool {
		return s.listsVolume("", ours) && s.listsVolume("", theirs) && s.listsVolume(s.Install, ours)
	})
	if s.listsVolume(s.Install, theirs) {
		s.Error("another install's volume is listed")
	}
	afterLostReply := providers.VolumeRef{Install: s.Install, Handle: ours.Handle, Region: s.Base.Region}
	imported := providers.VolumeRef{Install: s.Install + "-new", Handle: "Any text/at all", ID: ours.ID, Region: ours.Region}
	for _, ref := range []providers.VolumeRef{ours, afterLostReply, imported} {
		if found, err := s.store().GetVolume(s.ctx(), ref); err != nil || found.VolumeRef != ours {
			s.Errorf("GetVolume of %+v returned %+v, %v; want %+v", ref, found, err, ours)
		}
	}

	s.deleteVolume(ours)
	s.ok(s.store().DeleteVolume(s.ctx(), ours))
	s.until("the list to drop it", func() bool { return !s.listsVolume("", ours) })
	if !s.listsVolume("", theirs) {
		s.Error("another volume went with it")
	}
}

func testVolumeKeepsData(s *suite) {
	volume := s.createVolume(s.Install).VolumeRef
	s.runWith(providers.Mount{Volume: volume, NeverUsed: true}, "echo first > data/file")
	// A manager may have died before it could note the use, so the flag alone must not cost the data.
	s.runWith(providers.Mount{Volume: volume, NeverUsed: true}, "echo second >> data/file")
	if got := s.runWith(providers.Mount{Volume: volume}, "echo $(cat data/file) $(ls -A data | grep -v lost+found)"); got != "first second file" {
		s.Errorf("the third machine read %q", got)
	}
	if keeper, keeps := s.Provider.(providers.Keeper); keeps {
		s.until("nothing to be kept", func() bool {
			kept, err := keeper.Kept(s.ctx(), s.Install)
			return err == nil && len(kept) == 0
		})
	}
	if !s.listsVolume(s.Install, volume) {
		s.Error("the volume went with its machines")
	}
}

func testVolumeGone(s *suite) {
	volume := s.createVolume(s.Install).VolumeRef
	s.deleteVolume(volume)
	_, workload := WithAgent(s.Base)
	workload.Mounts = []providers.Mount{{Volume: volume, Path: mountPath}}
	ref := s.newRef()
	s.Cleanup(func() {
		s.terminate(ref)
		s.forget(ref)
	})
	_, err := s.tryLaunch(ref, workload)
	if _, refused := errors.AsType[*providers.Refusal](err); !refused {
		s.Errorf("the launch returned %v, want a refusal", err)
	}
	list, err := s.store().ListVolumes(s.ctx(), s.Install)
	if err != nil || len(list) > 0 {
		s.Errorf("the volumes are %+v, %v", list, err)
	}
}

func testVolumeSubPath(s *suite) {
	volume := s.createVolume(s.Install).VolumeRef
	s.runWith(providers.Mount{Volume: volume, SubPath: "runs/it's 1", NeverUsed: true}, "echo inner > data/file")
	if got := s.runWith(providers.Mount{Volume: volume}, `cat data/runs/it*1/file`); got != "inner" {
		s.Errorf("the whole volume has %q there", got)
	}
}
