//go:build integration

package aws_test

import (
	"errors"
	"net/http"
	"net/url"
	"slices"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/catalog"
	"github.com/nebula-gitops/nebula/providers"
	"github.com/nebula-gitops/nebula/providers/internal/conformance"
	standin "github.com/nebula-gitops/nebula/test/standin/ec2"
)

func (f *fixture) store() providers.VolumeStore { return f.Provider.(providers.VolumeStore) }

func (f *fixture) attach(instance providers.Ref, volumes ...providers.VolumeRef) error {
	return f.Provider.(providers.VolumeAttacher).AttachVolumes(f.Context(), instance, volumes)
}

func (f *fixture) create(ref providers.VolumeRef) (providers.Volume, error) {
	return f.store().CreateVolume(f.Context(), ref, conformance.VolumeFor("aws", script("")))
}

// newVolume makes one in a zone of us-east-1.
func (f *fixture) newVolume(zone string) providers.VolumeRef {
	f.Helper()
	ref := conformance.NewVolumeRef("ours", "us-east-1")
	ref.Zone = zone
	volume, err := f.create(ref)
	f.OK(err)
	return volume.VolumeRef
}

// imported returns the ref that a manager stores for a volume of the account's owner.
func (f *fixture) imported(content standin.Content) providers.VolumeRef {
	f.Helper()
	volume, err := f.store().GetVolume(f.Context(), providers.VolumeRef{ID: f.cloud.AddVolume("us-east-1b", 5, content).ID})
	f.OK(err)
	return volume.VolumeRef
}

// onEBS returns the stand-in's own record.
func (f *fixture) onEBS(ref providers.VolumeRef) standin.Volume {
	f.Helper()
	all := f.cloud.Volumes()
	at := slices.IndexFunc(all, func(v standin.Volume) bool { return v.ID == ref.ID })
	if at < 0 {
		f.Fatal("EC2 never had", ref)
	}
	return all[at]
}

// removeVolumes waits until each case's volumes are free, and deletes them.
func (f *fixture) removeVolumes() {
	for _, volume := range f.cloud.Engine.Storage.Volumes() {
		if volume.DeletedAt.IsZero() {
			f.Until(func() bool { return f.cloud.RemoveVolume(volume.ID) })
		}
	}
}

// mounting returns a workload that has each volume at a path of its own.
func mounting(volumes ...providers.VolumeRef) providers.Workload {
	workload := script(idle)
	for _, volume := range volumes {
		workload.Mounts = append(workload.Mounts, providers.Mount{Volume: volume, Path: "/" + volume.ID})
	}
	return workload
}

func (f *fixture) wantNoVolume(ref providers.VolumeRef) {
	f.Helper()
	if found, err := f.store().GetVolume(f.Context(), ref); !errors.Is(err, providers.ErrNoVolume) {
		f.Errorf("%+v gave %+v, %v", ref, found, err)
	}
}

// wantNoAnswer checks that a volume is neither found nor said to be gone.
func (f *fixture) wantNoAnswer(ref providers.VolumeRef) {
	f.Helper()
	if found, err := f.store().GetVolume(f.Context(), ref); err == nil || errors.Is(err, providers.ErrNoVolume) {
		f.Errorf("%+v gave %+v, %v", ref, found, err)
	}
}

func (f *fixture) volumeZones() {
	f.cloud.Set(func(s *standin.Settings) {
		s.NotOffered = []string{"us-east-1a", "us-east-1d"}
		s.Spot = map[string]string{"g6.12xlarge us-east-1b": "3.1", "g6.12xlarge us-east-1c": "2.2", "g6.12xlarge us-east-1d": "1.3"}
	})
	for _, tc := range []struct {
		region, zone string
		capacity     v1alpha1.CapacityType
		soldOut      []string
		// want is empty for a lack of capacity.
		want string
	}{
		{region: "us", want: "us-east-1b"},
		{region: "us-east-1", capacity: v1alpha1.Spot, want: "us-east-1c"},
		{region: "us-east-1", capacity: v1alpha1.Spot, soldOut: []string{"us-east-1c"}, want: "us-east-1b"},
		{region: "us-east-1", capacity: v1alpha1.Spot, zone: "us-east-1f", want: "us-east-1f"},
		{zone: "eu-west-1b", want: "eu-west-1b"},
		{region: "us-east-1", zone: "us-east-1a"},
		{region: "us-east-1", zone: "us-east-1b", soldOut: []string{"us-east-1b"}},
		{region: "eu", soldOut: []string{"eu-west-1a", "eu-west-1b", "eu-west-1c"}},
	} {
		before := len(f.cloud.Volumes())
		ref := conformance.NewVolumeRef("ours", tc.region)
		ref.Zone = tc.zone
		request := providers.VolumeRequest{SizeGB: 70, AcceleratorID: "g6.12xlarge", CapacityType: tc.capacity, SoldOutZones: tc.soldOut}
		volume, err := f.store().CreateVolume(f.Context(), ref, request)
		if tc.want == "" {
			f.Refused(err, providers.NoCapacity, "g6.12xlarge is sold out")
			if made := f.cloud.Volumes()[before:]; len(made) > 0 {
				f.Error("a refusal made", made)
			}
			continue
		}

		f.OK(err)
		made := f.onEBS(volume.VolumeRef)
		if made.Zone != tc.want || volume.Zone != tc.want || volume.Region != made.Region || volume.Account == "" || volume.CreatedAt.IsZero() {
			f.Errorf("%+v gave %+v", tc, volume)
		}
		if made.SizeGiB != 70 || volume.SizeGB != 70 || made.Request.Get("VolumeType") != "gp3" || made.Request.Get("Encrypted") != "true" {
			f.Error("the request is", made.Request)
		}
	}
}

