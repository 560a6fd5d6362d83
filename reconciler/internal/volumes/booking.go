package volumes

import (
	"cmp"
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/uuid"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/catalog"
	"github.com/nebula-gitops/nebula/internal/kube"
	"github.com/nebula-gitops/nebula/internal/pv"
	"github.com/nebula-gitops/nebula/providers"
	"github.com/nebula-gitops/nebula/reconciler/internal/workloads"
)

// takeOn stores a volume that the provider has shown, and begins its booking.
func (c *Controller) takeOn(ctx context.Context, volume *corev1.PersistentVolume, found providers.Volume) error {
	booking := pv.Draft(volume)
	booking.Since = c.Clock.Now()
	switch {
	case pv.ID(volume) == "":
		// The reply to its create may have been lost, long ago.
		booking.Since = cmp.Or(found.CreatedAt, volume.CreationTimestamp.Time)
	case isReserved(volume) && booking.Key == "":
		// A restore of etcd has lost its PersistentVolume, perhaps before the ledger had it. The ledger books no time twice.
		booking.Since = cmp.Or(found.CreatedAt, booking.Since)
	case !isReserved(volume) && booking.Volume != "" && booking.Volume != volume.UID:
		// This is a copy, as from another cluster. The PVC that its claimRef names was never deleted here, and must not cost it its data.
		booking = pv.Booking{Since: booking.Since}
	}
	// A provider whose volumes have no size bills for what is stored, which nothing shows.
	declared, _ := catalog.VolumeGB(c.Cloud.Name(), volume.Spec.Capacity.Storage().Value())
	booking.SizeGB = cmp.Or(found.SizeGB, declared)
	booking.OtherType = found.OtherType

	return c.book(ctx, volume, booking, func(volume *corev1.PersistentVolume) {
		setPlace(volume, found.VolumeRef)
		delete(volume.Annotations, v1alpha1.FaultAnnotation)
		delete(volume.Annotations, v1alpha1.UnusedSinceAnnotation)
		protect(volume)
	})
}

// protect gives a volume its finalizer, which it also lacks after an uninstall.
func protect(volume *corev1.PersistentVolume) {
	if volume.DeletionTimestamp == nil {
		controllerutil.AddFinalizer(volume, v1alpha1.VolumeFinalizer)
	}
}

// book begins a new row of the ledger, at the catalog's price of today. It makes another change in the same write.
func (c *Controller) book(ctx context.Context, volume *corev1.PersistentVolume, booking pv.Booking, change func(*corev1.PersistentVolume)) error {
	prices, err := c.Catalog.Get(ctx)
	if err != nil {
		return err
	}
	booked := volume.DeepCopy()
	change(booked)
	price := priceOf(prices, c.Cloud.Name(), c.ref(booked).Region, booking.OtherType)
	booking.Key = uuid.NewUUID()
	booking.Volume = volume.UID
	booking.USDPerGBHour = price.Unit.String()
	booking.ListUSDPerGBHour = price.ListUnit.String()
	booking.PriceSource = price.Source
	booking.PriceDate = price.Date
	pv.SetBooking(booked, booking)
	if err := c.Client.Patch(ctx, booked, kube.GuardedPatch(volume)); err != nil {
		return err
	}
	// If the ledger fails now, the next accrual pass books it from its start.
	_ = c.Ledger.BookVolume(ctx, booked, c.Clock.Now())
	return nil
}

// priceOf leaves a volume of another type unpriced, as it may cost a fifth of the catalog's price, or many times that.
func priceOf(prices *catalog.Catalog, provider, region, otherType string) catalog.VolumePrice {
	if otherType != "" {
		return catalog.VolumePrice{}
	}
	return prices.VolumePrice(provider, region)
}

