package accrual

import (
	"slices"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
)

// Pin is the place at its provider to which volumes have tied a machine. A volume may have no region, and no zone.
type Pin struct {
	Pinned bool
	Region string
	Zone   string
}

func pinOf(claim *v1alpha1.NodeClaim) Pin {
	outlivesPod := func(volume v1alpha1.ClaimVolume) bool { return !volume.Ephemeral }
	if !slices.ContainsFunc(claim.Spec.Volumes, outlivesPod) {
		return Pin{}
	}
	if claim.Spec.AdoptedFrom != "" {
		// Only a launch notes the volumes' place, but they must be where the machine was found.
		return Pin{Pinned: true, Region: claim.Spec.Region}
	}
	return Pin{Pinned: true, Region: claim.Status.Region, Zone: claim.Status.Zone}
}
