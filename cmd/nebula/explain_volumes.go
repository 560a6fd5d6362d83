package main

import (
	"fmt"
	"io"

	"github.com/nebula-gitops/nebula/internal/inert"
	"github.com/nebula-gitops/nebula/internal/ranking"
)

// volumeRow is one of a Pod's PVCs.
type volumeRow struct {
	PVC string `json:"pvc"`
	// Place is absent until the volume is made, as in aws/us-east-1a.
	Place string `json:"place,omitempty"`
}

func (r *explainResult) addVolumes(volumes []ranking.Volume, candidates []ranking.Candidate) {
	for _, volume := range volumes {
		r.Volumes = append(r.Volumes, volumeRow{PVC: inert.Name(volume.Name), Place: inert.Name(volume.Place.String())})
	}
	if cheapest, found := ranking.CheapestElsewhere(candidates); found {
		r.CheapestElsewhere = new(newCandidateRow(cheapest))
	}
}

func (r explainResult) printVolumes(out io.Writer) {
	for _, volume := range r.Volumes {
		if volume.Place == "" {
			fmt.Fprintf(out, "PersistentVolumeClaim %s gets its volume wherever the Pod is placed.\n", volume.PVC)
			continue
		}
		fmt.Fprintf(out, "PersistentVolumeClaim %s pins the Pod to %s.\n", volume.PVC, volume.Place)
	}
	if other := r.CheapestElsewhere; other != nil {
		offer := ranking.OfferName(other.Provider, other.Region, other.CapacityType)
		fmt.Fprintf(out, "The cheapest offer elsewhere is %s, at $%s an hour.\n", offer, other.USDPerHour)
	}
}