// keepBooked keeps up with who owns a volume, and with whether a machine has it. It returns the time until the next pass is due.
func (c *Controller) keepBooked(ctx context.Context, volume *corev1.PersistentVolume, holders holders) (time.Duration, error) {
	now := c.Clock.Now()
	booking, _ := pv.BookingOf(volume)
	next, changed, err := c.nextBooking(ctx, volume, booking, holders.claim)
	if err != nil {
		return 0, err
	}
	noteUse := func(volume *corev1.PersistentVolume) {
		protect(volume)
		switch {
		case holders.any:
			delete(volume.Annotations, v1alpha1.UnusedSinceAnnotation)
		case pv.UnusedSince(volume).IsZero():
			kube.Annotate(&volume.ObjectMeta, v1alpha1.UnusedSinceAnnotation, now.UTC().Format(time.RFC3339))
		}
	}

	if changed {
		// The ledger ends the old row where the new one begins.
		next.Since = now
		return 0, c.book(ctx, volume, next, noteUse)
	}
	if holders.any && !pv.UnusedSince(volume).IsZero() {
		// Without this the unused time would end at the last accrual pass.
		_ = c.Ledger.BookVolume(ctx, volume, now)
	}
	if booking.PriceSource == "" {
		return c.slowRecheck(), c.patch(ctx, volume, noteUse)
	}
	return 0, c.patch(ctx, volume, noteUse)
}

// nextBooking reports whether a volume has a new owner, has had its first Pod, or has a price at last. One whose PVC is gone stays with its last owner.
func (c *Controller) nextBooking(
	ctx context.Context, volume *corev1.PersistentVolume, booking pv.Booking, claim *v1alpha1.NodeClaim,
) (pv.Booking, bool, error) {
	pvc, err := findPVC(ctx, c.Client, ownerOf(volume))
	if err != nil {
		return booking, false, err
	}
	if pvc != nil && (pvc.UID != booking.PVCUID || booking.Pool == "" && isOfPVC(claim, pvc)) {
		payer, err := c.payerOf(ctx, pvc, claim)
		return ownedBy(booking, pvc, payer, c.CostLabels), true, err
	}
	if booking.PriceSource != "" {
		return booking, false, nil
	}
	prices, err := c.Catalog.Get(ctx)
	return booking, err == nil && priceOf(prices, c.Cloud.Name(), c.ref(volume).Region, booking.OtherType).Priced(), err
}

// isOfPVC is false of a claim that still holds the volume for an earlier owner. The claim may be nil.
func isOfPVC(claim *v1alpha1.NodeClaim, pvc *corev1.PersistentVolumeClaim) bool {
	isIt := func(listed v1alpha1.ClaimVolume) bool { return listed.Name == pvc.Name }
	return claim != nil && claim.Spec.PodRef.Namespace == pvc.Namespace && slices.ContainsFunc(claim.Spec.Volumes, isIt)
}

// payerOf goes by the namespace until a Pod has had the volume.
func (c *Controller) payerOf(ctx context.Context, pvc *corev1.PersistentVolumeClaim, claim *v1alpha1.NodeClaim) (*v1alpha1.NodeClaimSpec, error) {
	if isOfPVC(claim, pvc) {
		return &claim.Spec, nil
	}
	var namespace corev1.Namespace
	err := c.Client.Get(ctx, client.ObjectKey{Name: pvc.Namespace}, &namespace, client.UnsafeDisableDeepCopy)
	return &v1alpha1.NodeClaimSpec{CostLabels: namespace.Labels, NamespaceLabels: namespace.Labels}, err
}

// ownedBy gives a booking to a PVC, and to whoever pays for the claim. A cost label on the PVC itself beats the Pod's.
func ownedBy(booking pv.Booking, pvc *corev1.PersistentVolumeClaim, claim *v1alpha1.NodeClaimSpec, costLabels []string) pv.Booking {
	booking.Namespace = pvc.Namespace
	booking.PVC = pvc.Name
	booking.PVCUID = pvc.UID
	booking.Pool = claim.PoolRef
	booking.Workload = claim.Workload
	booking.NamespaceLabels = workloads.Pick(claim.NamespaceLabels, costLabels)
	booking.CostLabels = map[string]string{}
	for _, key := range costLabels {
		if value := cmp.Or(pvc.Labels[key], claim.CostLabels[key]); value != "" {
			booking.CostLabels[key] = value
		}
	}
	return booking
}
