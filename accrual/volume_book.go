package accrual

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
)

// listVolumesTimeout bounds the wait for a cache that may not list PersistentVolumes, and so never fills.
const listVolumesTimeout = 30 * time.Second

// BookVolume books a volume's booking up to now. It does nothing if the volume has none.
func (l *Ledger) BookVolume(ctx context.Context, volume *corev1.PersistentVolume, now time.Time) error {
	booked, found, err := volumeOf(volume, now)
	if !found || err != nil {
		return err
	}
	return l.write(ctx, func(v View) error {
		return v.bookVolume(booked)
	})
}

// EndVolume ends the booking of a volume that was deleted, for good. Repeating the call changes nothing.
func (l *Ledger) EndVolume(ctx context.Context, volume *corev1.PersistentVolume, at time.Time) error {
	return l.closeBooking(ctx, volume, at, bookingEnded)
}

// InterruptVolume ends the row of a volume that may still exist. If its booking is seen again, that goes on in a new row.
// Repeating the call changes nothing.
func (l *Ledger) InterruptVolume(ctx context.Context, volume *corev1.PersistentVolume, at time.Time) error {
	return l.closeBooking(ctx, volume, at, bookingInterrupted)
}

func (l *Ledger) closeBooking(ctx context.Context, volume *corev1.PersistentVolume, at time.Time, outcome v1alpha1.Reason) error {
	// A price that cannot be read must not keep a volume from ending. Its row has the price, or else is unpriced.
	booked, found, _ := volumeOf(volume, at)
	if !found {
		return nil
	}
	booked.run.Outcome = outcome
	return l.write(ctx, func(v View) error {
		row, err := v.rowOfBooking(booked.run.Claim)
		if err != nil {
			return err
		}
		wasInterrupted := !row.Started && row.Claim != booked.run.Claim
		if wasInterrupted && outcome == bookingInterrupted {
			return nil
		}
		return v.bookVolume(booked)
	})
}

// accrueVolumes is the volumes' part of an accrual pass.
func (l *Ledger) accrueVolumes(ctx context.Context, cluster client.Reader, now time.Time) error {
	listCtx, cancel := context.WithTimeout(ctx, listVolumesTimeout)
	defer cancel()
	var list corev1.PersistentVolumeList
	if err := cluster.List(listCtx, &list, client.UnsafeDisableDeepCopy); err != nil {
		return fmt.Errorf("list PersistentVolumes: %w", err)
	}

	var volumes []bookedVolume
	var unreadable []error
	for i := range list.Items {
		booked, found, err := volumeOf(&list.Items[i], now)
		if err != nil {
			unreadable = append(unreadable, err)
			continue
		}
		if found {
			volumes = append(volumes, booked)
		}
	}

	err := l.write(ctx, func(v View) error {
		if err := v.bookVolumes(volumes, now); err != nil {
			return err
		}
		return v.interruptMissingVolumes(now)
	})
	return errors.Join(err, errors.Join(unreadable...))
}

// bookVolumes extends the open rows in one statement, and takes the other volumes one by one.
func (v View) bookVolumes(volumes []bookedVolume, now time.Time) error {
	if len(volumes) == 0 {
		return nil
	}
	var keys []types.UID
	for i := range volumes {
		keys = append(keys, volumes[i].run.Claim)
	}
	keysJSON, err := json.Marshal(keys)
	if err != nil {
		return err
	}

	const extend = `
		UPDATE runs INDEXED BY open_runs SET through = MAX(through, ?)
		WHERE outcome = '' AND kind = 'volume' AND claim_uid IN (SELECT value FROM json_each(?))
		RETURNING claim_uid`
	open, err := queryColumn[types.UID](v, extend, unixMillis(now), string(keysJSON))
	if err != nil {
		return err
	}

	extended := sets.New(open...)
	for _, volume := range volumes {
		book := v.bookVolume
		if extended.Has(volume.run.Claim) {
			book = v.noteUnused
		}
		if err := book(volume); err != nil {
			return err
		}
	}
	return nil
}

