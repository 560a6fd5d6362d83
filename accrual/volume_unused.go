package accrual

import "time"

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