func (f *fixture) lostCreates() {
	lost := standin.Fault{After: true}
	failed := standin.Fault{Status: http.StatusInternalServerError, Code: "InternalError", After: true}
	limited := standin.Fault{Status: http.StatusServiceUnavailable, Code: "RequestLimitExceeded"}
	for i, faults := range [][]standin.Fault{{lost}, {failed, lost}, {lost, limited, limited}} {
		before := len(f.cloud.Volumes())
		ref := conformance.NewVolumeRef("ours", "us")
		f.cloud.Fail("CreateVolume", faults...)
		_, err := f.create(ref)
		if i < 2 {
			f.OK(err)
		} else {
			f.Unknown(err)
		}
		found, err := f.store().GetVolume(f.Context(), ref)
		if made := f.cloud.Volumes()[before:]; err != nil || len(made) != 1 || found.ID != made[0].ID {
			f.Errorf("%v made %v, and then it found %+v, %v", faults, made, found, err)
		}
	}

	for code, kind := range map[string]providers.RefusalKind{
		"VolumeLimitExceeded": providers.QuotaExceeded, "InsufficientVolumeCapacity": providers.NoCapacity,
		"RequestLimitExceeded": providers.Throttled, "AuthFailure": providers.Unauthorized, "InvalidParameterValue": providers.BadWorkload,
	} {
		f.cloud.Fail("CreateVolume", standin.Fault{Status: http.StatusBadRequest, Code: code})
		_, err := f.create(conformance.NewVolumeRef("ours", "us"))
		f.Refused(err, kind, code)
	}
}

func (f *fixture) volumeLists() {
	f.cloud.Set(func(s *standin.Settings) {
		s.Inert = true
		s.PageSize = 2
	})
	f.Start(script(idle))
	ourTag := url.Values{"Action": {"DescribeVolumes"}, "Filter.1.Name": {"tag:nebula-install"}, "Filter.1.Value.1": {"ours"}}
	if roots := f.cloud.Ask("us-east-1", ourTag, "volumeId"); len(roots) == 0 {
		f.Error("there is no root volume with our tag to mistake for a volume")
	}
	near := []providers.VolumeRef{f.newVolume(""), f.newVolume(""), f.newVolume("")}
	far, err := f.create(conformance.NewVolumeRef("ours", "eu"))
	f.OK(err)
	if ref := f.imported(standin.Ext4); ref.Zone != "us-east-1b" || ref.Region != "us-east-1" || ref.Install+ref.Handle != "" {
		f.Errorf("the import is %+v", ref)
	}
	for _, install := range []string{"ours", ""} {
		if list, err := f.store().ListVolumes(f.Context(), install); len(list) != 4 || err != nil {
			f.Errorf("the install %q has %+v, %v", install, list, err)
		}
	}
	f.wantNoVolume(providers.VolumeRef{ID: "vol-*"})
	f.wantNoVolume(providers.VolumeRef{Install: "ours", Handle: "*"})
	f.wantNoVolume(providers.VolumeRef{Install: "theirs", Handle: far.Handle})
	f.wantNoAnswer(providers.VolumeRef{ID: far.ID, Region: "ap"})

	foreign := near[0]
	foreign.Account = "999999999999"
	f.wantNoAnswer(foreign)
	f.Unknown(f.store().DeleteVolume(f.Context(), foreign))
	f.Refused(f.try(mounting(foreign)), providers.BadWorkload, "in the AWS account 999999999999")

	f.cloud.Set(func(s *standin.Settings) { s.Down = "eu-west-1" })
	list, err := f.store().ListVolumes(f.Context(), "ours")
	if gaps, _ := errors.AsType[providers.Gaps](err); len(list) != 3 || len(gaps) != 1 || gaps["eu-west-1"] == nil {
		f.Errorf("with a region down it gave %v, %v", list, err)
	}
	f.wantNoAnswer(providers.VolumeRef{Install: "ours", Handle: far.Handle})
}

