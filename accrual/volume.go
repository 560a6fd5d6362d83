package accrual

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/catalog"
	"github.com/nebula-gitops/nebula/internal/pv"
)

// Kind says what a row of the ledger pays for.
type Kind string

// A volume's row is a Run with no Pod and no shape. Its Claim is the key of its booking, and its InstanceID the volume's id.
const (
	MachineKind Kind = "machine"
	VolumeKind  Kind = "volume"
)

// The outcomes of a volume's row. With either, the row is final.
const (
	// bookingEnded means that the booking is over for good.
	bookingEnded v1alpha1.Reason = "Ended"
	// bookingInterrupted means that the PersistentVolume went missing, or that another took its volume over.
	// If the booking is seen again, as after a restore of etcd, it goes on in a new row.
	bookingInterrupted v1alpha1.Reason = "Interrupted"
)

// maxVolumeRate keeps the cost of a century within Money.
const maxVolumeRate = catalog.Rate(math.MaxInt64 / (100 * 366 * 24))

// Volume is what only a volume's row has.
type Volume struct {
	// PersistentVolume is empty if the ledger has never seen one for the volume. PVC is empty if it has no owner.
	PersistentVolume string
	PVC              string
	// SizeGB is in the unit that the provider bills. It is zero if it is unknown.
	SizeGB int32
}

// IsVolume reports whether the row is a volume's, and so no run of a machine.
func (r Run) IsVolume() bool { return r.Kind == VolumeKind }

// Priced reports whether the cost is known. Only a volume can be free, and its price then has a source.
func (r Run) Priced() bool {
	return r.Rate.Priced() || (r.IsVolume() && r.PriceSource != "")
}

// bookedVolume is a PersistentVolume as the ledger sees it at one moment.
type bookedVolume struct {
	run Run
	// unusedSince is zero while a machine has the volume.
	unusedSince time.Time
}

// volumeOf returns a volume's booking up to now, and false if it has none. With an error, the row is unpriced.
func volumeOf(volume *corev1.PersistentVolume, now time.Time) (bookedVolume, bool, error) {
	if !pv.IsOurs(volume) {
		return bookedVolume{}, false, nil
	}
	booking, booked := pv.BookingOf(volume)
	if !booked {
		return bookedVolume{}, false, nil
	}
	if booking.Key == "" || booking.Since.UnixMilli() <= 0 {
		return bookedVolume{}, false, fmt.Errorf("PersistentVolume %s: its booking has no key or no start", volume.Name)
	}

	run := Run{
		Kind:            VolumeKind,
		Claim:           booking.Key,
		Pod:             v1alpha1.PodRef{Namespace: booking.Namespace},
		Workload:        booking.Workload,
		Labels:          maps.Clone(booking.CostLabels),
		NamespaceLabels: maps.Clone(booking.NamespaceLabels),
		Pool:            booking.Pool,
		Provider:        pv.Provider(volume),
		Region:          volume.Annotations[v1alpha1.RegionAnnotation],
		InstanceID:      cmp.Or(pv.ID(volume), volume.Name),
		Volume:          Volume{PersistentVolume: volume.Name, PVC: booking.PVC},
		Billing:         Billing{Start: booking.Since, Through: now},
		Started:         true,
	}
	price, err := priceOf(booking)
	if err == nil {
		err = run.priceVolume(booking.SizeGB, price)
	}
	if err != nil {
		err = fmt.Errorf("PersistentVolume %s: its booking: %w", volume.Name, err)
	}
	return bookedVolume{run: run, unusedSince: pv.UnusedSince(volume)}, true, err
}

func priceOf(booking pv.Booking) (catalog.VolumePrice, error) {
	unit, unitErr := catalog.ParseMoney(cmp.Or(booking.USDPerGBHour, "0"))
	listUnit, listErr := catalog.ParseMoney(cmp.Or(booking.ListUSDPerGBHour, "0"))
	price := catalog.VolumePrice{
		Unit:     catalog.Rate(unit),
		ListUnit: catalog.Rate(listUnit),
		Source:   booking.PriceSource,
		Date:     booking.PriceDate,
	}
	return price, errors.Join(unitErr, listErr)
}

// priceVolume sets a volume's size and rate. One of an unknown size stays unpriced.
func (r *Run) priceVolume(sizeGB int32, price catalog.VolumePrice) error {
	if sizeGB == 0 {
		return nil
	}
	size := catalog.Rate(sizeGB)
	if size < 0 || max(price.Unit, price.ListUnit) > maxVolumeRate/size {
		return fmt.Errorf("no volume has %d GB at $%s for each GB and hour", sizeGB, catalog.Money(price.Unit))
	}
	r.Volume.SizeGB = sizeGB
	r.Rate = price.Unit * size
	r.ListRate = price.ListUnit * size
	r.PriceSource = price.Source
	r.PriceDate = price.Date
	return nil
}
