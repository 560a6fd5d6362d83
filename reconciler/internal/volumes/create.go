package volumes

import (
	"cmp"
	"context"
	"errors"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/catalog"
	"github.com/nebula-gitops/nebula/internal/kube"
	"github.com/nebula-gitops/nebula/providers"
)

// provide leads a reserved volume to its id, or to its removal if it is sure to have none.
func (c *Controller) provide(ctx context.Context, volume *corev1.PersistentVolume, holders holders) (time.Duration, error) {
	switch {
	case !c.Memory.of(volume.Name).absent:
		return c.search(ctx, volume)
	case !holders.any:
		return 0, c.remove(ctx, volume)
	case holders.claim == nil || isDropped(volume) || volume.DeletionTimestamp != nil || faultOf(volume).Reason != "":
		return 0, nil
	default:
		return c.create(ctx, volume, holders.claim)
	}
}

// search looks for a volume whose create got no answer, or may have been sent by another process. As for
// a machine, the provider must keep saying that there is none for a whole settle window, which starts again after any error.
func (c *Controller) search(ctx context.Context, volume *corev1.PersistentVolume) (time.Duration, error) {
	found, err := c.Cloud.GetVolume(ctx, c.ref(volume))
	if !errors.Is(err, providers.ErrNoVolume) {
		c.Memory.resetMissing(volume.Name)
		if err != nil {
			c.Events.Eventf(volume, corev1.EventTypeWarning, "VolumeUnconfirmed", "%s may have made the volume, and cannot be asked: %v", c.Cloud.Name(), err)
			return 0, err
		}
		return 0, c.takeOn(ctx, volume, found)
	}
	if c.Memory.noteMissing(volume.Name, c.Clock.Now()) < c.Cloud.Capabilities().Settle() {
		return c.pollInterval(), nil
	}
	c.Memory.edit(volume.Name, func(known *knowledge) { *known = knowledge{own: true, madeHere: true, absent: true} })
	return time.Millisecond, nil
}

func (c *Controller) create(ctx context.Context, volume *corev1.PersistentVolume, claim *v1alpha1.NodeClaim) (time.Duration, error) {
	ref, itsTurn, err := c.besideOthers(ctx, volume, claim)
	if !itsTurn || err != nil {
		return moment, err
	}
	request, err := requestFor(volume, &claim.Spec)
	if err != nil {
		return 0, err
	}

	if account := c.Cloud.Account(); account != ref.Account {
		// If no answer comes, only this account's word can show that the create has made nothing.
		return 0, c.patch(ctx, volume, func(volume *corev1.PersistentVolume) {
			kube.Annotate(&volume.ObjectMeta, v1alpha1.AccountAnnotation, account)
		})
	}

	// A shutdown must not cancel the call, as that would only make its outcome unknown.
	ctx = context.WithoutCancel(ctx)
	c.Memory.edit(volume.Name, func(known *knowledge) { known.absent = false })
	created, err := c.Cloud.CreateVolume(ctx, ref, request)
	if err == nil {
		log.FromContext(ctx).Info("Created a volume", "provider", c.Cloud.Name(), "volume", created.ID, "pvc", ownerOf(volume).key, "gb", request.SizeGB)
		return 0, c.takeOn(ctx, volume, created)
	}
	refusal, refused := errors.AsType[*providers.Refusal](err)
	if !refused {
		return 0, err
	}
	c.Memory.edit(volume.Name, func(known *knowledge) { known.absent = true })
	if refusal.Kind == providers.Throttled {
		return cmp.Or(refusal.RetryAfter, c.pollInterval()), nil
	}
	return 0, c.patch(ctx, volume, func(volume *corev1.PersistentVolume) {
		setFault(volume, v1alpha1.Reason(refusal.Kind), refusal.Message)
	})
}

// besideOthers ties a new volume to the zone of the claim's other ones. So they are made one after another, once any import has been found.
func (c *Controller) besideOthers(
	ctx context.Context, volume *corev1.PersistentVolume, claim *v1alpha1.NodeClaim,
) (ref providers.VolumeRef, itsTurn bool, err error) {
	ref = c.ref(volume)
	comesLater := false
	for _, listed := range claim.Spec.Volumes {
		other, err := getPV(ctx, c.Client, listed.PersistentVolume)
		switch {
		case other == nil:
			return ref, false, err
		case other.Name == volume.Name:
			comesLater = true
		case isVerified(other):
			place := c.ref(other)
			ref.Region = cmp.Or(place.Region, ref.Region)
			ref.Zone = place.Zone
		case !comesLater || !c.Memory.of(other.Name).absent:
			return ref, false, nil
		}
	}
	return ref, true, nil
}

func requestFor(volume *corev1.PersistentVolume, claim *v1alpha1.NodeClaimSpec) (providers.VolumeRequest, error) {
	shape, shapeErr := catalog.ShapeOf(*claim)
	sizeGB, sizeErr := catalog.VolumeGB(claim.Provider, volume.Spec.Capacity.Storage().Value())
	return providers.VolumeRequest{
		SizeGB:        sizeGB,
		Shape:         shape,
		AcceleratorID: claim.AcceleratorID,
		CapacityType:  claim.CapacityType,
		SoldOutZones:  claim.SoldOutZones,
	}, errors.Join(shapeErr, sizeErr)
}