// interruptMissingVolumes ends, where it was last seen, each row whose PersistentVolume has been missing for a while.
// If the cloud still has the volume, BookOrphanVolumes goes on from there.
func (v View) interruptMissingVolumes(now time.Time) error {
	const noteMissed = `
		UPDATE runs INDEXED BY open_runs SET missed_at = ?
		WHERE outcome = '' AND kind = 'volume' AND orphan = '' AND through < ? AND missed_at <= through`
	const interrupt = `
		UPDATE runs INDEXED BY open_runs SET outcome = ?
		WHERE outcome = '' AND kind = 'volume' AND orphan = '' AND through < missed_at AND missed_at < ?`

	if err := v.exec(noteMissed, unixMillis(now), unixMillis(now)); err != nil {
		return err
	}
	return v.exec(interrupt, bookingInterrupted, unixMillis(now.Add(-vanishAfter)))
}

// bookVolume writes a booking's row. A volume has at most one open row, which is its last, and its rows never overlap.
func (v View) bookVolume(volume bookedVolume) error {
	run := volume.run
	row, err := v.rowOfBooking(run.Claim)
	if err != nil || row.Outcome == bookingEnded {
		return err
	}
	run.Claim = row.Claim

	if !row.Started {
		start, free, err := v.takeOverVolume(run)
		if err != nil || !free {
			return err
		}
		run.Start = start
	}
	run.Through = later(run.Start, run.Through)
	if err := v.upsert(run); err != nil {
		return err
	}
	return v.noteUnused(volume)
}

// rowOfBooking returns the booking's latest row. If it needs a new one, the result has only the key for that.
// A key names one row, so the row after an interruption has that of the one before it, with a plus added.
func (v View) rowOfBooking(key types.UID) (Run, error) {
	for {
		row := Run{Claim: key}
		err := v.eachRun(func(found Run) { row = found }, "claim_uid = ? AND orphan = ''", key)
		if err != nil || row.Outcome != bookingInterrupted {
			return row, err
		}
		key += "+"
	}
}

// takeOverVolume ends the volume's open row, and returns when a new row may start.
// It reports false if a later booking has the volume, as when two PersistentVolumes name the same one.
func (v View) takeOverVolume(next Run) (time.Time, bool, error) {
	last, err := v.lastRowOfVolume(next.Provider, next.InstanceID)
	switch {
	case err != nil:
		return time.Time{}, false, err
	case !last.Started || last.ended():
		return later(next.Start, last.Through), true, nil
	case last.Orphan:
		start := later(next.Start, last.Through)
		return start, true, v.endVolumeRow(last, start, bookingEnded)
	case last.Start.UnixMilli() < next.Start.UnixMilli():
		return next.Start, true, v.endVolumeRow(last, next.Start, bookingInterrupted)
	case next.Outcome == bookingEnded:
		// The volume is deleted, so no booking of it goes on.
		return last.Through, true, v.endVolumeRow(last, last.Through, bookingEnded)
	}

	// A restore of etcd loses the later booking. The volume then has an earlier one, or a new one with the same start.
	lost, err := v.interruptIfMissed(last)
	return last.Through, lost, err
}

// interruptIfMissed ends a volume's open row where it was last seen, if an accrual pass has missed its booking since. It reports whether it did.
func (v View) interruptIfMissed(row Run) (bool, error) {
	const interrupt = "UPDATE runs SET outcome = ? WHERE id = ? AND through < missed_at RETURNING id"
	interrupted, err := queryColumn[int64](v, interrupt, bookingInterrupted, row.id)
	return len(interrupted) > 0, err
}

// lastRowOfVolume returns the zero Run if the ledger has no row of the volume.
func (v View) lastRowOfVolume(provider, id string) (Run, error) {
	const where = "kind = 'volume' AND provider = ? AND instance_id = ? ORDER BY started_at DESC, outcome = '' DESC, through DESC, id DESC LIMIT 1"
	var last Run
	err := v.eachRun(func(row Run) { last = row }, where, provider, id)
	return last, err
}

func (v View) endVolumeRow(row Run, at time.Time, outcome v1alpha1.Reason) error {
	return v.exec("UPDATE runs SET through = ?, outcome = ? WHERE id = ?", unixMillis(at), outcome, row.id)
}
