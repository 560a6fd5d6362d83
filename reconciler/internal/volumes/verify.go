package volumes

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/internal/pv"
	"github.com/nebula-gitops/nebula/providers"
)

// verify asks the provider about an import, or about a volume that its list lacks. One that is not there costs nothing, and holds its Pods back.
func (c *Controller) verify(ctx context.Context, volume *corev1.PersistentVolume) (time.Duration, error) {
	found, err := c.Cloud.GetVolume(ctx, c.ref(volume))
	switch {
	case err == nil:
		c.Memory.resetMissing(volume.Name)
		return c.takeFound(ctx, volume, found)
	case !errors.Is(err, providers.ErrNoVolume) && isVerified(volume):
		// The next sweep brings it up again.
		c.Memory.resetMissing(volume.Name)
		return 0, nil
	case !errors.Is(err, providers.ErrNoVolume):
		message := fmt.Sprintf("cannot ask %s about the volume: %v", c.Cloud.Name(), err)
		return c.slowRecheck(), c.showFault(ctx, volume, v1alpha1.ReasonNeverStarted, message)
	case isVerified(volume) && c.Memory.noteMissing(volume.Name, c.Clock.Now()) < c.Cloud.Capabilities().Settle():
		return c.pollInterval(), nil
	default:
		return c.slowRecheck(), c.showFault(ctx, volume, v1alpha1.ReasonBadWorkload, fmt.Sprintf("%s has no volume %s", c.Cloud.Name(), pv.ID(volume)))
	}
}

func (c *Controller) takeFound(ctx context.Context, volume *corev1.PersistentVolume, found providers.Volume) (time.Duration, error) {
	if isVerified(volume) {
		// The pass that was due is yet to be made.
		return time.Millisecond, nil
	}
	twins, err := c.twinsOf(ctx, volume, found.ID)
	if err != nil {
		return 0, err
	}
	// Two names for one volume would let two writers in, and book it twice.
	ahead := first(twins, func(twin *corev1.PersistentVolume) bool {
		return isVerified(twin) || cmp.Or(twin.CreationTimestamp.Compare(volume.CreationTimestamp.Time), cmp.Compare(twin.Name, volume.Name)) < 0
	})
	if ahead == nil {
		return c.takeOnUnlessHeld(ctx, volume, found)
	}
	if pv.ID(volume) != found.ID {
		// Under its real id, the twin sees this one too, and so keeps the data.
		return 0, c.patch(ctx, volume, func(volume *corev1.PersistentVolume) { setPlace(volume, found.VolumeRef) })
	}
	message := fmt.Sprintf("the PersistentVolume %q stands for the same volume: use that one, or delete it", ahead.Name)
	return c.slowRecheck(), c.showFault(ctx, volume, v1alpha1.ReasonBadWorkload, message)
}

// takeOnUnlessHeld waits for each machine whose PersistentVolume was removed by force, as that may have been this very volume.
func (c *Controller) takeOnUnlessHeld(ctx context.Context, volume *corev1.PersistentVolume, found providers.Volume) (time.Duration, error) {
	for _, name := range c.Quota.HeldVolumes() {
		held, err := getPV(ctx, c.Client, name)
		if err != nil {
			return 0, err
		}
		if held != nil || isReserved(volume) {
			continue
		}
		holders, err := c.holdersOf(ctx, name)
		if err != nil {
			return 0, err
		}
		if holders.claim == nil {
			return moment, nil
		}
		if holders.claim.Spec.Provider == c.Cloud.Name() && holders.claim.Status.State != "" {
			message := fmt.Sprintf("the NodeClaim %s may have this volume under a PersistentVolume that was removed, and must end first", holders.claim.Name)
			return c.Recheck, c.showFault(ctx, volume, v1alpha1.ReasonBadWorkload, message)
		}
	}
	return 0, c.takeOn(ctx, volume, found)
}

// twinsOf returns the other PersistentVolumes that name a volume of this provider.
func (c *Controller) twinsOf(ctx context.Context, volume *corev1.PersistentVolume, id string) ([]corev1.PersistentVolume, error) {
	var list corev1.PersistentVolumeList
	err := c.Client.List(ctx, &list, client.MatchingFields{cloudIDField: c.Cloud.Name() + "/" + id}, client.UnsafeDisableDeepCopy)
	return slices.DeleteFunc(list.Items, func(other corev1.PersistentVolume) bool { return other.Name == volume.Name }), err
}

// showFault ends the volume's booking too, if it has one. The reason is the one with which a claim for it ends:
// BadWorkload if the volume is of no use, and NeverStarted if that is not known.
func (c *Controller) showFault(ctx context.Context, volume *corev1.PersistentVolume, reason v1alpha1.Reason, message string) error {
	if faultOf(volume).Reason == reason && reason == v1alpha1.ReasonNeverStarted {
		// The text of an error differs at each call, and each new text would be a write, and so another call.
		return nil
	}
	if faultOf(volume).Message == message {
		return nil
	}
	if err := c.Ledger.InterruptVolume(ctx, volume, c.Clock.Now()); err != nil {
		return err
	}
	c.Events.Event(volume, corev1.EventTypeWarning, ReasonUnusable, message)
	return c.patch(ctx, volume, func(volume *corev1.PersistentVolume) {
		setFault(volume, reason, message)
		if booking, booked := pv.BookingOf(volume); booked {
			booking.Key = ""
			pv.SetBooking(volume, booking)
		}
	})
}
