package accrual

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/util/uuid"

	"github.com/nebula-gitops/nebula/catalog"
)

// OrphanVolume is a volume of this install that has no PersistentVolume.
type OrphanVolume struct {
	ID     string
	Region string
	// SizeGB is zero if the provider's volumes have no size.
	SizeGB int32
	Price  catalog.VolumePrice
}

// BookOrphanVolumes takes the complete list of a provider's orphan volumes, and books them up to now.
// One that the ledger knows goes on from the end of its last row, with that row's owner, size and price.
// An orphan that has left the list ends where it was last seen.
func (l *Ledger) BookOrphanVolumes(ctx context.Context, provider string, volumes []OrphanVolume, now time.Time) error {
	var ids []string
	var observed []Run
	var unreadable []error
	for _, volume := range volumes {
		run := Run{
			Kind:       VolumeKind,
			Provider:   provider,
			Region:     volume.Region,
			InstanceID: volume.ID,
			Billing:    Billing{Start: now, Through: now},
			Started:    true,
		}
		if err := run.priceVolume(volume.SizeGB, volume.Price); err != nil {
			unreadable = append(unreadable, fmt.Errorf("volume %s of %s: %w", volume.ID, provider, err))
		}
		if volume.ID != "" {
			ids = append(ids, volume.ID)
			observed = append(observed, run)
		}
	}

	err := l.write(ctx, func(v View) error {
		for i := range observed {
			if err := v.bookOrphanVolume(observed[i]); err != nil {
				return err
			}
		}
		return v.endOrphanVolumesExcept(provider, ids, now)
	})
	return errors.Join(err, errors.Join(unreadable...))
}

func (v View) bookOrphanVolume(observed Run) error {
	last, err := v.lastRowOfVolume(observed.Provider, observed.InstanceID)
	if err != nil {
		return err
	}
	isOpen := last.Started && !last.ended()

	if isOpen && !last.Orphan {
		// Unless an accrual pass has missed the PersistentVolume too, the list may be from before an import.
		interrupted, err := v.interruptIfMissed(last)
		if err != nil || !interrupted {
			return err
		}
	}

	orphan := last
	if !isOpen || !last.Orphan {
		orphan = newOrphanVolume(last, observed)
	}
	orphan.Through = later(orphan.Through, observed.Through)
	if err := v.upsert(orphan); err != nil {
		return err
	}
	return v.noteOrphanUnused(orphan)
}

// newOrphanVolume returns the row that follows a volume's last one, which may be the zero Run.
func newOrphanVolume(last, observed Run) Run {
	orphan := observed
	if last.Started {
		orphan = last
		orphan.Start = last.Through
		orphan.Outcome = ""
	}
	if !orphan.Priced() && observed.Priced() {
		orphan.Volume.SizeGB = observed.Volume.SizeGB
		orphan.Rate = observed.Rate
		orphan.ListRate = observed.ListRate
		orphan.PriceSource = observed.PriceSource
		orphan.PriceDate = observed.PriceDate
	}
	orphan.Claim = uuid.NewUUID()
	orphan.Orphan = true
	return orphan
}

func (v View) endOrphanVolumesExcept(provider string, ids []string, now time.Time) error {
	idsJSON, err := json.Marshal(append([]string{}, ids...))
	if err != nil {
		return err
	}
	const end = `
		UPDATE runs INDEXED BY open_runs SET outcome = ?
		WHERE outcome = '' AND kind = 'volume' AND orphan != '' AND provider = ? AND through <= ?
			AND instance_id NOT IN (SELECT value FROM json_each(?))`
	return v.exec(end, bookingEnded, provider, unixMillis(now), string(idsJSON))
}
