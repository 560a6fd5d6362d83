package lifecycle_test

import (
	"cmp"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/nebula-gitops/nebula/providers"
	"github.com/nebula-gitops/nebula/test/internal/check"
)

// ownAccount has every machine and volume of a cloud.
const ownAccount = "ours"

// inOtherAccount answers as an adapter does whose credentials are now for an empty account.
func inOtherAccount(c call, _ func() reply) reply {
	if cmp.Or(c.Ref.Account, c.Volume.Account) == ownAccount {
		return reply{Error: "the credentials are for another account"}
	}
	return reply{Account: "other", NotFound: c.Method == get, NoVolume: c.Method == getVolume}
}

// switchAccountsAfter lets one call take effect, loses its reply, and then changes the credentials.
func (c *cloud) switchAccountsAfter(method string) {
	c.on(method, func(request call, next func() reply) reply {
		c.onAll(inOtherAccount)
		next()
		return fail(request, next)
	})
}

// outlastSettling gives the manager two settle windows in which to give something up.
func (w *world) outlastSettling(c *cloud) {
	w.Helper()
	w.awaitCalls(c, list, int(2*c.capabilities.Settle()/c.capabilities.PollInterval))
}

func TestAnotherAccountsWordDoesNotSettleALaunch(t *testing.T) {
	w := newWorld(t)
	w.alpha.switchAccountsAfter(launch)
	pod := w.pod("train")
	w.awaitTotal(w.alpha, launch, 1)
	w.outlastSettling(w.alpha)
	check.Equal(w.T, "the account that may have the machine", w.Claim(pod).Status.Account, ownAccount)
	check.Equal(w.T, "the second cloud's machines", len(w.beta.all()), 0)

	w.alpha.onAll(nil)
	w.readyOn(pod, w.alpha)
	check.Equal(w.T, "the machines", w.alpha.states(), []providers.State{providers.Running})
}

func TestAnotherAccountsWordDoesNotSettleACreate(t *testing.T) {
	w := newWorld(t, withVolumes())
	w.alpha.switchAccountsAfter(createVolume)
	w.pvc("data")
	pod := w.writer("train", "true")
	w.awaitVolumes(w.alpha, true)
	w.outlastSettling(w.alpha)
	check.Equal(w.T, "the creates", len(w.alpha.received(createVolume)), 1)
	w.Event(&w.pvs()[0], "cannot be asked: the credentials are for another account")

	w.alpha.onAll(nil)
	w.Ended(pod, corev1.PodSucceeded)
	w.logHas(w.alpha, 0, "train")
}
