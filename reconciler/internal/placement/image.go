package placement

import (
	"context"
	"errors"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/providers"
	"github.com/nebula-gitops/nebula/reconciler/internal/images"
	"github.com/nebula-gitops/nebula/reconciler/internal/lifecycle"
	"github.com/nebula-gitops/nebula/reconciler/internal/podspec"
)

// errImageUnread means that the chosen provider's agent could not tell what to run, so the offers must be ranked again.
var errImageUnread = errors.New("the image's entrypoint is not known")

// complete adds the image and the agent to a choice. All that would keep the Pod from starting must show here, before anything is bought.
func (c *Controller) complete(ctx context.Context, chosen *choice, pod *corev1.Pod, last *v1alpha1.NodeClaim) error {
	workload, _, err := podspec.Resolve(ctx, c.Live, pod, v1alpha1.NodeName(chosen.Provider), chosen.Agent)
	if missing, found := errors.AsType[podspec.UnresolvedError](err); found {
		return PendingReason{Reason: "MissingReference", Message: missing.Error()}
	}
	if err != nil {
		return err
	}
	capabilities := c.Providers[chosen.Provider].Capabilities()
	if capabilities.PullsImages {
		chosen.image, err = c.readImage(ctx, *chosen, pod, last, workload)
	}
	if err != nil || !chosen.Agent {
		return err
	}

	config := chosen.image.Config
	if config == nil && podspec.NeedsEntrypoint(pod) && !slices.Contains(capabilities.Features, providers.ImageFile) {
		return errImageUnread
	}
	if err := podspec.CheckNonRoot(pod, config); err != nil {
		return PendingReason{Reason: "CreateContainerConfigError", Message: err.Error()}
	}
	generation, err := c.Keys.Current(ctx)
	if apierrors.IsNotFound(err) {
		return PendingReason{Reason: "MissingReference", Message: err.Error()}
	}
	chosen.agent = &v1alpha1.AgentSpec{KeyGeneration: generation, Image: config, RelayPorts: c.relayPorts(pod)}
	return err
}

// relayPorts is for a Pod that has the agent.
func (c *Controller) relayPorts(pod *corev1.Pod) []int32 {
	if !c.MakesRelays {
		return nil
	}
	return podspec.TCPPorts(pod)
}

// readImage returns as much as the registry tells of the Pod's image. Its error is a PendingReason.
func (c *Controller) readImage(
	ctx context.Context, chosen choice, pod *corev1.Pod, last *v1alpha1.NodeClaim, workload providers.Workload,
) (images.Image, error) {
	wantedSince := pod.CreationTimestamp.Time
	if last != nil {
		wantedSince = last.CreationTimestamp.Time
	}
	request := images.Request{
		Pod:   lifecycle.RefOf(pod),
		Image: workload.Image,
		Login: workload.Registry,
		// A creation time is cut to the second.
		NotBefore: wantedSince.Add(time.Second),
	}
	if chosen.Agent {
		request.ConfigFor = lifecycle.Architecture(chosen.Provider)
	}
	image, err := c.Images.Resolve(ctx, request)

	switch {
	case errors.Is(err, images.ErrPending):
		return image, PendingReason{queued: true}
	case errors.Is(err, images.ErrNotFound):
		return image, pendingf("ErrImagePull", "image %q: %v; the Pod starts once it is pushed", workload.Image, err)
	case err != nil && image.Pinned != "":
		c.Events.Eventf(pod, corev1.EventTypeWarning, "ImageNotResolved",
			"image %q: %v; only the machine's host can now tell the agent its entrypoint and its user", workload.Image, err)
	case err != nil:
		c.Events.Eventf(pod, corev1.EventTypeWarning, "ImageNotResolved",
			"image %q: %v; the launch goes by the tag, for which the provider may have an older image", workload.Image, err)
	}
	return image, nil
}
