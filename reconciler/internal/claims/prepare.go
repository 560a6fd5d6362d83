package claims

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula-gitops/nebula/agent/protocol"
	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/catalog"
	"github.com/nebula-gitops/nebula/reconciler/internal/cloud"
	"github.com/nebula-gitops/nebula/reconciler/internal/lifecycle"
	"github.com/nebula-gitops/nebula/reconciler/internal/machine"
	"github.com/nebula-gitops/nebula/reconciler/internal/podspec"
	"github.com/nebula-gitops/nebula/reconciler/internal/volumes"
	"github.com/nebula-gitops/nebula/reconciler/internal/waits"
)

// obstacle says why the Pod no longer wants what the claim would launch.
type obstacle string

func (o obstacle) Error() string { return string(o) }

// prepare builds the claim's launch, or finds the obstacle to it.
func (c *Controller) prepare(ctx context.Context, claim *v1alpha1.NodeClaim) (cloud.Launch, machine.Preparation, error) {
	launch, err := c.buildLaunch(ctx, claim)
	if isObstacle(err) {
		return cloud.Launch{}, machine.Preparation{Done: true, Obstacle: err.Error()}, nil
	}
	preparation := machine.Preparation{Done: err == nil}
	for _, mount := range launch.Workload.Mounts {
		preparation.Region = cmp.Or(preparation.Region, mount.Volume.Region)
		preparation.Zone = cmp.Or(preparation.Zone, mount.Volume.Zone)
	}
	return launch, preparation, err
}

// isObstacle reports whether an error says that the Pod cannot have this machine, and not that a read has failed.
func isObstacle(err error) bool {
	_, unwanted := errors.AsType[obstacle](err)
	_, unresolved := errors.AsType[podspec.UnresolvedError](err)
	_, superseded := errors.AsType[volumes.Superseded](err)
	return unwanted || unresolved || superseded
}

// buildLaunch reads the claim and the Pod from the API server. A cache can be behind, and this is the step that spends money.
func (c *Controller) buildLaunch(ctx context.Context, claim *v1alpha1.NodeClaim) (cloud.Launch, error) {
	spec := claim.Spec
	if err := c.Store.checkCurrent(ctx, claim); err != nil {
		return cloud.Launch{}, err
	}
	pod, err := c.Pods.Live(ctx, spec.PodRef)
	if err != nil {
		return cloud.Launch{}, err
	}
	shape, err := catalog.ShapeOf(spec)
	if err != nil {
		return cloud.Launch{}, err
	}
	quote, err := catalog.QuotedPrice(&spec)
	if err != nil {
		return cloud.Launch{}, err
	}

	if err := c.checkPodWaits(claim, pod); err != nil {
		return cloud.Launch{}, err
	}
	policies, err := c.checkPolicies(ctx, claim)
	if err != nil {
		return cloud.Launch{}, err
	}
	if err := c.checkCanBind(ctx, spec, pod, shape); err != nil {
		return cloud.Launch{}, err
	}

	workload, secrets, err := podspec.Resolve(ctx, c.Store.Live, pod, v1alpha1.NodeName(spec.Provider), spec.Agent != nil)
	if err != nil {
		return cloud.Launch{}, err
	}
	workload.Mounts, err = volumes.Mounts(ctx, c.Store.Live, c.Provider.Client.Install(), claim, pod)
	if err != nil {
		return cloud.Launch{}, err
	}
	if spec.Agent != nil {
		workload.Agent, err = c.agentLaunch(ctx, claim, pod)
		if err != nil {
			return cloud.Launch{}, err
		}
		if workload.Limits.MemoryBytes > 0 {
			workload.Limits.MemoryBytes += protocol.Memory
		}
	}
	workload.Image = cmp.Or(spec.Image, workload.Image)
	workload.Shape = shape
	workload.AcceleratorID = spec.AcceleratorID
	workload.CapacityType = spec.CapacityType
	workload.MinCUDAVersion = spec.MinCUDAVersion
	workload.Region = spec.Region
	workload.Egress = spec.Egress
	workload.Quote = quote.Machine
	workload.Approve = c.Quota.Approval(claim, policies)
	workload.Lifetime = backstop(pod, claim, c.Clock.Now())
	return cloud.Launch{Ref: c.Provider.Client.Ref(claim), Workload: workload, Redact: secrets.Redact}, nil
}

// checkPodWaits makes sure that this claim is the one attempt for the run that the Pod waits for.
func (c *Controller) checkPodWaits(claim *v1alpha1.NodeClaim, pod *corev1.Pod) error {
	const notWaiting = obstacle("the Pod no longer waits for an instance")
	if pod == nil || !lifecycle.NeedsInstance(pod, claim, c.Clock.Now()) {
		return notWaiting
	}
	if lifecycle.Bound(pod) && !isBoundFor(pod, claim) {
		return obstacle("the Pod is bound to Node " + pod.Spec.NodeName)
	}
	others := slices.DeleteFunc(c.Pods.Claims(pod.UID), func(other v1alpha1.NodeClaim) bool { return other.UID == claim.UID })
	if !others.AllowAnother(pod) {
		return obstacle("another NodeClaim is the Pod's current attempt")
	}
	if others.NextRestartCount(pod) != claim.Spec.RestartCount {
		return notWaiting
	}
	return nil
}

// checkCanBind makes sure that a Pod with no Node yet still asks for this machine, and could be bound to it.
func (c *Controller) checkCanBind(ctx context.Context, spec v1alpha1.NodeClaimSpec, pod *corev1.Pod, shape catalog.Shape) error {
	if lifecycle.Bound(pod) {
		return nil
	}
	pool, wanted, err := podspec.Request(pod)
	if err != nil || !podspec.OptedIn(pod) || pool != spec.PoolRef || !slices.Contains(wanted.Shapes(), shape) {
		return obstacle("the Pod's request has changed")
	}

	var node corev1.Node
	err = c.Store.Client.Get(ctx, client.ObjectKey{Name: v1alpha1.NodeName(spec.Provider)}, &node, client.UnsafeDisableDeepCopy)
	if apierrors.IsNotFound(err) {
		return obstacle("the provider's Node is gone")
	}
	if err != nil {
		return err
	}
	if why := lifecycle.Obstacle(pod, &node); why != "" {
		return obstacle(why)
	}
	return nil
}

// backstop is when the provider should end the instance by itself, or 0. It lies behind the Pod's deadline and
// its lifetime by a queue and a grace period, so that Nebula, if it is up, is the one to end the run.
func backstop(pod *corev1.Pod, claim *v1alpha1.NodeClaim, now time.Time) time.Duration {
	lifetime := lifecycle.Lifetime(pod, claim)
	left := lifecycle.TimeLeft(pod, claim, now)
	if pod.Status.StartTime == nil {
		left = waits.Soonest(lifecycle.ActiveDeadline(pod), lifetime)
	}
	if left == 0 {
		return 0
	}
	return left + claim.Spec.Failover.LaunchTimeout.Duration + graceAtDeadline(pod, claim)
}
