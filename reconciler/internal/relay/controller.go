// Package relay gives each Pod that serves a port an address in the cluster. That address belongs to a relay: a small Pod
// on a real node, which carries connections to the Pod's agent. This package alone creates and deletes relays.
// Other controllers read them from its Cache: claims to hold a launch, and vnode to show the address.
package relay

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/tools/record"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	agentrelay "github.com/nebula-gitops/nebula/agent/relay"
	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/internal/inert"
	"github.com/nebula-gitops/nebula/internal/kube"
	"github.com/nebula-gitops/nebula/reconciler/internal/lifecycle"
	"github.com/nebula-gitops/nebula/reconciler/internal/link"
	"github.com/nebula-gitops/nebula/reconciler/internal/pods"
	"github.com/nebula-gitops/nebula/reconciler/internal/watch"
)

var errNoImage = errors.New("the manager has no --image to run it from")

// Controller keeps one relay for each claim that wants it, and no other.
type Controller struct {
	// Client reads from the cache, and Live from the API server.
	Client   client.Client
	Live     client.Reader
	Pods     *pods.Cache
	Relays   *Cache
	Keys     link.Signers
	Template Template
	Events   record.EventRecorder
	Clock    clock.PassiveClock
	// Recheck is the time between looks at what nothing watches.
	Recheck time.Duration

	// numbers has the number in the name of each Pod's next relay, by the Pod's UID.
	numbers sync.Map
}

// SetupWithManager adds the controller to the manager.
func (c *Controller) SetupWithManager(mgr manager.Manager) error {
	hasRelay := func(claim *v1alpha1.NodeClaim) bool { return claim.Spec.HasRelay() }
	return watch.PodController{Name: "relay", Pods: c.Pods, Recheck: c.Recheck, OnlyClaims: hasRelay}.Builder(mgr).
		WatchesRawSource(c.Relays.Changes()).
		Watches(&corev1.Secret{}, handler.TypedEnqueueRequestsFromMapFunc(wakePod)).
		Watches(&networkingv1.NetworkPolicy{}, handler.TypedEnqueueRequestsFromMapFunc(c.policyChanged)).
		Complete(c)
}

// policyChanged wakes the Pod of a mirror, or each Pod with a relay in the namespace of any other policy.
func (c *Controller) policyChanged(ctx context.Context, policy client.Object) []v1alpha1.PodRef {
	if policy.GetNamespace() == v1alpha1.Namespace {
		return wakePod(ctx, policy)
	}
	var woken []v1alpha1.PodRef
	for _, relay := range c.Relays.list(ctx, client.MatchingLabels{v1alpha1.RelayNamespaceLabel: policy.GetNamespace()}) {
		woken = append(woken, podOf(&relay))
	}
	return woken
}

// Reconcile brings one Pod's relays up to its claims.
func (c *Controller) Reconcile(ctx context.Context, ref v1alpha1.PodRef) (reconcile.Result, error) {
	lookup, claims, err := c.Pods.WithClaims(ctx, ref)
	if err != nil {
		return reconcile.Result{}, err
	}
	pod := lookup.Pod
	claim := claims.Last()
	if claim != nil && !lifecycle.WantsRelay(claim) {
		claim = nil
	}
	if claim == nil {
		c.numbers.Delete(ref.UID)
	}
	// The cache is read once, or a relay that arrives during the pass would be taken for one too many.
	relays := c.Relays.ofPod(ctx, ref)
	view := viewOf(claim, relays)

	var setUpErr error
	if claim != nil && pod != nil {
		setUpErr = c.setUp(ctx, pod, claim, view)
	}
	c.noteOutcome(ref, pod, setUpErr)
	leftOver, removeErr := c.removeOthers(ctx, relays, pod, view.live())
	if err := errors.Join(setUpErr, removeErr); err != nil {
		return reconcile.Result{}, err
	}
	if leftOver {
		return reconcile.Result{RequeueAfter: c.Recheck}, nil
	}
	return watch.Requeue(lookup, 0, c.Recheck), nil
}

// noteOutcome lets the Pod, and the controllers that wait for its relay, know of a failure.
func (c *Controller) noteOutcome(ref v1alpha1.PodRef, pod *corev1.Pod, err error) {
	if err == nil {
		c.Relays.failures.Delete(ref.UID)
		return
	}
	message := inert.Message(err.Error())
	last, _ := c.Relays.failures.Swap(ref.UID, message)
	if last != message {
		c.Events.Event(pod, corev1.EventTypeWarning, "RelayFailed", "the Pod's relay was not set up: "+message)
	}
}

