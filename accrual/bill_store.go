package accrual

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/nebula-gitops/nebula/catalog"
)

const (
	// linesPerWrite keeps each transaction to a fraction of a second.
	linesPerWrite = 20_000
	// turnForOthers is longer than a writer of another process sleeps between its tries for the lock.
	turnForOthers = 110 * time.Millisecond
	// writesPerTurn is how many transactions may follow each other before others get such a turn.
	writesPerTurn = 10
	// abandonedAfter is the age at which staged days are taken to be those of a process that has died.
	abandonedAfter = day
)

// write migrates an older ledger first, so that only a bill which has something to keep does that.
func (in *billIntake) write(ctx context.Context, change func(View) error) error {
	if in.ledger.recovery == nil {
		if err := in.ledger.migrateAsCommand(ctx); err != nil {
			return err
		}
	}
	return in.ledger.write(ctx, change)
}

// stageBatch writes the lines so far, where no reader looks.
func (in *billIntake) stageBatch(ctx context.Context) error {
	err := in.write(ctx, func(v View) error {
		insert, err := v.tx.PrepareContext(v.ctx, "INSERT INTO bill_lines VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)")
		if err != nil {
			return err
		}
		defer insert.Close()

		// The driver would start a goroutine to watch the context for each line. The transaction watches it already.
		unwatched := context.WithoutCancel(v.ctx)
		for _, line := range in.batch {
			if err := in.stageDay(v, line.day); err != nil {
				return err
			}
			_, err := insert.ExecContext(unwatched,
				line.day.id, int64(line.file), line.Resource, line.Recorded, string(line.Claim), string(line.Kind),
				line.From.UnixMilli(), line.To.UnixMilli(), line.Length.Milliseconds(), line.PerGPU,
				int64(line.Billed), int64(line.Effective))
			if err != nil {
				return err
			}
		}
		return nil
	})
	in.batch = in.batch[:0]
	return err
}

func (in *billIntake) stageDay(v View, day *billDay) error {
	if day.id != 0 {
		return nil
	}
	const insert = "INSERT INTO bill_days (provider, month, day, state, staged_at) VALUES (?, ?, ?, 'staged', ?) RETURNING id"
	return v.queryRow(insert, in.provider, day.month, day.day, unixMillis(in.now)).Scan(&day.id)
}

// stagedIDs has the earliest day first, so that the same files always give the same error.
func (in *billIntake) stagedIDs() []int64 {
	byDate := func(a, b *billDay) int { return cmp.Or(cmp.Compare(a.day, b.day), cmp.Compare(a.month, b.month)) }
	var ids []int64
	for _, day := range slices.SortedFunc(maps.Values(in.days), byDate) {
		if day.id != 0 {
			ids = append(ids, day.id)
		}
	}
	return ids
}

// checkVersions refuses two files that bill one machine for the same time, as two versions of one bill do.
func (in *billIntake) checkVersions(ctx context.Context) error {
	const query = `
		SELECT resource, start_at, MIN(file), MAX(file) FROM bill_lines
		WHERE bill_day = ? AND (kind = 'covered' OR kind = 'machine' AND billed > 0)
		GROUP BY resource, kind, start_at HAVING MIN(file) < MAX(file) LIMIT 1`

	var twice error
	scan := func(rows *sql.Rows) error {
		var resource string
		var start time.Time
		var first, second int
		if err := rows.Scan(&resource, (*unixMillis)(&start), &first, &second); err != nil {
			return err
		}
		twice = fmt.Errorf("%s and %s both bill %s from %s, so they look like two versions of one bill: import only the newer",
			in.names[first], in.names[second], resource, formatTime(start))
		return nil
	}
	err := in.ledger.Read(ctx, func(v View) error {
		for _, id := range in.stagedIDs() {
			if err := v.eachRow(scan, query, id); err != nil || twice != nil {
				return err
			}
		}
		return nil
	})
	return errors.Join(err, twice)
}

// commit puts the staged days in the place of the current ones, all at once.
func (in *billIntake) commit(ctx context.Context) error {
	var shrinks error
	err := in.write(ctx, func(v View) error {
		for month := range in.ourMonths {
			if err := in.commitMonth(v, month); err != nil {
				return err
			}
		}
		shrinks = in.checkShrinkage()
		if shrinks != nil {
			return shrinks
		}
		return v.exec("UPDATE bill_days SET state = 'dropped' WHERE state = 'staged' AND staged_at < ?", unixMillis(in.now.Add(-abandonedAfter)))
	})
	if err != nil {
		// A refusal is no fault of the ledger, and must not read as one.
		return cmp.Or(shrinks, err)
	}
	// The bill is in force. If this fails, the next bill deletes what is left.
	_ = in.ledger.deleteDroppedLines(ctx)
	return nil
}

