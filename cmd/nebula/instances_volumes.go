package main

import (
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/nebula-gitops/nebula/catalog"
	"github.com/nebula-gitops/nebula/internal/inert"
	"github.com/nebula-gitops/nebula/internal/pv"
	"github.com/nebula-gitops/nebula/providers"
	"github.com/nebula-gitops/nebula/reconciler"
)

// stateVolume tells a volume's row from those of machines.
const stateVolume providers.State = "Volume"

// volumeDetails has all that an import needs, and the volume's owner.
type volumeDetails struct {
	Region string `json:"region,omitempty"`
	Zone   string `json:"zone,omitempty"`
	SizeGB int32  `json:"sizeGB,omitempty"`
	// The rest comes from the cluster. PVC has the namespace too.
	PersistentVolume string    `json:"persistentVolume,omitempty"`
	PVC              string    `json:"pvc,omitempty"`
	Released         bool      `json:"released,omitempty"`
	UnusedSince      time.Time `json:"unusedSince,omitzero"`
}

func newVolumeInstanceRow(volume reconciler.Volume, askedCluster bool) instanceRow {
	details := &volumeDetails{Region: inert.Name(volume.Region), Zone: inert.Name(volume.Zone), SizeGB: volume.SizeGB}
	row := instanceRow{
		Provider:  volume.Provider,
		ID:        inert.Name(volume.ID),
		State:     stateVolume,
		CreatedAt: volume.CreatedAt.UTC(),
		Install:   inert.Name(volume.Install),
		Orphan:    askedCluster && volume.Record == nil,
		Volume:    details,
	}
	if volume.Record == nil {
		return row
	}
	details.PersistentVolume = volume.Record.Name
	details.Released = volume.Record.Status.Phase == corev1.VolumeReleased
	details.UnusedSince = pv.UnusedSince(volume.Record)
	booking, booked := pv.BookingOf(volume.Record)
	if !booked {
		return row
	}
	details.SizeGB = booking.SizeGB
	if booking.PVC != "" {
		details.PVC = inert.Name(booking.Namespace + "/" + booking.PVC)
	}
	// A price that cannot be read counts as none.
	unit, _ := catalog.ParseRate(booking.USDPerGBHour)
	row.USDPerHour = (unit * catalog.Rate(booking.SizeGB)).String()
	return row
}

func (d volumeDetails) owner() string {
	switch {
	case d.PVC == "":
		return "PersistentVolume " + d.PersistentVolume
	case d.Released:
		return "PersistentVolume " + d.PersistentVolume + ", released by " + d.PVC
	default:
		return "PVC " + d.PVC
	}
}
