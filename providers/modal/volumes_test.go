package modal_test

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	pb "github.com/modal-labs/modal-client/go/proto/modal_proto"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"k8s.io/utils/clock"

	"github.com/nebula-gitops/nebula/providers"
	"github.com/nebula-gitops/nebula/providers/internal/conformance"
	standin "github.com/nebula-gitops/nebula/test/standin/modal"
)

const (
	installUID = "0f8fad5b-d9cb-469f-a165-70867728950e"
	handle     = "ffffffff-fbef-4bef-beff-ffffffffffff-x7k2p"
)

func (f *fixture) store() providers.VolumeStore { return f.Provider.(providers.VolumeStore) }

func (f *fixture) createVolume() providers.VolumeRef {
	f.Helper()
	volume, err := f.store().CreateVolume(f.Context(), conformance.NewVolumeRef(installUID, ""), providers.VolumeRequest{})
	f.OK(err)
	return volume.VolumeRef
}

func (f *fixture) addVolume(name string) standin.Volume {
	f.Helper()
	volume, err := f.cloud.AddVolume(name)
	f.OK(err)
	return volume
}

func (f *fixture) listVolumes(install string) []providers.Volume {
	f.Helper()
	volumes, err := f.store().ListVolumes(f.Context(), install)
	f.OK(err)
	return volumes
}

// notTakenForGone checks that a volume can be neither read nor deleted, with an error that has the text.
func (f *fixture) notTakenForGone(ref providers.VolumeRef, text string) {
	f.Helper()
	_, getErr := f.store().GetVolume(f.Context(), ref)
	for _, err := range []error{getErr, f.store().DeleteVolume(f.Context(), ref)} {
		if err == nil || errors.Is(err, providers.ErrNoVolume) || !strings.Contains(err.Error(), text) {
			f.Errorf("for %+v got %v, want an error with %q", ref, err, text)
		}
	}
	if len(f.cloud.Volumes()) == 0 {
		f.Error("the volume was deleted")
	}
}

func TestANewVolumeIsVersion2AndHasNoPlaceOrSize(t *testing.T) {
	f := newFixture(t)
	ref := providers.VolumeRef{Install: installUID, Handle: handle, Region: "eu"}
	volume, err := f.store().CreateVolume(t.Context(), ref, providers.VolumeRequest{SizeGB: 100})
	f.OK(err)
	if volume.Region != "" || volume.Zone != "" || volume.SizeGB != 0 || volume.Account == "" || volume.CreatedAt.IsZero() {
		t.Errorf("it is %+v", volume)
	}

	// Volumes outlive releases, so the name must never change.
	const name = "nebula_D4-tW9nLRp-hZXCGdyiVDg_______vvS---_________w-x7k2p"
	if made := f.cloud.Volumes()[0]; made.ID != volume.ID || made.Name != name || made.Version != pb.VolumeFsVersion_VOLUME_FS_VERSION_V2 {
		t.Errorf("Modal has %+v", made)
	}
}

func TestAListGivesTheInstallAndTheHandleBack(t *testing.T) {
	f := newFixture(t)
	for _, ref := range []providers.VolumeRef{
		{Install: installUID, Handle: handle},
		{Install: installUID + "-other", Handle: handle},
		{Install: "live-test-0f8fad5b-other", Handle: handle},
		{Install: "ours", Handle: "short"},
		{Install: strings.Repeat("a", 22), Handle: installUID},
	} {
		volume, err := f.store().CreateVolume(t.Context(), ref, providers.VolumeRequest{})
		f.OK(err)
		list := f.listVolumes(ref.Install)
		if len(list) != 1 || list[0] != volume || volume.Install != ref.Install || volume.Handle != ref.Handle {
			t.Errorf("%+v was made as %+v, and listed as %+v", ref, volume, list)
		}
	}
}

