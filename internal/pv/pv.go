// Package pv reads and writes what a PersistentVolume records of a cloud's volume.
package pv

import (
	"encoding/json"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/providers"
)

// IsOurs reports whether the volume has Nebula's driver. Nothing else in this package means anything for one that has not.
func IsOurs(volume *corev1.PersistentVolume) bool {
	return volume.Spec.CSI != nil && volume.Spec.CSI.Driver == v1alpha1.VolumeDriver
}

// Provider names the cloud that has the volume.
func Provider(volume *corev1.PersistentVolume) string {
	return volume.Annotations[v1alpha1.ProviderAnnotation]
}

// ID is empty until the provider has made the volume.
func ID(volume *corev1.PersistentVolume) string {
	return volume.Annotations[v1alpha1.VolumeIDAnnotation]
}

// Ref identifies the volume to its provider.
func Ref(install string, volume *corev1.PersistentVolume) providers.VolumeRef {
	return providers.VolumeRef{
		Install: install,
		Handle:  volume.Spec.CSI.VolumeHandle,
		ID:      ID(volume),
		Region:  volume.Annotations[v1alpha1.RegionAnnotation],
		Zone:    volume.Annotations[v1alpha1.ZoneAnnotation],
		Account: volume.Annotations[v1alpha1.AccountAnnotation],
	}
}

// Booking is the time for which one owner pays for a volume, at one price. It is one row of the ledger.
type Booking struct {
	// Key is what the ledger knows the row by.
	Key types.UID `json:"key"`
	// Volume is the PersistentVolume's UID. A copy of the object, as in another cluster, has another, and so is booked afresh.
	Volume types.UID `json:"volume"`
	Since  time.Time `json:"since"`

	// Namespace, PVC and PVCUID name the owner. They are empty while an import has never been claimed.
	Namespace string    `json:"namespace,omitempty"`
	PVC       string    `json:"pvc,omitempty"`
	PVCUID    types.UID `json:"pvcUID,omitempty"`
	// Pool, Workload and CostLabels are those of the first Pod that had the volume for this owner.
	Pool       string            `json:"pool,omitempty"`
	Workload   string            `json:"workload,omitempty"`
	CostLabels map[string]string `json:"costLabels,omitempty"`
	// NamespaceLabels are the cost labels that the namespace had then.
	NamespaceLabels map[string]string `json:"namespaceLabels,omitempty"`

	// SizeGB is in the unit that the provider bills.
	SizeGB int32 `json:"sizeGB"`
	// OtherType is set if the volume is not of the type that the catalog prices.
	OtherType string `json:"otherType,omitempty"`
	// USDPerGBHour is empty if the volume is unpriced. ListUSDPerGBHour is set if the price was negotiated.
	USDPerGBHour     string `json:"usdPerGBHour,omitempty"`
	ListUSDPerGBHour string `json:"listUSDPerGBHour,omitempty"`
	PriceSource      string `json:"priceSource,omitempty"`
	PriceDate        string `json:"priceDate,omitempty"`
}

// BookingOf reports false for a volume that costs nothing yet, or no longer exists.
func BookingOf(volume *corev1.PersistentVolume) (Booking, bool) {
	booking := Draft(volume)
	if booking.Key == "" || booking.Volume != volume.UID {
		return Booking{}, false
	}
	return booking, true
}

// Draft returns the booking that a volume was created or copied with, which may be another object's. It is zero if there is none.
func Draft(volume *corev1.PersistentVolume) Booking {
	var booking Booking
	if json.Unmarshal([]byte(volume.Annotations[v1alpha1.BookingAnnotation]), &booking) != nil {
		return Booking{}
	}
	return booking
}

// SetBooking replaces the volume's booking.
func SetBooking(volume *corev1.PersistentVolume, booking Booking) {
	// A booking always has a JSON form.
	text, _ := json.Marshal(booking)
	metav1.SetMetaDataAnnotation(&volume.ObjectMeta, v1alpha1.BookingAnnotation, string(text))
}

// UnusedSince is zero while a machine has the volume.
func UnusedSince(volume *corev1.PersistentVolume) time.Time {
	since, _ := time.Parse(time.RFC3339, volume.Annotations[v1alpha1.UnusedSinceAnnotation])
	return since
}
