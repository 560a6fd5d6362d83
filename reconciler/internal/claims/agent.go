package claims

import (
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/providers"
	"github.com/nebula-gitops/nebula/reconciler/internal/lifecycle"
	"github.com/nebula-gitops/nebula/reconciler/internal/link"
	"github.com/nebula-gitops/nebula/reconciler/internal/machine"
	"github.com/nebula-gitops/nebula/reconciler/internal/podspec"
	"github.com/nebula-gitops/nebula/reconciler/internal/runtime"
	"github.com/nebula-gitops/nebula/reconciler/internal/volumes"
)

// errPodChanged means that the start must wait a moment, for the cache to show what has become of the Pod.
var errPodChanged = errors.New("the cache is behind on the Pod")

// addAgent keeps the link to the claim's agent, and adds what that link and the provider's latest answer say.
func (c *Controller) addAgent(ctx context.Context, facts *machine.Facts, claim *v1alpha1.NodeClaim, pod *corev1.Pod) {
	if claim.Spec.Agent == nil || c.Provider == nil || facts.ShuttingDown {
		return
	}
	instance := facts.Answer.Record.Instance
	if instance.ID == "" && claim.Status.InstanceID == "" {
		instance = facts.Call.Record.Instance
	}

	agentLink := c.Provider.Links.Of(claim.Key())
	if target := targetOf(claim, instance); target.Boot != "" && target.Address != "" {
		agentLink = c.Provider.Links.Keep(ctx, target)
	}
	view := agentLink.View()
	if view.Up {
		c.Reporter.Blocklist.AgentReached(claim.Spec.Provider, view.UpSince)
	}
	facts.Link = machine.Link{
		Boot:      view.Boot,
		Address:   view.Address,
		Up:        view.Up,
		UpSince:   view.UpSince,
		DownSince: view.DownSince,
		Error:     view.Error,
		Unfit:     whyUnfit(view, pod),
		Finished:  view.Status != nil && view.Status.Finished,
		StopBy:    view.StopBy,
	}

	known := claim.Status.Workload.Containers
	if len(known) == 0 && pod != nil {
		known = lifecycle.NextContainers(pod)
	}
	facts.Report = runtime.ReportOf(view, instance, known)
	c.GPUs.Hear(claim, view, instance.Agent.Run)
}

// targetOf follows the provider's record until the start is sent, and stays with that boot from then on.
func targetOf(claim *v1alpha1.NodeClaim, instance providers.Instance) link.Target {
	target := link.Target{Claim: claim.Key(), KeyGeneration: claim.Spec.Agent.KeyGeneration}
	recorded := instance.Agent
	pinned := claim.Status.Agent
	switch {
	case !machine.Ran(claim.Status) || recorded.Boot == pinned.BootID && recorded.Address != "":
		target.Boot = recorded.Boot
		target.Address = recorded.Address
	default:
		target.Boot = pinned.BootID
		target.Address = pinned.Address
	}
	return target
}

// whyUnfit is empty unless the handshake shows that the machine cannot run the Pod.
func whyUnfit(view link.View, pod *corev1.Pod) string {
	if view.Status == nil || pod == nil {
		return ""
	}
	least, _ := podspec.SharedMemory(pod)
	if has := view.Status.SharedMemoryBytes; has < least {
		return fmt.Sprintf("the machine's /dev/shm holds %s, and the Pod's sizeLimit for it is %s",
			resource.NewQuantity(max(has, 0), resource.BinarySI), resource.NewQuantity(least, resource.BinarySI))
	}
	return ""
}

// agentLaunch returns what a machine needs to run the agent for a Pod.
func (c *Controller) agentLaunch(ctx context.Context, claim *v1alpha1.NodeClaim, pod *corev1.Pod) (*providers.AgentLaunch, error) {
	generation := claim.Spec.Agent.KeyGeneration
	key, err := c.Keys.PublicKey(ctx, generation, claim.Key())
	if errors.Is(err, link.ErrKeyLost) {
		return nil, obstacle(err.Error())
	}
	_, sharedMemory := podspec.SharedMemory(pod)
	// This lies well behind the time at which a manager that is up gives the machine up.
	const margin = 10 * time.Minute
	return &providers.AgentLaunch{
		PublicKey:         key,
		KeyGeneration:     generation,
		StartBy:           c.Clock.Now().Add(claim.Spec.Failover.LaunchTimeout.Duration + machine.StartTimeout + margin),
		Hostname:          podspec.Hostname(pod),
		SharedMemoryBytes: sharedMemory,
	}, err
}

// prepareStart asks the API server whether the Pod still waits for this very machine, and can be started.
func (c *Controller) prepareStart(ctx context.Context, claim *v1alpha1.NodeClaim) (machine.Preparation, error) {
	if claim.Spec.AdoptedFrom != "" {
		return machine.Preparation{Done: true, Obstacle: "the machine had not started the Pod, and what it was bought for is lost"}, nil
	}
	pod, err := c.Pods.Live(ctx, claim.Spec.PodRef)
	if err != nil {
		return machine.Preparation{}, err
	}
	if stop := lifecycle.Stop(pod, claim, c.Clock.Now()); stop.Reason != "" || !isBoundFor(pod, claim) {
		return machine.Preparation{}, errPodChanged
	}
	_, err = podspec.ResolveForAgent(ctx, c.Store.Live, pod, pod.Spec.NodeName)
	if err == nil {
		err = volumes.CheckBound(ctx, c.Store.Live, claim, pod)
	}
	if isObstacle(err) {
		return machine.Preparation{Done: true, Obstacle: err.Error()}, nil
	}
	return machine.Preparation{Done: err == nil, Containers: lifecycle.NextContainers(pod)}, err
}

func isBoundFor(pod *corev1.Pod, claim *v1alpha1.NodeClaim) bool {
	return pod.Spec.NodeName == v1alpha1.NodeName(claim.Spec.Provider)
}