func TestWhatNoNameCanCarryIsRefused(t *testing.T) {
	f := newFixture(t)
	for _, ref := range []providers.VolumeRef{
		{Install: installUID + "-too-long", Handle: handle},
		{Install: "a.b", Handle: "c"},
		{Install: "ours", Handle: "Any text/at all"},
		{Install: "ours"},
		{Handle: handle},
	} {
		_, err := f.store().CreateVolume(t.Context(), ref, providers.VolumeRequest{})
		f.Refused(err, providers.BadWorkload, "cannot carry")
		if _, err := f.store().GetVolume(t.Context(), ref); !errors.Is(err, providers.ErrNoVolume) {
			t.Errorf("GetVolume of %+v returned %v", ref, err)
		}
	}
	if made := f.cloud.Volumes(); len(made) > 0 {
		t.Errorf("it made %+v", made)
	}
}

func TestAListReadsEveryPageAndLeavesOutOtherPeoplesVolumes(t *testing.T) {
	f := newFixture(t)
	f.cloud.Set(func(s *standin.Settings) { s.PageSize = 2 })
	oldest := f.createVolume()
	for _, name := range []string{"nebula", "nebula-models", "nebula.models", "nebula..", "nebula." + installUID + ".a", "weights"} {
		f.addVolume(name)
	}
	newest := f.createVolume()
	if list := f.listVolumes(""); len(list) != 2 || list[0].VolumeRef != newest || list[1].VolumeRef != oldest {
		t.Errorf("the list is %+v", list)
	}

	f.cloud.Fail("VolumeList", standin.Fault{}, standin.Fault{Err: status.Error(codes.DataLoss, "no second page")})
	if list, err := f.store().ListVolumes(t.Context(), ""); err == nil || len(list) > 0 {
		t.Errorf("a failed list returned %+v, %v", list, err)
	}
}

func TestAVolumeWhoseReplyWasLostIsFoundByItsHandle(t *testing.T) {
	f := newFixture(t)
	ref := conformance.NewVolumeRef(installUID, "")
	// A second request would be refused, which would say that no volume exists.
	f.cloud.Fail(standin.VolumeCreate,
		standin.Fault{Err: status.Error(codes.Unavailable, "lost"), After: true}, standin.Fault{Err: standin.Throttled(time.Second)})
	_, err := f.store().CreateVolume(t.Context(), ref, providers.VolumeRequest{})
	f.Unknown(err)

	f.cloud.Set(func(s *standin.Settings) { s.Lagging = true })
	f.Provider = f.open(clock.RealClock{})
	found, err := f.store().GetVolume(t.Context(), ref)
	f.OK(err)
	if made := f.cloud.Volumes(); len(made) != 1 || made[0].ID != found.ID || f.cloud.Calls(standin.VolumeCreate) != 1 {
		t.Errorf("it found %+v among %+v", found, made)
	}
}

func TestARefusedVolumeIsNotMade(t *testing.T) {
	f := newFixture(t)
	for kind, answer := range map[providers.RefusalKind]error{
		providers.Throttled:    standin.Throttled(time.Second),
		providers.Unauthorized: status.Error(codes.PermissionDenied, "read-only token"),
		providers.NoBalance:    status.Error(codes.ResourceExhausted, "Spend limit reached"),
		providers.NoCapacity:   status.Error(codes.NotFound, "Environment not found"),
	} {
		f.cloud.Fail(standin.VolumeCreate, standin.Fault{Err: answer})
		ref := conformance.NewVolumeRef(installUID, "")
		_, err := f.store().CreateVolume(t.Context(), ref, providers.VolumeRequest{})
		f.Refused(err, kind, status.Convert(answer).Message())
		if _, err := f.store().GetVolume(t.Context(), ref); !errors.Is(err, providers.ErrNoVolume) {
			t.Errorf("after %s GetVolume returned %v", kind, err)
		}
	}
}

