package accrual

import (
	"database/sql"
	"time"
)

// noteUnused records that a volume was still unused at the end of its row.
func (v View) noteUnused(volume bookedVolume) error {
	if volume.unusedSince.IsZero() {
		return nil
	}
	const note = `
		INSERT INTO unused_volumes VALUES (?, ?, ?, ?)
		ON CONFLICT DO UPDATE SET through = excluded.through WHERE through < excluded.through`
	run := &volume.run
	return v.exec(note, run.Provider, run.InstanceID, unixMillis(volume.unusedSince), unixMillis(run.Through))
}

// noteOrphanUnused goes on with the time for which the volume was unused when it lost its PersistentVolume.
func (v View) noteOrphanUnused(orphan Run) error {
	const query = "SELECT IFNULL(MAX(since), ?3) FROM unused_volumes WHERE provider = ?1 AND volume_id = ?2 AND through >= ?3"
	var since time.Time
	err := v.queryRow(query, orphan.Provider, orphan.InstanceID, unixMillis(orphan.Start)).Scan((*unixMillis)(&since))
	if err != nil {
		return err
	}
	return v.noteUnused(bookedVolume{run: orphan, unusedSince: since})
}

// volumeID identifies a volume among those of all providers.
type volumeID struct {
	provider string
	id       string
}

// Unused has the times for which no machine had a volume.
type Unused struct {
	spans map[volumeID][]Span
}

// Of returns the times for the volume of a charge, oldest first. They are not cut to the charge.
func (u Unused) Of(charge Charge) []Span {
	if !charge.IsVolume() {
		return nil
	}
	return u.spans[volumeID{provider: charge.Provider, id: charge.InstanceID}]
}

// Unused returns the times without use that overlap a span. Each ends where the volume was last seen unused.
func (v View) Unused(span Span) (Unused, error) {
	// A pass that read a PersistentVolume too early may have extended one time into the next.
	const query = `
		SELECT provider, volume_id, since, until FROM (
			SELECT *, MIN(through, LEAD(since, 1, through) OVER (PARTITION BY provider, volume_id ORDER BY since)) AS until
			FROM unused_volumes WHERE through > :from
		) WHERE since < :to AND until > :from ORDER BY since`

	unused := Unused{spans: map[volumeID][]Span{}}
	scan := func(rows *sql.Rows) error {
		var volume volumeID
		var idle Span
		if err := rows.Scan(&volume.provider, &volume.id, (*unixMillis)(&idle.From), (*unixMillis)(&idle.To)); err != nil {
			return err
		}
		// The charges' text is inert too.
		makeInert(&volume.provider, &volume.id)
		unused.spans[volume] = append(unused.spans[volume], idle)
		return nil
	}
	err := v.eachRow(scan, query, spanArguments(span)...)
	return unused, err
}