func (f *fixture) volumeDeletes() {
	f.cloud.Set(func(s *standin.Settings) { s.SlowVolumes = true })
	volume := f.newVolume("")
	f.Refused(f.store().DeleteVolume(f.Context(), volume), providers.Throttled, "present state")
	f.Refused(f.store().DeleteVolume(f.Context(), providers.VolumeRef{Install: "ours", Handle: volume.Handle}), providers.BadWorkload, "not the id")

	f.cloud.Set(func(s *standin.Settings) { s.SlowVolumes = false })
	denied := standin.Fault{Status: http.StatusForbidden, Code: "UnauthorizedOperation"}
	f.cloud.Fail("DeleteVolume", denied)
	f.Refused(f.store().DeleteVolume(f.Context(), volume), providers.BadWorkload, "the tag nebula-volume")

	f.Log("a volume that EC2 does not show yet is deleted all the same")
	f.cloud.Set(func(s *standin.Settings) { *s = standin.Settings{SlowVolumes: true, LaggingVolumes: true} })
	f.OK(f.store().DeleteVolume(f.Context(), volume))
	f.cloud.Set(func(s *standin.Settings) { s.LaggingVolumes = false })
	f.wantNoVolume(volume)
	f.Refused(f.try(mounting(volume)), providers.BadWorkload, "in the state deleting")
	f.OK(f.store().DeleteVolume(f.Context(), volume))
	f.cloud.Fail("DeleteVolume", denied)
	f.OK(f.store().DeleteVolume(f.Context(), volume))
}

func (f *fixture) launchesWithVolumes() {
	f.inert()
	volume := f.newVolume("us-east-1c")
	workload := mounting(volume)
	workload.Region = ""
	f.Start(workload)
	if zone := f.last().Zone; zone != "us-east-1c" {
		f.Error("it is in", zone)
	}

	before := len(f.cloud.Machines())
	f.cloud.Set(func(s *standin.Settings) { s.SoldOut = []string{"us-east-1c"} })
	f.Refused(f.try(workload), providers.NoCapacity, "InsufficientInstanceCapacity")
	f.cloud.Set(func(s *standin.Settings) { s.SoldOut = nil })
	f.Refused(f.try(mounting(volume, f.newVolume("us-east-1a"))), providers.BadWorkload, "us-east-1a and us-east-1c")

	fresh := mounting(f.imported(standin.Empty))
	fresh.Mounts[0].NeverUsed = true
	f.Refused(f.try(fresh), providers.BadWorkload, "will not format it")
	fresh.Mounts[0].Volume = volume
	f.cloud.Set(func(s *standin.Settings) { s.LaggingVolumes = true })
	f.Refused(f.try(fresh), providers.Throttled, "does not show the new volume")
	f.Refused(f.try(workload), providers.BadWorkload, "is gone")
	f.cloud.Set(func(s *standin.Settings) { s.LaggingVolumes = false })
	fresh.Mounts[0].SubPath = "../up"
	f.Refused(f.try(fresh), providers.BadWorkload, "leads out")

	inZoneA := url.Values{"Action": {"DescribeSubnets"}, "Filter.1.Name": {"availability-zone"}, "Filter.1.Value.1": {"us-east-1a"}}
	f.secret["NEBULA_AWS_SUBNETS"] = []byte(f.cloud.Ask("us-east-1", inZoneA, "subnetId")[0])
	f.Provider = f.open(later(0))
	f.Refused(f.try(workload), providers.BadWorkload, "us-east-1c has no subnet")
	f.secret["NEBULA_AWS_REGIONS"] = []byte("eu-west-1")
	_, err := f.open(later(0)).Launch(f.Context(), conformance.NewRef(), workload)
	delete(f.secret, "NEBULA_AWS_REGIONS")
	f.Refused(err, providers.BadWorkload, "us-east-1 is not enabled")
	if made := f.cloud.Machines()[before:]; len(made) > 0 {
		f.Error("a refusal made", made)
	}
}

