package claims

import (
	"cmp"
	"context"
	"errors"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/catalog"
	"github.com/nebula-gitops/nebula/providers"
	"github.com/nebula-gitops/nebula/reconciler/internal/lifecycle"
	"github.com/nebula-gitops/nebula/reconciler/internal/machine"
	"github.com/nebula-gitops/nebula/reconciler/internal/runtime"
	"github.com/nebula-gitops/nebula/reconciler/internal/volumes"
)

// gather collects what this process knows about a claim. It calls no provider.
func (c *Controller) gather(ctx context.Context, claim *v1alpha1.NodeClaim, pod *corev1.Pod) machine.Facts {
	now := c.Clock.Now()
	facts := machine.Facts{
		Spec:             claim.Spec,
		CreatedAt:        claim.CreationTimestamp.Time,
		CreatedHere:      c.createdHere(claim),
		Recheck:          c.Recheck,
		HandshakeTimeout: c.HandshakeTimeout,
		Pod:              podFacts(pod, claim, now),
		Stop:             c.stopOf(ctx, claim, pod, now),
		History:          c.Histories.Of(claim.UID),
		LastSeen:         c.LastSeen.At(claim.Key()),
	}
	if !machine.Ran(claim.Status) {
		facts.Volumes = volumes.Progress(ctx, c.Store.Client, claim)
	}
	relays := c.Relays.Of(ctx, claim)
	facts.Relay = machine.Relay{Running: relays.Running(), Since: relays.Since(), Obstacle: relays.Obstacle()}
	ending := claim.Status.Reason != "" || facts.Stop.Reason != ""
	if ending && facts.Pod.Grace > machine.OverLimitGrace && c.budgetStop(ctx, claim).Reason != "" {
		// The attempt keeps its first reason, but its grace period must not outlast the budget.
		facts.Pod.Grace = machine.OverLimitGrace
	}
	if c.Provider == nil {
		return facts
	}
	facts.Enabled = true
	facts.Provider = c.Provider.Client.Capabilities()
	facts.Account = c.Provider.Client.Account()
	facts.Call = c.Provider.Launches.Last(claim.UID)
	facts.Call.Record = c.recordOf(ctx, facts.Call.Record.Instance, claim, pod)
	return facts
}

func (c *Controller) createdHere(claim *v1alpha1.NodeClaim) bool {
	return claim.Annotations[v1alpha1.ManagerAnnotation] == c.ManagerID
}

// addListed adds what the provider's last list says about the claim's instance.
func (c *Controller) addListed(ctx context.Context, facts *machine.Facts, claim *v1alpha1.NodeClaim, pod *corev1.Pod) {
	if c.Provider == nil {
		return
	}
	latest, listed := c.Provider.Poller.Latest(ctx, c.Provider.Client.Ref(claim))
	if listed {
		facts.AddAnswer(machine.Answer{Kind: machine.Listed, Record: c.recordOf(ctx, latest.Instance, claim, pod)}, latest.At)
	}
	facts.ListingDown = c.Provider.Poller.Down()
	facts.LastSeen = c.LastSeen.At(claim.Key())
}

func (c *Controller) recordOf(ctx context.Context, instance providers.Instance, claim *v1alpha1.NodeClaim, pod *corev1.Pod) machine.Record {
	record := machine.Record{Instance: instance, Excess: c.excessOf(ctx, instance, claim)}
	if claim.Spec.Agent == nil {
		container := containerOf(c.Provider.Client.Ref(claim), claim, pod)
		record.Workload = c.Provider.Runtimes.Direct.Status(instance, container)
	}
	return record
}

// excessOf prices what an instance has used above its request. A fault of the catalog or the claim must not hold up its end.
func (c *Controller) excessOf(ctx context.Context, instance providers.Instance, claim *v1alpha1.NodeClaim) catalog.Rate {
	if instance.Used == (catalog.Shape{}) {
		return 0
	}
	prices, pricesErr := c.Catalog.Get(ctx)
	requested, shapeErr := catalog.ShapeOf(claim.Spec)
	if pricesErr != nil || shapeErr != nil {
		return 0
	}
	market := catalog.Market{Region: claim.Spec.Region, CapacityType: claim.Spec.CapacityType}
	return prices.Excess(claim.Spec.Provider, market, requested, instance.Used)
}

// containerOf returns the one container of a Pod on the direct path.
func containerOf(instance providers.Ref, claim *v1alpha1.NodeClaim, pod *corev1.Pod) runtime.Container {
	container := runtime.Container{Machine: instance, RestartCount: claim.Spec.RestartCount}
	if pod != nil {
		container.Name = pod.Spec.Containers[0].Name
	}
	return container
}

func podFacts(pod *corev1.Pod, claim *v1alpha1.NodeClaim, now time.Time) machine.Pod {
	if pod == nil {
		return machine.Pod{}
	}
	facts := machine.Pod{Bound: isBoundFor(pod, claim), Grace: lifecycle.GracePeriod(pod), TimeLeft: lifecycle.TimeLeft(pod, claim, now)}
	if expiry, limited := lifecycle.Expiry(pod, claim); limited {
		facts.Grace = min(facts.Grace, max(expiry.Sub(now), 0)+machine.OverLimitGrace)
	}
	if pod.DeletionTimestamp != nil {
		facts.DeleteBy = pod.DeletionTimestamp.Time
	}
	return facts
}

// stopOf says why the attempt must end, if it must.
func (c *Controller) stopOf(ctx context.Context, claim *v1alpha1.NodeClaim, pod *corev1.Pod, now time.Time) machine.Stop {
	if claim.Status.Reason != "" {
		// The attempt is ending already, and its first reason stays.
		return machine.Stop{}
	}
	if stop := lifecycle.Stop(pod, claim, now); stop.Reason != "" {
		return stop
	}
	if claim.DeletionTimestamp != nil {
		return machine.Stop{Reason: v1alpha1.ReasonClaimDeleted, Message: "the NodeClaim was deleted"}
	}
	return cmp.Or(c.volumeStop(ctx, claim, pod), c.budgetStop(ctx, claim))
}

// volumeStop has a reason if a machine that has not started the Pod cannot have the Pod's volumes.
func (c *Controller) volumeStop(ctx context.Context, claim *v1alpha1.NodeClaim, pod *corev1.Pod) machine.Stop {
	if !claim.Spec.HasVolumes() || machine.Ran(claim.Status) || claim.Spec.AdoptedFrom != "" {
		return machine.Stop{}
	}
	if _, err := volumes.OfClaim(ctx, c.Store.Client, claim, pod); err == nil {
		return c.Unattached.Of(claim)
	}
	// The cache may not show a new PersistentVolume yet.
	_, err := volumes.OfClaim(ctx, c.Store.Live, claim, pod)
	if why, superseded := errors.AsType[volumes.Superseded](err); superseded {
		return machine.Stop{Reason: v1alpha1.ReasonSuperseded, Message: why.Error()}
	}
	return machine.Stop{}
}
