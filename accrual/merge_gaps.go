package accrual

import (
	"slices"
	"time"
)

// mergeGaps leaves the times that are missing from both the ledger and the backup, and returns them. A ledger that was
// begun at 15:00 lacks all that came before, and a backup of 14:00 all that came after, so 14:00 to 15:00 remains.
func (v View) mergeGaps(current Origin, backup *Copy, now time.Time) ([]Gap, error) {
	recorded, err := v.Gaps(AllTime())
	if err != nil {
		return nil, err
	}
	backupLacks := append(slices.Clone(backup.gaps), Gap{From: backup.LastPass, To: AllTime().To})
	gaps := commonGaps(lackedOf(backup.Origin, current, recorded), backupLacks)
	if backup.isForeignTo(current) {
		// Each cluster has only its own runs, and the other may have gone on since its backup.
		gaps = slices.Concat(recorded, commonGaps([]Gap{{To: now}}, backupLacks))
	}

	if err := v.exec("DELETE FROM main.gaps"); err != nil {
		return nil, err
	}
	for _, gap := range gaps {
		if err := v.exec("INSERT INTO main.gaps VALUES (?, ?, ?)", unixMillis(gap.From), unixMillis(gap.To), gap.Acknowledged); err != nil {
			return nil, err
		}
	}
	return v.Gaps(AllTime())
}

// lackedOf returns what the current ledger lacks of a backup's history. If it was begun later, that is all before its beginning.
// Its own gap for that loss is more exact, as it ends at the lost ledger's clean stop, unless the backup shows that stop to be an old one.
func lackedOf(backup, current Origin, recorded []Gap) []Gap {
	isOfLoss := func(gap Gap) bool { return gap.From.IsZero() }
	isExact := func(gap Gap) bool { return isOfLoss(gap) && !gap.To.Before(backup.LastPass) }
	if !current.BegunAt.After(backup.BegunAt) || slices.ContainsFunc(recorded, isExact) {
		return recorded
	}
	others := slices.DeleteFunc(slices.Clone(recorded), isOfLoss)
	return append(others, Gap{To: current.BegunAt})
}

// commonGaps returns the times that are in a gap of each list. Whoever has acknowledged a gap has done so for its parts.
func commonGaps(some, others []Gap) []Gap {
	var common []Gap
	for _, one := range some {
		for _, other := range others {
			both := Gap{From: later(one.From, other.From), To: earlier(one.To, other.To), Acknowledged: one.Acknowledged || other.Acknowledged}
			if both.From.Before(both.To) && !slices.Contains(common, both) {
				common = append(common, both)
			}
		}
	}
	return common
}
