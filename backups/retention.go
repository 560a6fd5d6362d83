package backups

import "time"

const (
	day = 24 * time.Hour
	// alwaysKept is the number of the newest copies that stay at any age, as after a long outage or a jump of the clock.
	alwaysKept = 3
)

// expired picks the copies to delete from a list that has the newest first. Each copy stays
// for a day, and the last one of each UTC day for keepDays.
//
// Copies from before the ledger's beginning stay for good, as they may have runs that it lacks.
func expired(copies []storedCopy, keepDays int, begunAt, now time.Time) []storedCopy {
	if keepDays == 0 {
		return nil
	}
	var old []storedCopy
	for i := alwaysKept; i < len(copies); i++ {
		stored := copies[i]
		age := now.Sub(stored.takenAt)
		lastOfItsDay := !stored.takenAt.Truncate(day).Equal(copies[i-1].takenAt.Truncate(day))
		kept := age < day || lastOfItsDay && age < time.Duration(keepDays)*day
		if !kept && !stored.takenAt.Before(begunAt) {
			old = append(old, stored)
		}
	}
	return old
}