func (f *fixture) attachments() {
	var volumes []providers.VolumeRef
	for range catalog.VolumesPerMachine("aws") {
		volumes = append(volumes, f.newVolume("us-east-1b"))
	}
	f.Refused(f.try(mounting(append(volumes, f.newVolume("us-east-1b"))...)), providers.BadWorkload, "an instance can have")

	f.cloud.Set(func(s *standin.Settings) { *s = standin.Settings{Inert: true, Pending: true, Lagging: true} })
	first := f.Start(mounting(volumes...))
	f.Refused(f.attach(first, volumes...), providers.Throttled, "does not show the instance")
	f.cloud.Set(func(s *standin.Settings) { s.Lagging = false })
	f.Refused(f.attach(first, volumes...), providers.Throttled, "the instance is pending")

	f.cloud.Set(func(s *standin.Settings) { *s = standin.Settings{Inert: true, SlowVolumes: true, SlowShutdown: true} })
	f.cloud.Fail("AttachVolume", standin.Fault{After: true})
	f.Refused(f.attach(first, volumes...), providers.Throttled, volumes[0].ID)
	sent := f.cloud.Calls("ec2:AttachVolume")
	f.Refused(f.attach(first, volumes...), providers.Throttled, "not attached yet")
	f.cloud.Set(func(s *standin.Settings) { s.SlowVolumes = false })
	f.OK(f.attach(first, volumes...))
	f.OK(f.attach(first, volumes...))

	shared := volumes[0]
	f.Refused(f.try(mounting(shared)), providers.Throttled, "still attached to "+first.ID)
	f.OK(f.Terminate(f.Context(), first, 0))
	second := f.Start(mounting(shared))
	f.Refused(f.attach(second, shared), providers.Throttled, "still attached to "+first.ID)
	f.Refused(f.store().DeleteVolume(f.Context(), shared), providers.Throttled, "still attached")
	if more := f.cloud.Calls("ec2:AttachVolume") - sent; more > 0 {
		f.Errorf("it sent %d calls that it had no need of", more)
	}

	f.cloud.Set(func(s *standin.Settings) { s.SlowShutdown = false })
	f.OK(f.Provider.(providers.Keeper).Forget(f.Context(), first))
	f.Until(func() bool { return f.attach(second, shared) == nil })
	if holder := f.onEBS(shared).Machine; holder != second.ID {
		f.Error("it is attached to", holder)
	}
	if list, err := f.store().ListVolumes(f.Context(), "ours"); len(list) != len(volumes)+1 {
		f.Errorf("after their machine's end the volumes are %+v, %v", list, err)
	}

	f.cloud.Fail("AttachVolume", standin.Fault{Status: http.StatusBadRequest, Code: "AttachmentLimitExceeded"})
	f.Refused(f.attach(second, shared, volumes[1]), providers.BadWorkload, "AttachmentLimitExceeded")

	f.cloud.Ask("us-east-1", url.Values{"Action": {"DeleteTags"}, "ResourceId.1": {second.ID}, "Tag.1.Key": {"nebula-claim"}}, "return")
	f.Refused(f.try(mounting(shared)), providers.BadWorkload, "not Nebula's")
	f.cloud.End(second.ID, standin.SpotInterruption)
}

// oldPolicy is an install whose manager has none of the rights that only volumes need.
func (f *fixture) oldPolicy() {
	volume := f.newVolume("")
	denied := []string{"ec2:AttachVolume", "ec2:CreateVolume", "ec2:DeleteVolume", "ec2:DescribeInstanceTypeOfferings", "ec2:DescribeVolumes"}
	f.cloud.Set(func(s *standin.Settings) { s.Denied = denied })

	ref := f.Await(f.Start(script("exit 0")), providers.Ended).Ref
	f.OK(f.Provider.(providers.Keeper).Forget(f.Context(), ref))
	kept, err := f.Provider.(providers.Keeper).Kept(f.Context(), "ours")
	if err != nil || len(kept) > 0 {
		f.Error(kept, err)
	}

	f.Log("no refusal may be of a kind that blocks other Pods")
	_, err = f.create(conformance.NewVolumeRef("ours", ""))
	f.Refused(err, providers.BadWorkload, "need the right ec2:DescribeInstanceTypeOfferings")
	_, err = f.store().ListVolumes(f.Context(), "ours")
	f.Refused(err, providers.BadWorkload, "need the right ec2:DescribeVolumes")
	f.Refused(f.try(mounting(volume)), providers.BadWorkload, "need the right ec2:DescribeVolumes")
	f.wantNoAnswer(volume)
}

func (f *fixture) unusualImports() {
	f.withAgent()
	ref := f.imported(standin.Ext4)
	for kind, want := range map[string]string{"gp3": "", "io2": "io2"} {
		f.cloud.ChangeVolume(ref.ID, func(v *standin.Volume) { v.Type = kind })
		if found, err := f.store().GetVolume(f.Context(), ref); err != nil || found.OtherType != want {
			f.Errorf("a volume of the type %s is %+v, %v", kind, found, err)
		}
	}

	f.cloud.ChangeVolume(ref.ID, func(v *standin.Volume) { v.HeldByService = true })
	f.Refused(f.try(mounting(ref)), providers.BadWorkload, "attached to an AWS service")
	f.cloud.ChangeVolume(ref.ID, func(v *standin.Volume) { v.HeldByService = false })
}
