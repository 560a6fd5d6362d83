package runpod_test

import (
	"errors"
	"net/http"
	"testing"

	"k8s.io/utils/clock"

	"github.com/nebula-gitops/nebula/providers"
	"github.com/nebula-gitops/nebula/providers/internal/conformance"
	standin "github.com/nebula-gitops/nebula/test/standin/runpod"
)

// restrict signs in to an account with a key that may not read it.
func (f *fixture) restrict(account *standin.Server, key string) {
	account.Fail("GET /account", standin.Fault{Status: http.StatusForbidden})
	f.secret["RUNPOD_API_URL"] = []byte(account.Env()["RUNPOD_API_URL"])
	f.secret["RUNPOD_API_KEY"] = []byte(key)
	f.Provider = f.open(clock.RealClock{})
}

func TestKeysThatMayNotReadTheirAccountsTakeNothingOfAnotherForGone(t *testing.T) {
	f := newFixture(t)
	f.restrict(f.cloud, standin.Key)
	volume := f.newVolume("")
	instance, err := f.Launch(t.Context(), conformance.NewRef(), script(idle))
	f.OK(err)

	f.restrict(standin.Start(t), standin.SecondKey)
	_, err = f.Get(t.Context(), instance.Ref)
	f.Unknown(err)
	f.Unknown(f.Terminate(t.Context(), instance.Ref, 0))
	_, err = f.store().GetVolume(t.Context(), volume)
	f.mayExist(err)
	f.Unknown(f.store().DeleteVolume(t.Context(), volume))
}

func TestANewKeyThatMayNotReadTheSameAccountEndsWhatTheOldOneMade(t *testing.T) {
	f := newFixture(t)
	f.restrict(f.cloud, standin.Key)
	volume := f.newVolume("")
	instance, err := f.Launch(t.Context(), conformance.NewRef(), script(idle))
	f.OK(err)

	f.restrict(f.cloud, standin.SecondKey)
	f.OK(f.Terminate(t.Context(), instance.Ref, 0))
	if f.last().Deleted.IsZero() {
		t.Error("the pod was not deleted")
	}

	f.restrict(f.cloud, standin.SecondKey)
	renamed, err := f.store().GetVolume(t.Context(), volume)
	f.OK(err)
	f.OK(f.store().DeleteVolume(t.Context(), volume))
	f.restrict(f.cloud, standin.SecondKey)
	if _, err := f.store().GetVolume(t.Context(), renamed.VolumeRef); !errors.Is(err, providers.ErrNoVolume) {
		t.Errorf("the deletion is not confirmed: %v", err)
	}
}
