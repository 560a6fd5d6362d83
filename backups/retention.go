package backups

import (
	"slices"
	"time"

	"github.com/nebula-gitops/nebula/accrual"
)

const (
	day = 24 * time.Hour
	// alwaysKept is the number of the newest copies that stay at any age, as after a long outage or a jump of the clock.
	alwaysKept = 3
)

// expired picks the copies to delete from a list that has the newest first. Each copy stays
// for a day, and the last one of each UTC day for keepDays.
//
// A copy that may have runs which the ledger lacks stays too: one from before the ledger's beginning, or from within a gap.
func expired(copies []storedCopy, keepDays int, begunAt time.Time, gaps []accrual.Gap, now time.Time) []storedCopy {
	if keepDays == 0 {
		return nil
	}
	var old []storedCopy
	for i := alwaysKept; i < len(copies); i++ {
		stored := copies[i]
		age := now.Sub(stored.takenAt)
		lastOfItsDay := !stored.takenAt.Truncate(day).Equal(copies[i-1].takenAt.Truncate(day))
		kept := age < day || lastOfItsDay && age < time.Duration(keepDays)*day
		if !kept && !stored.takenAt.Before(begunAt) && !slices.ContainsFunc(gaps, stored.mayFill) {
			old = append(old, stored)
		}
	}
	return old
}

// mayFill allows for a manager's last copy, which is taken a moment after the stop that ends a gap.
func (c storedCopy) mayFill(gap accrual.Gap) bool {
	return c.takenAt.After(gap.From) && c.takenAt.Before(gap.To.Add(time.Minute))
}
