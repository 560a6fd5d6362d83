package lifecycle_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/providers"
	"github.com/nebula-gitops/nebula/test/internal/check"
)

func aged(m *machine) { m.CreatedAt = m.CreatedAt.Add(-time.Hour) }

// stray starts a machine of this install that has no claim.
func (w *world) stray(changes ...func(*machine)) {
	system := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: metav1.NamespaceSystem}}
	w.OK(w.Refresh(system))
	w.alpha.add(call{Ref: providers.Ref{Install: string(system.UID), Claim: types.UID(fmt.Sprint("gone-", len(w.alpha.all())))}}, running, changes...)
}

func TestTheSweepEndsOnlyOurOwnOldOrphans(t *testing.T) {
	w := newWorld(t)
	w.running("train")
	w.alpha.edit(0, aged)
	w.stray()
	w.stray(aged, func(m *machine) { m.Install = "another cluster" })
	// Even an adapter that lists too much must not cost another cluster its machine.
	w.alpha.on(list, func(_ call, next func() reply) reply {
		return reply{Instances: append(next().Instances, w.alpha.all()[2].Instance)}
	})
	w.stray(aged)
	w.awaitStates(w.alpha, running, running, running, ended)
	w.AwaitMetric(w.manager, `nebula_orphan_terminations_total{provider="alpha"}`, 1)
	w.awaitCalls(w.alpha, list, 20)
	w.has(w.alpha, running, running, running, ended)
}

func TestTheSweepEndsASecondInstanceOfAClaim(t *testing.T) {
	w := newWorld(t)
	pod := w.running("train")
	w.alpha.add(call{Ref: w.alpha.all()[0].Ref}, running, aged)
	w.awaitStates(w.alpha, running, ended)
	w.awaitCalls(w.alpha, list, 5)
	w.Ready(pod)
}

func TestTheSweepDoesNothingOnAFailedList(t *testing.T) {
	w := newWorld(t)
	w.alpha.on(list, func(_ call, next func() reply) reply {
		return reply{Instances: next().Instances, Error: "page 2: reset"}
	})
	w.stray(aged)
	w.awaitCalls(w.alpha, list, 20)
	w.has(w.alpha, running)
	w.alpha.on(list, nil)
	w.awaitStates(w.alpha, ended)
}

func TestTheSweepAsksBeforeItEndsMany(t *testing.T) {
	const many = 6
	w := newWorld(t, func(w *world) {
		for range many {
			w.stray(aged)
		}
	})
	node := w.node("alpha")
	w.OK(w.Refresh(node))
	w.Event(node, "kubectl annotate node nebula-alpha nebula.inftyai.com/approve-sweep=6")
	w.AwaitMetric(w.manager, `nebula_orphan_instances{provider="alpha"}`, many)

	approve := func(text string) {
		w.Patch(node, fmt.Sprintf(`{"metadata":{"annotations":{%q:%q}}}`, v1alpha1.ApproveSweepAnnotation, text))
		w.Until("the approval to be used up", func() error {
			fresh := w.node("alpha")
			if err := w.Refresh(fresh); err != nil || fresh.Annotations[v1alpha1.ApproveSweepAnnotation] == "" {
				return err
			}
			return fmt.Errorf("%q is still there", text)
		})
	}
	approve("yes")
	approve("5")
	w.awaitCalls(w.alpha, get, 2*many)
	w.has(w.alpha, slices.Repeat([]providers.State{running}, many)...)
	approve("6")
	w.awaitStates(w.alpha, slices.Repeat([]providers.State{ended}, many)...)
	w.AwaitMetric(w.manager, `nebula_orphan_instances{provider="alpha"}`, 0)
}

// failGetOfFirst makes the first machine unreadable by name, though lists still show it.
func failGetOfFirst(c call, next func() reply) reply {
	if c.Ref.ID == "alpha-0" {
		return reply{Error: "cannot read its parameters"}
	}
	return next()
}

func TestAnUnreadableOrphanIsEndedAndHoldsUpNoOther(t *testing.T) {
	w := newWorld(t, func(w *world) {
		w.alpha.on(get, failGetOfFirst)
		w.stray(aged)
		w.stray(aged)
	})
	w.awaitStates(w.alpha, ended, ended)
	w.Until("both to be booked", func() error { return check.Want(len(w.runs()) == 2, w.runs()) })
}

func TestOrphansThatCannotBeConfirmedStillCountTowardsTheApproval(t *testing.T) {
	const tooMany = 6
	w := newWorld(t, func(w *world) {
		// The provider answers for the first orphan, and then fails the next call of each kind.
		w.alpha.capabilities.PollInterval = time.Hour
		w.alpha.on(get, func(c call, next func() reply) reply {
			if c.Ref.ID == "alpha-0" {
				return next()
			}
			w.alpha.on(list, first(1, fail))
			return fail(c, next)
		})
		for range tooMany {
			w.stray(aged)
		}
	})
	w.AwaitMetric(w.manager, `nebula_orphan_instances{provider="alpha"}`, tooMany)
	w.awaitCalls(w.alpha, get, 6)
	w.has(w.alpha, slices.Repeat([]providers.State{running}, tooMany)...)

	w.alpha.onAll(nil)
	w.Patch(w.node("alpha"), fmt.Sprintf(`{"metadata":{"annotations":{%q:"%d"}}}`, v1alpha1.ApproveSweepAnnotation, tooMany))
	w.awaitStates(w.alpha, slices.Repeat([]providers.State{ended}, tooMany)...)
}

func TestAnUnreadableOrphanIsCounted(t *testing.T) {
	const tooMany = 6
	w := newWorld(t, func(w *world) {
		w.alpha.on(get, failGetOfFirst)
		for range tooMany {
			w.stray(aged)
		}
	})
	w.AwaitMetric(w.manager, `nebula_orphan_instances{provider="alpha"}`, tooMany)
	for i := range tooMany {
		w.alpha.edit(i, exits(0))
	}
}
