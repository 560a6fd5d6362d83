package runpod_test

import (
	"errors"
	"net/http"
	"testing"
	"time"

	"k8s.io/utils/clock"

	"github.com/nebula-gitops/nebula/providers"
	"github.com/nebula-gitops/nebula/providers/internal/conformance"
	"github.com/nebula-gitops/nebula/providers/runpod"
	standin "github.com/nebula-gitops/nebula/test/standin/runpod"
)

const createVolumeRoute = "POST /network-volumes"

func (f *fixture) store() providers.VolumeStore { return f.Provider.(providers.VolumeStore) }

func volumeRequest() providers.VolumeRequest {
	return conformance.VolumeFor(runpod.Name, agentsMachine())
}

func (f *fixture) tryVolume(ref providers.VolumeRef) (providers.Volume, error) {
	return f.store().CreateVolume(f.Context(), ref, volumeRequest())
}

func (f *fixture) newVolume(region string) providers.VolumeRef {
	f.Helper()
	volume, err := f.tryVolume(conformance.NewVolumeRef("ours", region))
	f.OK(err)
	return volume.VolumeRef
}

// mayExist checks that an error says nothing of whether a volume exists.
func (f *fixture) mayExist(err error) {
	f.Helper()
	if err == nil || errors.Is(err, providers.ErrNoVolume) {
		f.Errorf("got %v, want a failure", err)
	}
}

func TestTheVolumeIsWhatWasAskedFor(t *testing.T) {
	f := newFixture(t)
	ref := conformance.NewVolumeRef("ours", "eu")
	request := volumeRequest()
	request.SizeGB = 250
	volume, err := f.store().CreateVolume(t.Context(), ref, request)
	f.OK(err)

	made := f.cloud.NetworkVolumes()[0]
	if made.Name != "nebula_ours_"+ref.Handle || made.Size != 250 || made.Type != "STANDARD" {
		t.Errorf("RunPod has %+v", made)
	}
	want := providers.VolumeRef{Install: "ours", Handle: ref.Handle, ID: made.ID, Region: "eu-ro-1", Zone: "EU-RO-1", Account: "user_1"}
	if volume.VolumeRef != want || volume.SizeGB != 250 {
		t.Errorf("its record is %+v", volume)
	}
}

func TestAVolumeGoesWhereItsMachineIsLikeliest(t *testing.T) {
	for name, tc := range map[string]struct {
		region       string
		zone         string
		soldOutZones []string
		free         map[string]int
		stockStatus  int
		wantZone     string
		wantRegion   string
		wantRefusal  string
	}{
		"anywhere":              {wantZone: "US-KS-2", wantRegion: "us-ks-2"},
		"the most stock":        {region: "eu", free: map[string]int{"EU-RO-1": 2}, wantZone: "EUR-IS-1", wantRegion: "eu-is-1"},
		"RunPod's own prefix":   {region: "eur-is-1", wantZone: "EUR-IS-1", wantRegion: "eu-is-1"},
		"a reply's region":      {region: "eu-is-1", wantZone: "EUR-IS-1", wantRegion: "eu-is-1"},
		"not a sold-out zone":   {region: "eu", soldOutZones: []string{"EU-RO-1"}, wantZone: "EUR-IS-1", wantRegion: "eu-is-1"},
		"the zone, in any case": {zone: "EUR-IS-1", free: map[string]int{"EUR-IS-1": 0}, wantZone: "EUR-IS-1", wantRegion: "eu-is-1"},
		"no word of stock":      {region: "eu", stockStatus: http.StatusBadGateway, wantZone: "EU-RO-1", wantRegion: "eu-ro-1"},
		"too few GPUs a host":   {region: "us", free: map[string]int{"US-KS-2": 1}, wantRefusal: "2 × NVIDIA H100 80GB HBM3 in stock"},
		"no volumes there":      {region: "us-tx", wantRefusal: "no data centre in us-tx has network volumes"},
		"all sold out":          {region: "us", soldOutZones: []string{"US-KS-2"}, wantRefusal: "sold out"},
		"a sold-out zone":       {zone: "EU-RO-1", soldOutZones: []string{"EU-RO-1"}, wantRefusal: "sold out"},
		"no such region":        {region: "af", wantRefusal: "no data centre in af"},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			f.cloud.Set(func(s *standin.Settings) { s.FreeGPUs = tc.free })
			f.cloud.Fail("GET /catalog/gpus/{id}", standin.Fault{Status: tc.stockStatus, Pass: tc.stockStatus == 0})
			ref := conformance.NewVolumeRef("ours", tc.region)
			ref.Zone = tc.zone
			request := volumeRequest()
			request.SoldOutZones = tc.soldOutZones

			volume, err := f.store().CreateVolume(t.Context(), ref, request)
			if tc.wantRefusal == "" {
				f.OK(err)
			} else {
				f.Refused(err, providers.NoCapacity, tc.wantRefusal)
			}
			created := f.cloud.Calls(createVolumeRoute) > 0
			if volume.Zone != tc.wantZone || volume.Region != tc.wantRegion || created != (err == nil) {
				t.Errorf("got %+v, and RunPod has %+v", volume, f.cloud.NetworkVolumes())
			}
		})
	}
}

