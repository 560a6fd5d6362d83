package machine_test

import (
	"testing"
	"time"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/reconciler/internal/machine"
)

func volume(progress machine.Volumes) fact {
	return func(f *machine.Facts, _ time.Time) {
		f.Spec.Volumes = []v1alpha1.ClaimVolume{{Name: "data"}}
		f.Volumes = progress
	}
}

func TestNothingIsBoughtBeforeTheVolumesExist(t *testing.T) {
	const isPending = v1alpha1.StatePending
	made := volume(machine.Volumes{})
	unmade := volume(machine.Volumes{Pending: true})
	refused := volume(machine.Volumes{Pending: true, Refusal: machine.Stop{Reason: v1alpha1.ReasonQuotaExceeded}})
	check(t, []transition{
		{"a new claim waits", fresh(), 0, given(ours, unmade, prepared), waits(isPending, notStarted, recheck)},
		{"also under a new manager, which knows that nothing was sent", fresh(), 0, given(unmade, idempotent), waits(isPending, notStarted, recheck)},
		{"until the pool's launchTimeout", pending(), launchTimeout - time.Second, given(unmade), waits(isPending, notStarted, time.Second)},
		{"and no longer", pending(), launchTimeout, given(unmade), ends(v1alpha1.ReasonLaunchTimeout, notStarted)},
		{"a refused volume is a refused launch", pending(), time.Second, given(refused), ends(v1alpha1.ReasonQuotaExceeded, notStarted)},
		{"a stop ends the wait", pending(), time.Minute, given(unmade, stop(v1alpha1.ReasonPodDeleted)), ends(v1alpha1.ReasonPodDeleted, notStarted)},
		{"the launch is stored before it is sent", fresh(), 0, given(ours, made, prepared), does(machine.Launch, v1alpha1.StateLaunching, notStarted)},
	})
}
