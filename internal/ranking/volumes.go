package ranking

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/nebula-gitops/nebula/catalog"
)

// Volume is one of a request's PersistentVolumeClaims.
type Volume struct {
	Name      string
	SizeBytes int64
	// Place is zero for a volume that is yet to be made.
	Place Place
}

// Place is where a volume is. One with no region can be mounted wherever its provider has machines.
type Place struct {
	Provider string
	Region   string
	Zone     string
}

// String names the place, as in aws/us-east-1a.
func (p Place) String() string { return path.Join(p.Provider, cmp.Or(p.Zone, p.Region)) }

// Has reports whether an offer's machine can be at the place. An offer's region may be a geography.
func (p Place) Has(offer catalog.Offer) bool {
	if offer.Provider != p.Provider {
		return false
	}
	// A pool may name a data centre by its provider's id.
	return p.Region == "" || catalog.Within(p.Region, offer.Region) || catalog.Within(strings.ToLower(p.Zone), offer.Region)
}

// Pinned reports whether a volume ties the request to a place.
func (r Request) Pinned() bool { return slices.ContainsFunc(r.Volumes, Volume.exists) }

func (v Volume) exists() bool { return v.Place != Place{} }

// whyNoVolumes is empty unless a provider cannot give the number of volumes, or the size of a new one.
func whyNoVolumes(provider string, volumes []Volume) string {
	if most := catalog.VolumesPerMachine(provider); len(volumes) > most {
		return fmt.Sprintf("the Pod has %d PersistentVolumeClaims, and a machine can mount %d", len(volumes), most)
	}
	for _, volume := range volumes {
		if _, err := catalog.VolumeGB(provider, volume.SizeBytes); err != nil && !volume.exists() {
			return fmt.Sprintf("PersistentVolumeClaim %q: %v", volume.Name, err)
		}
	}
	return ""
}

// besideVolumes rejects a candidate that could otherwise be launched, now or later, if a volume is elsewhere.
func (c Candidate) besideVolumes(volumes []Volume) Candidate {
	if c.Rejection != "" && !c.NoRoom {
		return c
	}
	for _, volume := range volumes {
		if volume.exists() && !volume.Place.Has(c.Offer) {
			c.Rejection = fmt.Sprintf("PersistentVolumeClaim %q is at %s", volume.Name, volume.Place)
			c.NoRoom = false
			c.Elsewhere = true
			break
		}
	}
	return c
}

// CheapestElsewhere returns the cheapest of the priced candidates that only a volume rules out.
func CheapestElsewhere(candidates []Candidate) (Candidate, bool) {
	others := slices.DeleteFunc(slices.Clone(candidates), func(c Candidate) bool { return !c.Elsewhere || !c.Rate.Priced() })
	if len(others) == 0 {
		return Candidate{}, false
	}
	return slices.MinFunc(others, func(a, b Candidate) int { return a.Rate.Compare(b.Rate) }), true
}