// checkShrinkage allows for a restatement, which may take a little back.
func (in *billIntake) checkShrinkage() error {
	before := in.change.Before
	after := in.change.OurUSD.Money()
	switch {
	case in.mayShrink:
		return nil
	case in.lacksDays:
		return fmt.Errorf("%w: they end before the bill that they would replace, which has $%s of ours", ErrBillShrinks, before.Round(4))
	case before > 0 && after < before-before/10:
		return fmt.Errorf("%w: they have $%s of ours, for days that have $%s now", ErrBillShrinks, after.Round(4), before.Round(4))
	default:
		return nil
	}
}

func (in *billIntake) commitMonth(v View, month int64) error {
	var days []*billDay
	covered := in.window
	for key, staged := range in.days {
		if key.month == month {
			days = append(days, staged)
			start := time.UnixMilli(key.day).UTC()
			covered = covered.Around(Span{From: start, To: start.Add(day)})
		}
	}

	if err := in.dropReplaced(v, month, covered); err != nil {
		return err
	}

	// This finds no row, and so fails, if the day was taken for abandoned.
	const publish = `
		UPDATE bill_days SET state = 'current', first_day = ?, last_start = ?, last_end = ?, lines = ?, billed = ?
		WHERE id = ? AND state = 'staged' RETURNING id`
	for _, day := range days {
		if err := in.stageDay(v, day); err != nil {
			return err
		}
		err := v.queryRow(publish, unixMillis(covered.From), unixMillis(day.lastStart), unixMillis(day.lastEnd), day.lines, day.billed, day.id).Scan(&day.id)
		if err != nil {
			return err
		}
	}
	return nil
}

// dropReplaced also takes the later days of a bill that began on the same day, as its restatement may end sooner.
func (in *billIntake) dropReplaced(v View, month int64, covered Span) error {
	const drop = `
		UPDATE bill_days SET state = 'dropped'
		WHERE state = 'current' AND provider = :provider AND month = :month AND (day >= :from AND day < :to OR first_day = :from)
		RETURNING day, billed`

	in.change.Days = in.change.Days.Around(covered)
	scan := func(rows *sql.Rows) error {
		var start time.Time
		var billed catalog.Money
		err := rows.Scan((*unixMillis)(&start), &billed)
		in.change.Days = in.change.Days.Around(Span{From: start, To: start.Add(day)})
		in.change.Before += billed
		in.lacksDays = in.lacksDays || billed != 0 && !start.Before(covered.To)
		return err
	}
	return v.eachRow(scan, drop, append(spanArguments(covered), sql.Named("provider", in.provider), sql.Named("month", month))...)
}

// abandon deletes what was staged.
func (in *billIntake) abandon(ctx context.Context) error {
	ids := in.stagedIDs()
	if len(ids) == 0 {
		return nil
	}
	// An id from a transaction that failed may be another process's by now.
	const drop = "UPDATE bill_days SET state = 'dropped' WHERE state = 'staged' AND staged_at = ? AND id IN (SELECT value FROM json_each(?))"
	err := in.write(ctx, func(v View) error { return v.exec(drop, unixMillis(in.now), jsonList(ids)) })
	if err != nil {
		return err
	}
	return in.ledger.deleteDroppedLines(ctx)
}

func (l *Ledger) deleteDroppedLines(ctx context.Context) error {
	const deleteSome = `
		DELETE FROM bill_lines WHERE rowid IN (
			SELECT rowid FROM bill_lines WHERE bill_day IN (SELECT id FROM bill_days WHERE state = 'dropped') LIMIT ?
		)`
	for writes := 1; ; writes++ {
		var deleted int
		err := l.write(ctx, func(v View) error {
			if err := v.exec(deleteSome, linesPerWrite); err != nil {
				return err
			}
			if err := v.queryRow("SELECT changes()").Scan(&deleted); err != nil {
				return err
			}
			if deleted == linesPerWrite {
				// The days stay until their last line is gone.
				return nil
			}
			return v.exec("DELETE FROM bill_days WHERE state = 'dropped'")
		})
		if err != nil || deleted < linesPerWrite {
			return err
		}
		if writes%writesPerTurn == 0 {
			time.Sleep(turnForOthers)
		}
	}
}

// MarkBillRead notes that the manager has read all of a provider's trailing window.
func (l *Ledger) MarkBillRead(ctx context.Context, provider string, at time.Time) error {
	return l.write(ctx, func(v View) error {
		return v.exec("REPLACE INTO bill_reads VALUES (?, ?)", provider, unixMillis(at))
	})
}
