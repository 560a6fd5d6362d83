package claims

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/reconciler/internal/machine"
	"github.com/nebula-gitops/nebula/reconciler/internal/runtime"
)

const (
	// rescueTimeout bounds how long the saving of output can keep a machine running.
	rescueTimeout = 5 * time.Second
	// saveTimeout bounds how long it can keep an ended claim from being released.
	saveTimeout = 30 * time.Second
	// maxSaves bounds the memory that saving takes, as each holds megabytes.
	maxSaves = 4
)

// Output saves what one provider's containers have printed, for the Pods that outlive their instances.
// A nil Output saves nothing.
type Output struct {
	provider *Provider
	tails    *runtime.Tails
	slots    chan struct{}
}

// NewOutput returns nil for a provider that is not enabled.
func NewOutput(provider *Provider, tails *runtime.Tails) *Output {
	if provider == nil {
		return nil
	}
	return &Output{provider: provider, tails: tails, slots: make(chan struct{}, maxSaves)}
}

// rescue saves the output of an instance that is about to be terminated, if that would be lost with it.
// What a provider keeps of an agent's output lacks the times.
func (o *Output) rescue(ctx context.Context, claim *v1alpha1.NodeClaim, pod *corev1.Pod) {
	if o == nil {
		return
	}
	keepsOutput := o.provider.Client.Capabilities().KeepsOutput
	if claim.Spec.Agent == nil && keepsOutput {
		return
	}
	// An agent that still runs its Pod has more to print, which save gets from a provider that keeps it.
	moreToCome := machine.UnderAgent(claim.Status) && keepsOutput
	ctx, cancel := context.WithTimeout(ctx, rescueTimeout)
	defer cancel()
	if claim.Spec.Agent != nil && !keepsOutput {
		for _, run := range o.runsOf(claim, pod) {
			// The fetch of the whole output follows, and reports any failure.
			_ = o.tails.SaveLastLines(ctx, o.provider.Runtimes.Agent, pod.UID, run)
		}
	}
	if !moreToCome {
		o.fetch(ctx, claim, pod, o.runsOf(claim, pod))
	}
	if claim.Status.Workload.State == v1alpha1.WorkloadFinished {
		o.provider.Links.Of(claim.Key()).AwaitReaders(ctx)
	}
}

// save saves the output of an instance that has ended, unless that was done before. The Pod has its result meanwhile.
func (o *Output) save(ctx context.Context, claim *v1alpha1.NodeClaim, pod *corev1.Pod) {
	if o == nil {
		return
	}
	unsaved := slices.DeleteFunc(o.runsOf(claim, pod), func(run runtime.Container) bool { return o.tails.Has(pod.UID, run) })
	if len(unsaved) == 0 {
		return
	}
	o.slots <- struct{}{}
	defer func() { <-o.slots }()
	ctx, cancel := context.WithTimeout(ctx, saveTimeout)
	defer cancel()
	o.fetch(ctx, claim, pod, unsaved)
}

// runsOf returns the runs on the claim's machine that kubectl logs can still ask for, the latest ones first.
func (o *Output) runsOf(claim *v1alpha1.NodeClaim, pod *corev1.Pod) []runtime.Container {
	if pod == nil || pod.DeletionTimestamp != nil || !machine.Ran(claim.Status) {
		return nil
	}
	instance := o.provider.Client.Ref(claim)
	if claim.Spec.Agent == nil {
		return []runtime.Container{containerOf(instance, claim, pod)}
	}

	var latest, previous []runtime.Container
	for _, container := range claim.Status.Workload.Containers {
		run := runtime.Container{Machine: instance, Name: container.Name, RestartCount: container.RestartCount}
		if container.StartedAt != nil || container.Exit != nil || container.LastExit != nil {
			latest = append(latest, run)
		}
		if container.LastExit != nil && container.BackoffSeconds == 0 {
			run.RestartCount--
			previous = append(previous, run)
		}
	}
	return append(latest, previous...)
}

func (o *Output) fetch(ctx context.Context, claim *v1alpha1.NodeClaim, pod *corev1.Pod, runs []runtime.Container) {
	for _, run := range runs {
		if err := o.tails.Save(ctx, o.provider.Runtimes.Of(claim), pod.UID, run); err != nil {
			log.FromContext(ctx).Info("The container's output was not saved whole", "container", run.Name, "error", err.Error())
		}
	}
}