func TestAVolumeThatWasMadeBehindAnErrorIsFoundAndHasNoTwin(t *testing.T) {
	f := newFixture(t)
	for i, status := range []int{http.StatusInternalServerError, http.StatusFound, http.StatusOK, 0} {
		f.cloud.Fail(createVolumeRoute, standin.Fault{Status: status, After: true})
		ref := conformance.NewVolumeRef("ours", "")
		_, err := f.tryVolume(ref)
		f.Unknown(err)

		found, err := f.store().GetVolume(t.Context(), ref)
		f.OK(err)
		if made := f.cloud.NetworkVolumes(); len(made) != i+1 || found.ID != made[i].ID {
			t.Errorf("after %d it found %+v among %+v", status, found, made)
		}
	}
}

func TestAVolumesRefusalsAreToldApart(t *testing.T) {
	f := newFixture(t)
	for fault, kind := range map[standin.Fault]providers.RefusalKind{
		{Status: 400, Detail: "the data center is full"}:             providers.NoCapacity,
		{Status: 400, Detail: "a rule is broken"}:                    providers.BadWorkload,
		{Status: 401, Detail: "invalid API key"}:                     providers.Unauthorized,
		{Status: 402, Detail: "add funds"}:                           providers.NoBalance,
		{Status: 403, Detail: "this API key does not grant storage"}: providers.BadWorkload,
		{Status: 422, Detail: "too large"}:                           providers.BadWorkload,
		{Status: 429, Detail: "slow down"}:                           providers.Throttled,
	} {
		f.cloud.Fail(createVolumeRoute, fault)
		_, err := f.tryVolume(conformance.NewVolumeRef("ours", ""))
		f.Refused(err, kind, fault.Detail)
	}

	f.cloud.Fail("GET /catalog/datacenters", standin.Fault{Status: http.StatusBadGateway})
	_, err := f.tryVolume(conformance.NewVolumeRef("ours", ""))
	f.Refused(err, providers.NoCapacity, "502")
}

func TestAListOfVolumesIsWholeAndShowsTwins(t *testing.T) {
	f := newFixture(t)
	f.cloud.Set(func(s *standin.Settings) { s.PageSize = 2 })
	ref := f.newVolume("")
	twin := f.cloud.AddVolume("nebula_ours_"+ref.Handle, "EU-RO-1", 10)
	for _, name := range []string{"weights", "nebula_ours_", "nebula_ours_a_b"} {
		f.cloud.AddVolume(name, "EU-RO-1", 10)
	}

	list, err := f.store().ListVolumes(t.Context(), "")
	f.OK(err)
	if len(list) != 2 || list[0].ID != twin || list[0].Handle != ref.Handle || list[1].VolumeRef != ref {
		t.Errorf("the list is %+v", list)
	}
	byHandle := providers.VolumeRef{Install: "ours", Handle: ref.Handle}
	if found, err := f.store().GetVolume(t.Context(), byHandle); found.ID != min(twin, ref.ID) {
		t.Errorf("by its handle it is %+v, %v", found, err)
	}

	for _, status := range []int{http.StatusInternalServerError, http.StatusNotFound, http.StatusForbidden, http.StatusOK} {
		f.cloud.Fail("GET /network-volumes", standin.Fault{Pass: true}, standin.Fault{Status: status})
		_, err := f.store().GetVolume(t.Context(), byHandle)
		f.mayExist(err)
	}
}