func TestAnImportIsFoundByNameOrByID(t *testing.T) {
	f := newFixture(t)
	account := f.createVolume().Account
	for _, name := range []string{"weights", "vo-ices"} {
		added := f.addVolume(name)
		for _, id := range []string{name, added.ID} {
			found, err := f.store().GetVolume(t.Context(), providers.VolumeRef{Install: installUID, Handle: "any", ID: id})
			if err != nil || found.VolumeRef != (providers.VolumeRef{ID: added.ID, Account: account}) {
				t.Errorf("GetVolume of %s returned %+v, %v", id, found, err)
			}
		}
	}
	for _, id := range []string{"typo", "vo-typo", "not a name", "vo-" + strings.Repeat("a", 22)} {
		if _, err := f.store().GetVolume(t.Context(), providers.VolumeRef{ID: id}); !errors.Is(err, providers.ErrNoVolume) {
			t.Errorf("GetVolume of %s returned %v", id, err)
		}
	}
	if all := f.cloud.Volumes(); len(all) != 3 {
		t.Errorf("the volumes are %+v", all)
	}
}

func TestADeleteSparesANewVolumeOfTheSameName(t *testing.T) {
	f := newFixture(t)
	f.addVolume("weights")
	old, err := f.store().GetVolume(t.Context(), providers.VolumeRef{ID: "weights"})
	f.OK(err)
	f.cloud.Fail("VolumeDelete", standin.Fault{Err: status.Error(codes.Unavailable, "lost"), After: true})
	f.OK(f.store().DeleteVolume(t.Context(), old.VolumeRef))

	successor := f.addVolume("weights")
	f.OK(f.store().DeleteVolume(t.Context(), old.VolumeRef))
	if all := f.cloud.Volumes(); !slices.Equal(all, []standin.Volume{successor}) {
		t.Errorf("the volumes are %+v", all)
	}
}

func TestAVolumeOfAnotherEnvironmentIsNotTakenForGone(t *testing.T) {
	f := newFixture(t)
	ref := f.createVolume()
	f.secret["MODAL_ENVIRONMENT"] = []byte("staging")
	if list := f.listVolumes(""); len(list) > 0 {
		t.Errorf("the other environment lists %+v", list)
	}

	f.notTakenForGone(ref, "put the old ones back")
	f.notTakenForGone(providers.VolumeRef{Install: ref.Install, Handle: ref.Handle, Account: ref.Account}, "put the old ones back")
	f.notTakenForGone(providers.VolumeRef{ID: ref.ID}, "not in the Modal environment")
	_, err := f.Launch(t.Context(), conformance.NewRef(), withMounts("true", providers.Mount{Volume: ref, Path: "/data"}))
	f.Refused(err, providers.BadWorkload, "put the old ones back")

	if staged := f.createVolume(); staged.Account == ref.Account || len(f.listVolumes(installUID)) != 1 {
		t.Errorf("a volume of the other environment is %+v", staged)
	}
}

func TestAVolumeIsNotTakenForGoneWhenModalCannotSay(t *testing.T) {
	f := newFixture(t)
	ref := f.createVolume()
	failTwice := func(method string, code codes.Code) {
		fault := standin.Fault{Err: status.Error(code, "says the stand-in")}
		f.cloud.Fail(method, fault, fault)
	}

	for _, code := range []codes.Code{codes.PermissionDenied, codes.InvalidArgument, codes.DataLoss} {
		failTwice("VolumeGetById", code)
		f.notTakenForGone(ref, "says the stand-in")
	}

	failTwice("VolumeGetOrCreate", codes.NotFound)
	failTwice("EnvironmentGetOrCreate", codes.NotFound)
	f.notTakenForGone(providers.VolumeRef{Install: ref.Install, Handle: ref.Handle}, "no longer has the environment")

	f.secret = token("as-revoked")
	f.Provider = f.open(clock.RealClock{})
	f.notTakenForGone(ref, "refused the credentials")
}
