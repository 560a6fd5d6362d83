package claims

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/fluxcd/pkg/runtime/conditions"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"

	"github.com/nebula-gitops/nebula/accrual"
	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/reconciler/internal/cloud"
	"github.com/nebula-gitops/nebula/reconciler/internal/lifecycle"
	"github.com/nebula-gitops/nebula/reconciler/internal/machine"
	"github.com/nebula-gitops/nebula/reconciler/internal/pods"
	"github.com/nebula-gitops/nebula/reconciler/internal/waits"
)

var errOldCRD = errors.New("the API server drops status.state, as the NodeClaim CRD is from an older release: run `nebula install`")

// pass takes one claim as far as it can go now, and returns the time until the next pass is due.
// A nil Pod is gone.
func (c *Controller) pass(ctx context.Context, stored *v1alpha1.NodeClaim, pod *corev1.Pod) (time.Duration, error) {
	if c.Store.Expectations.Stale(stored) {
		return pods.Memory, nil
	}
	facts := c.gather(ctx, stored, pod)
	if facts.Call.InFlight() {
		return 0, nil
	}
	c.recall(ctx, &facts, stored)
	c.addListed(ctx, &facts, stored, pod)
	c.addAgent(ctx, &facts, stored, pod)
	if facts.Stop.Reason == "" {
		facts.Stop = c.idleStop(ctx, stored, pod)
	}
	return c.drive(ctx, stored, pod, facts)
}

// drive calls machine.Next and does what it says, until it says to wait or to launch.
func (c *Controller) drive(ctx context.Context, stored *v1alpha1.NodeClaim, pod *corev1.Pod, facts machine.Facts) (time.Duration, error) {
	defer func() { c.Histories.Set(stored.UID, facts.History) }()
	claim := stored.DeepCopy()
	var launch cloud.Launch
	for {
		status, action, wait := machine.Next(claim.Status, facts, c.Clock.Now())
		claim.Status = status

		switch action {
		case machine.Prepare:
			if !facts.CreatedHere && !facts.History.Recalled {
				// Only the ledger can tell that a claim which a restore of etcd has brought back has had its run.
				return c.Recheck, nil
			}
			var err error
			launch, facts.Preparation, err = c.prepare(ctx, stored)
			if err != nil {
				return 0, err
			}
		case machine.PrepareStart:
			var err error
			facts.Preparation, err = c.prepareStart(ctx, stored)
			if err != nil {
				return 0, err
			}
		case machine.Get:
			instance, err := c.Provider.Poller.Get(ctx, c.Provider.Client.Ref(claim))
			facts.AddAnswer(machine.AnswerOf(c.recordOf(ctx, instance, claim, pod), err), c.Clock.Now())
			facts.LastSeen = c.LastSeen.At(claim.Key())
			c.addAgent(ctx, &facts, claim, pod)
		case machine.Terminate:
			if !facts.History.TerminateSent {
				c.Output.rescue(ctx, claim, pod)
				c.bookResult(ctx, claim)
			}
			err := c.Provider.Client.Terminate(ctx, c.Provider.Client.Ref(claim), machine.ProviderGrace(status, facts, c.Clock.Now()))
			facts.AddTermination(err)
		case machine.Launch:
			return 0, c.launch(ctx, stored, claim, facts, launch)
		case machine.Wait:
			facts.History.ProviderError = machine.ProviderError(status, facts)
			if lifecycle.Ended(claim) {
				// If a restore under this very process takes the claim back, the ledger must be asked again.
				facts.History.Recalled = false
			}
			c.Reporter.watchStopping(claim, machine.Grace(status, facts.Pod))
			if err := c.store(ctx, stored, claim, pod, facts); err != nil {
				return 0, err
			}
			untilOrder, err := c.tellAgent(ctx, claim, pod, facts)
			return waits.Soonest(wait, untilOrder), err
		}
	}
}

// tellAgent acts on a status that is stored, so the agent never hears of a start that a new manager would not know of.
func (c *Controller) tellAgent(ctx context.Context, claim *v1alpha1.NodeClaim, pod *corev1.Pod, facts machine.Facts) (time.Duration, error) {
	if claim.Spec.Agent == nil || c.Provider == nil || facts.ShuttingDown {
		return 0, nil
	}
	if lifecycle.Ended(claim) {
		defer c.Provider.Links.Drop(claim.Key())
		c.GPUs.Forget(claim)
	}
	return c.Orders.give(ctx, c.Provider.Links.Of(claim.Key()), claim, pod, facts)
}

// launch sends the call only once a new manager would know that it may have been sent.
func (c *Controller) launch(ctx context.Context, stored, claim *v1alpha1.NodeClaim, facts machine.Facts, launch cloud.Launch) error {
	// A claim with no state is in its first launch, which every other manager assumes.
	launch.Number = 1
	if claim.Status.State != "" {
		launch.Number = claim.Status.Launch.Sent
		if err := c.store(ctx, stored, claim, nil, facts); err != nil {
			return err
		}
	}
	c.Provider.Launches.Send(ctx, launch)
	return nil
}

// store writes the claim's status if it has changed, and passes on what the change means for others.
func (c *Controller) store(ctx context.Context, stored, claim *v1alpha1.NodeClaim, pod *corev1.Pod, facts machine.Facts) error {
	conditions.Set(claim, new(machine.Ready(claim.Status, facts)))
	justEnded := lifecycle.Ended(claim) && !lifecycle.Ended(stored)
	if justEnded {
		showFinalCost(claim)
		// This comes before the write, which wakes placement.
		c.Reporter.informFailover(claim, pod)
	}
	if equality.Semantic.DeepEqual(stored.Status, claim.Status) {
		return nil
	}
	// This changes all the time, so it only goes along with other changes.
	claim.Status.GPUTime = cmp.Or(c.GPUs.TimeOf(claim), claim.Status.GPUTime)
	if err := c.Store.updateStatus(ctx, stored, claim); err != nil {
		return err
	}
	c.Reporter.changed(ctx, stored, claim, pod)
	if claim.Status.State == "" {
		return errOldCRD
	}
	return nil
}

func showFinalCost(claim *v1alpha1.NodeClaim) {
	if run, err := accrual.RunOf(claim, claim.Status.EndedAt.Time); err == nil && run.Started {
		lifecycle.ShowCost(claim, run)
	}
}
