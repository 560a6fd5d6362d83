package accrual

import "cmp"

// rebookVolume fits another ledger's row among those of its volume, so that no time is counted twice.
func (v View) rebookVolume(run Run) error {
	last, err := v.lastRowOfVolume(run.Provider, run.InstanceID)
	switch {
	case err != nil:
		return err
	case last.Claim == run.Claim && !last.ended():
		return v.upsert(run)
	case last.Started && !run.Through.After(last.Through):
		return v.insertEarlierOwner(run)
	case run.Orphan && last.Start.After(run.Start):
		// The orphan has the owner of an earlier row, as its ledger did not know the last one.
		return v.endAsOrphan(last, run)
	default:
		return v.bookVolume(bookedVolume{run: run})
	}
}

// insertEarlierOwner books a row that began in a gap. The ledger had guessed that the owner before it kept the volume.
func (v View) insertEarlierOwner(run Run) error {
	if run.Orphan {
		// An orphan has the owner of the row before it, so the guess was right.
		return nil
	}
	guess, err := v.guessAtStartOf(run)
	if err != nil || !guess.Started {
		return err
	}
	if err := v.allowAdjustment(guess); err != nil {
		return err
	}
	if err := v.endVolumeRow(guess, run.Start, cmp.Or(guess.Outcome, bookingEnded)); err != nil {
		return err
	}
	if guess.Orphan && run.Through.Before(guess.Through) {
		return v.endAsOrphan(run, guess)
	}
	run.Through = guess.Through
	run.Outcome = guess.Outcome
	return v.upsert(run)
}

// guessAtStartOf returns the row that has the volume at a booking's start, if that row is an orphan's or was interrupted.
// It returns the zero Run if there is none, or if the ledger knows the booking.
func (v View) guessAtStartOf(run Run) (Run, error) {
	const where = `
		kind = 'volume' AND provider = ?1 AND instance_id = ?2 AND through > ?3
		AND IIF(orphan != '', started_at <= ?3, started_at < ?3 AND outcome = ?4)
		AND NOT EXISTS (SELECT 1 FROM runs WHERE claim_uid = ?5 AND orphan = '')`
	var guess Run
	err := v.eachRun(func(row Run) { guess = row }, where, run.Provider, run.InstanceID, unixMillis(run.Start), bookingInterrupted, run.Claim)
	return guess, err
}

// endAsOrphan ends a row where it was last seen, and books the rest of an orphan's time to that row's owner.
func (v View) endAsOrphan(row, orphan Run) error {
	row.Outcome = cmp.Or(row.Outcome, bookingInterrupted)
	rest := newOrphanVolume(row, orphan)
	rest.Through = orphan.Through
	rest.Outcome = orphan.Outcome
	return v.upsert(row, rest)
}
