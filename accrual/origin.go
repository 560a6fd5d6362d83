package accrual

import (
	"context"
	"time"
)

// Origin says which ledger a file is, and where its runs come from.
type Origin struct {
	ID string
	// BegunAt is when a manager began it with nothing in it. A restore takes over the backup's time, if that is earlier.
	BegunAt time.Time
	// RestoredAt is zero if no backup was ever restored into it.
	RestoredAt time.Time
	// LastPass is the time up to which it has every run.
	LastPass time.Time
	// Cluster is the install's id. It is empty if no cluster, or only an older release, has used the ledger.
	Cluster string
}

// Origin reads the ledger's origin.
func (l *Ledger) Origin(ctx context.Context) (Origin, error) {
	var origin Origin
	err := l.Read(ctx, func(v View) error {
		var err error
		origin, err = v.origin()
		return err
	})
	return origin, err
}

func (v View) origin() (Origin, error) {
	const query = "SELECT id, begun_at, restored_at, MIN(accrued_at, booked_at), cluster FROM ledger"
	var o Origin
	err := v.queryRow(query).Scan(&o.ID, (*unixMillis)(&o.BegunAt), (*unixMillis)(&o.RestoredAt), (*unixMillis)(&o.LastPass), &o.Cluster)
	return o, err
}

// edition returns a text that changes whenever the ledger is replaced, loses runs or is restored.
// Whoever keeps sums or the ids of runs must then start afresh.
func (v View) edition() (string, error) {
	const query = "SELECT id || ' ' || restored_at || ' ' || (SELECT IFNULL(SUM(end_at), 0) FROM gaps) FROM ledger"
	var edition string
	err := v.queryRow(query).Scan(&edition)
	return edition, err
}