func TestAnImportIsFoundByItsIDAlone(t *testing.T) {
	f := newFixture(t)
	id := f.cloud.AddVolume("weights", "EUR-IS-1", 500)
	found, err := f.store().GetVolume(t.Context(), providers.VolumeRef{Install: "ours", Handle: "weights", ID: id})
	f.OK(err)
	if want := (providers.VolumeRef{ID: id, Region: "eu-is-1", Zone: "EUR-IS-1", Account: "user_1"}); found != (providers.Volume{VolumeRef: want, SizeGB: 500}) {
		t.Errorf("its record is %+v", found)
	}

	f.cloud.SetVolumeType(id, "HIGH_PERFORMANCE")
	if found, err := f.store().GetVolume(t.Context(), found.VolumeRef); err != nil || found.OtherType != "HIGH_PERFORMANCE" {
		t.Errorf("in another tier it is %+v, %v", found, err)
	}

	if _, err := f.store().GetVolume(t.Context(), providers.VolumeRef{ID: id + "?"}); !errors.Is(err, providers.ErrNoVolume) {
		t.Errorf("a mistyped id got %v", err)
	}
}

func TestAnotherAccountsKeyNeitherDeletesAVolumeNorTakesItForGone(t *testing.T) {
	f := newFixture(t)
	f.withAgent()
	ref := f.newVolume("")
	f.cloud.Set(func(s *standin.Settings) { s.Account = "user_2" })
	f.Provider = f.open(clock.RealClock{})

	_, err := f.store().GetVolume(t.Context(), ref)
	f.mayExist(err)
	f.Unknown(f.store().DeleteVolume(t.Context(), ref))
	_, workload := conformance.WithAgent(mounting(ref))
	_, err = f.Launch(t.Context(), conformance.NewRef(), workload)
	f.Refused(err, providers.BadWorkload, "account user_1")

	// A key that may not read its account can show that a volume is there, and not that it is gone.
	f.cloud.Fail("GET /account", standin.Fault{Status: http.StatusForbidden})
	f.Provider = f.open(clock.RealClock{})
	unseen := ref
	unseen.ID = "unseen"
	_, err = f.store().GetVolume(t.Context(), unseen)
	f.mayExist(err)
	if found, err := f.store().GetVolume(t.Context(), ref); found.VolumeRef != ref {
		t.Errorf("got %+v, %v", found, err)
	}
}

func TestAVolumeIsNotDeletedUntilItsPodIs(t *testing.T) {
	f := newFixture(t)
	f.withAgent()
	ref := f.newVolume("")
	instance, _ := f.StartAgent(mounting(ref))
	f.Refused(f.store().DeleteVolume(t.Context(), ref), providers.Throttled, "from all pods")
	if record := f.cloud.Engine.Storage.Volumes()[0]; !record.InUse() || record.Uses[0].Machine != instance.ID {
		t.Errorf("RunPod's record is %+v", record)
	}
	f.cloud.Disturb(instance.ID, "EXITED")
	f.Refused(f.store().DeleteVolume(t.Context(), ref), providers.Throttled, "from all pods")

	f.OK(f.Terminate(t.Context(), instance.Ref, 0))
	f.Unknown(f.store().DeleteVolume(t.Context(), providers.VolumeRef{Install: ref.Install, Handle: ref.Handle}))
	f.cloud.Fail("DELETE /network-volumes/{id}", standin.Fault{After: true})
	f.Unknown(f.store().DeleteVolume(t.Context(), ref))
	f.OK(f.store().DeleteVolume(t.Context(), ref))
	if record := f.cloud.Engine.Storage.Volumes()[0]; record.InUse() || record.DeletedAt.IsZero() {
		t.Errorf("RunPod's record is %+v", record)
	}
}

func TestVolumesLeaveTheLastCallsToThePodsThatExist(t *testing.T) {
	f := newFixture(t)
	wall := f.limited(standin.Limit{Name: "minute", Calls: 180, Window: time.Minute})
	ref := f.newVolume("")
	var err error
	for i := 0; err == nil && i < 180; i++ {
		_, err = f.store().GetVolume(t.Context(), ref)
	}
	_, createErr := f.tryVolume(conformance.NewVolumeRef("ours", ""))
	_, listErr := f.store().ListVolumes(t.Context(), "ours")
	for _, err := range []error{err, createErr, listErr, f.store().DeleteVolume(t.Context(), ref)} {
		f.Refused(err, providers.Throttled, "kept for")
	}

	_, err = f.List(t.Context(), "ours")
	f.OK(err)
	wall.Step(time.Minute)
	f.OK(f.store().DeleteVolume(t.Context(), ref))
}
