package accrual

import (
	"cmp"
	"database/sql"
	"fmt"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
)

// volumesToMerge selects the volumes of which the table %s has a row that the ledger lacks, or has otherwise.
const volumesToMerge = `
	SELECT DISTINCT provider, instance_id FROM %s AS other WHERE kind = 'volume' AND NOT EXISTS (
		SELECT 1 FROM main.runs AS known
		WHERE known.claim_uid = other.claim_uid AND known.orphan = other.orphan
			AND known.started_at = other.started_at AND known.through = other.through AND known.outcome = other.outcome
	)`

// mergeVolumes joins the volumes' rows of another table to the ledger's.
func (v View) mergeVolumes(table string) error {
	var volumes []volumeID
	scan := func(rows *sql.Rows) error {
		var volume volumeID
		if err := rows.Scan(&volume.provider, &volume.id); err != nil {
			return err
		}
		volumes = append(volumes, volume)
		return nil
	}
	if err := v.eachRow(scan, fmt.Sprintf(volumesToMerge, table)); err != nil {
		return err
	}
	for _, volume := range volumes {
		if err := v.mergeVolume(table, volume); err != nil {
			return err
		}
	}
	return nil
}

// rowKey names a row in any copy of the ledger, which its id does not.
type rowKey struct {
	claim  types.UID
	orphan bool
}

func keyOf(row Run) rowKey { return rowKey{claim: row.Claim, orphan: row.Orphan} }

func (v View) rowsOfVolume(table string, volume volumeID) (map[rowKey]Run, error) {
	rows := map[rowKey]Run{}
	collect := func(row Run) { rows[keyOf(row)] = row }
	err := v.eachRunOf(table, collect, "kind = 'volume' AND provider = ? AND instance_id = ?", volume.provider, volume.id)
	return rows, err
}

func (v View) mergeVolume(table string, volume volumeID) error {
	known, err := v.rowsOfVolume("main.runs", volume)
	if err != nil {
		return err
	}
	all, err := v.rowsOfVolume(table, volume)
	if err != nil {
		return err
	}
	for key, row := range known {
		if other, inBoth := all[key]; inBoth {
			row = joinCopies(row, other)
		}
		all[key] = row
	}

	for _, row := range timeline(slices.Collect(maps.Values(all))) {
		if err := v.replaceRow(known[keyOf(row)], row); err != nil {
			return err
		}
	}
	return nil
}

// replaceRow takes the zero Run in the place of a row that is new to the ledger.
func (v View) replaceRow(before, row Run) error {
	if !before.Started {
		return v.upsert(row)
	}
	if err := v.allowAdjustment(before); err != nil {
		return err
	}
	return v.exec("UPDATE runs SET ("+runColumns+") = ("+runPlaceholders()+") WHERE id = ?", append(row.fields(), before.id)...)
}

// endsForGood reports whether the row's end is a fact. Any other may only be the last that one ledger saw, or guessed.
func endsForGood(row Run) bool { return !row.Orphan && row.Outcome == bookingEnded }

// joinCopies returns what two ledgers together know of one row.
func joinCopies(a, b Run) Run {
	joined := a
	switch {
	case endsForGood(a):
	case endsForGood(b), b.Through.After(a.Through), b.Through.Equal(a.Through) && b.ended():
		joined = b
	}
	joined.Start = earlier(a.Start, b.Start)
	return joined
}

// timeline lays a volume's rows end to end, so that all time which either ledger has booked is counted once.
//
// A ledger that lacks a row has given that time to the row before it. So each row has
// the volume from its start until the next one's, for as long as any ledger shows it:
//
//	one ledger  aaaaaaaaaccccc
//	the other   aaaabb
//	together    aaaabbbbbccccc
func timeline(rows []Run) []Run {
	slices.SortFunc(rows, func(a, b Run) int {
		return cmp.Or(a.Start.Compare(b.Start), a.Through.Compare(b.Through), cmp.Compare(a.Claim, b.Claim))
	})

	// furthest is the row so far that shows the volume for longest.
	var furthest Run
	for i, row := range rows {
		if !row.Through.Before(furthest.Through) || endsForGood(row) {
			furthest = row
		}
		if row.Orphan && i > 0 {
			row = withOwnerOf(rows[i-1], row)
		}

		row.Through = furthest.Through
		switch {
		case i+1 < len(rows):
			row.Through = endBefore(rows[i+1].Start, furthest)
			row.Outcome = closingOutcome(row)
		case furthest.ended():
			row.Outcome = closingOutcome(row)
		default:
			row.Outcome = ""
		}
		rows[i] = row
	}
	return rows
}

// withOwnerOf gives an orphan the owner and the price of the row before it, which its own ledger may have lacked.
func withOwnerOf(previous, orphan Run) Run {
	owned := newOrphanVolume(previous, orphan)
	owned.Claim = orphan.Claim
	owned.Start = orphan.Start
	owned.Through = orphan.Through
	owned.Outcome = orphan.Outcome
	return owned
}

// endBefore takes a row that was still open to have gone on until the next one.
func endBefore(next time.Time, row Run) time.Time {
	if !row.ended() {
		return next
	}
	return earlier(row.Through, next)
}

func closingOutcome(row Run) v1alpha1.Reason {
	if row.Orphan {
		return bookingEnded
	}
	return cmp.Or(row.Outcome, bookingInterrupted)
}