// setUp gives a relay its target last. Until then it listens on nothing, so none ever serves unguarded.
func (c *Controller) setUp(ctx context.Context, pod *corev1.Pod, claim *v1alpha1.NodeClaim, view View) error {
	nextName := c.advanceName(claim, view)
	// A relay that is being evicted still serves, so its mirror is kept up too.
	for i := range view.relays {
		if err := c.guard(ctx, &view.relays[i], pod, claim); err != nil {
			return kube.IgnoreStale(err)
		}
	}
	if claim.DeletionTimestamp != nil {
		// The garbage collector may be removing what the claim owns.
		return nil
	}
	if err := c.ensureKey(ctx, claim); err != nil {
		return err
	}
	if relay := view.live(); relay != nil {
		return kube.IgnoreStale(c.aim(ctx, relay, claim))
	}
	if slices.ContainsFunc(view.relays, func(relay corev1.Pod) bool { return c.coolsDown(&relay) }) {
		return nil
	}
	return c.create(ctx, nextName, claim)
}

// coolsDown reports whether a relay has failed, and is too young to be replaced. A node that turns each away would get a flood of them.
func (c *Controller) coolsDown(relay *corev1.Pod) bool {
	return lifecycle.Terminal(relay) && relay.DeletionTimestamp == nil && c.Clock.Since(relay.CreationTimestamp.Time) < c.Recheck
}

func (c *Controller) create(ctx context.Context, name string, claim *v1alpha1.NodeClaim) error {
	if c.Template.Image == "" {
		return errNoImage
	}
	return client.IgnoreAlreadyExists(c.Client.Create(ctx, c.Template.newRelay(name, claim)))
}

// advanceName returns the name for the claim's next relay. It moves on only once the cache has shown a relay of that name,
// so a pass that is behind collides with that one, and makes no second.
func (c *Controller) advanceName(claim *v1alpha1.NodeClaim, view View) string {
	pod := claim.Spec.PodRef.UID
	stored, _ := c.numbers.LoadOrStore(pod, 1)
	number := stored.(int)
	for view.has(relayName(claim, number)) {
		number++
	}
	c.numbers.Store(pod, number)
	return relayName(claim, number)
}

// ensureKey makes the Secret that all of the claim's relays share.
func (c *Controller) ensureKey(ctx context.Context, claim *v1alpha1.NodeClaim) error {
	secret := &corev1.Secret{ObjectMeta: newMeta(secretName(claim), claim), Immutable: new(true)}
	if err := c.Client.Get(ctx, client.ObjectKeyFromObject(secret), &corev1.Secret{}); !apierrors.IsNotFound(err) {
		return err
	}
	claimKey, err := c.Keys.Signer(ctx, claim.Spec.Agent.KeyGeneration, claim.Key())
	if err != nil {
		return err
	}
	secret.Data, err = agentrelay.NewKey(claimKey, claim.Spec.RelayPorts())
	if err != nil {
		return err
	}
	return client.IgnoreAlreadyExists(c.Client.Create(ctx, secret))
}

// aim tells a relay of the boot that the claim has pinned.
func (c *Controller) aim(ctx context.Context, relay *corev1.Pod, claim *v1alpha1.NodeClaim) error {
	target := agentrelay.Target{Address: claim.Status.Agent.Address, Boot: claim.Status.Agent.BootID}
	if target.Address == "" || relay.Annotations[v1alpha1.RelayTargetAnnotation] == target.String() {
		return nil
	}
	aimed := relay.DeepCopy()
	aimed.Annotations[v1alpha1.RelayTargetAnnotation] = target.String()
	return c.Client.Patch(ctx, aimed, kube.GuardedPatch(relay))
}

// removeOthers deletes each of a Pod's relays but the one to keep, which may be nil. It reports whether one has to wait.
func (c *Controller) removeOthers(ctx context.Context, relays []corev1.Pod, pod, keep *corev1.Pod) (leftOver bool, err error) {
	var failures []error
	for _, relay := range relays {
		isKept := keep != nil && relay.UID == keep.UID
		if isKept || relay.DeletionTimestamp != nil {
			continue
		}
		if holdsAddressOf(&relay, pod) || c.coolsDown(&relay) {
			leftOver = true
			continue
		}
		inUse, err := c.isInUse(ctx, &relay)
		if inUse || err != nil {
			leftOver = true
			failures = append(failures, err)
			continue
		}
		failures = append(failures, kube.IgnoreStale(c.Client.Delete(ctx, &relay, client.Preconditions{UID: &relay.UID})))
	}
	return leftOver, errors.Join(failures...)
}

// isInUse asks the API server whether a relay's Pod has its address. The cache may be behind, or lack a Pod that a restore of etcd has brought back.
func (c *Controller) isInUse(ctx context.Context, relay *corev1.Pod) (bool, error) {
	if relay.Status.PodIP == "" {
		return false, nil
	}
	ref := podOf(relay)
	var pod corev1.Pod
	err := c.Live.Get(ctx, client.ObjectKey{Namespace: ref.Namespace, Name: ref.Name}, &pod)
	return holdsAddressOf(relay, &pod), client.IgnoreNotFound(err)
}

// holdsAddressOf reports whether the Pod, which may be nil, has yet to give up the relay's IP. That may pass to a stranger once the relay is gone.
func holdsAddressOf(relay, pod *corev1.Pod) bool {
	if pod == nil || pod.Status.PodIP == "" || lifecycle.Terminal(relay) {
		return false
	}
	return pod.Status.PodIP == relay.Status.PodIP
}
