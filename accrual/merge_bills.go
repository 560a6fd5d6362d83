package accrual

// dropDaysOfBackup makes way for the backup's days. The ledger's own were read while it lacked the runs that they are for.
const dropDaysOfBackup = `
	UPDATE main.bill_days SET state = 'dropped'
	WHERE state = 'current' AND (provider, month, day) IN (SELECT provider, month, day FROM backup.bill_days WHERE state = 'current');

	DELETE FROM main.bill_reads;
	INSERT INTO main.bill_reads SELECT * FROM backup.bill_reads`

// addMissingDays gives each day a new id, as a bill that is being read may hold the old one.
const addMissingDays = `
	CREATE TABLE temp.added_days AS
	SELECT *, id + (SELECT IFNULL(MAX(seq), 0) FROM main.sqlite_sequence WHERE name = 'bill_days') AS new_id FROM backup.bill_days
	WHERE state = 'current' AND (provider, month, day) NOT IN (SELECT provider, month, day FROM main.bill_days WHERE state = 'current');

	INSERT INTO main.bill_days
	SELECT new_id, provider, month, day, state, staged_at, first_day, last_start, last_end, lines, billed FROM temp.added_days;

	INSERT INTO main.bill_lines
	SELECT new_id, file, resource, recorded, claim_uid, kind, start_at, end_at, length, per_gpu, line.billed, effective
	FROM temp.added_days AS day JOIN backup.bill_lines AS line ON line.bill_day = day.id`

func (v View) mergeBills(fromBackup bool) error {
	if fromBackup {
		if err := v.exec(dropDaysOfBackup); err != nil {
			return err
		}
	}
	return v.exec(addMissingDays)
}
