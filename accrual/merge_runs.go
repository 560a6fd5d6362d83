package accrual

import (
	"fmt"
	"slices"
)

// takeBackupsRuns gives the ledger the backup's runs and closed periods. Its own runs wait in temporary tables.
const takeBackupsRuns = `
	CREATE TABLE temp.own_runs AS SELECT * FROM main.runs;
	CREATE UNIQUE INDEX temp.own_runs_by_id ON own_runs (id);
	CREATE INDEX temp.own_volumes ON own_runs (provider, instance_id) WHERE kind = 'volume';
	CREATE TABLE temp.own_gpu_history AS SELECT * FROM main.gpu_history;

	DELETE FROM main.reported;
	DELETE FROM main.closed_periods;
	DELETE FROM main.gpu_history;
	DELETE FROM main.runs;

	INSERT INTO main.runs SELECT * FROM backup.runs;
	INSERT INTO main.gpu_history SELECT * FROM backup.gpu_history;
	INSERT INTO main.closed_periods SELECT * FROM backup.closed_periods;
	INSERT INTO main.reported SELECT * FROM backup.reported`

// runsToRebook selects the machines' runs of the table %s, except those of which the ledger knows as much:
//
//   - Both have the run open or as vanished, and the ledger has it at least as long.
//   - The ledger has its end.
//   - The ledger has the machine as an orphan, which a closed period has paid for.
const runsToRebook = `
	SELECT id FROM %s AS other WHERE kind = 'machine' AND NOT EXISTS (
		SELECT 1 FROM main.runs AS known
		WHERE known.claim_uid = other.claim_uid AND known.orphan = other.orphan AND (
			known.outcome NOT IN ('', 'Vanished') OR other.outcome IN ('', 'Vanished') AND known.through >= other.through
		)
	) AND NOT EXISTS (
		SELECT 1 FROM main.runs AS known
		WHERE known.claim_uid = other.claim_uid AND other.orphan = '' AND known.orphan = other.instance_id AND known.orphan != ''
			AND known.id <= (SELECT MAX(last_run) FROM main.closed_periods)
	) ORDER BY id`

// addGPUHistory takes the earlier sums of the runs in the table %s from the table %s.
const addGPUHistory = `
	INSERT OR IGNORE INTO main.gpu_history
	SELECT known.id, sums.sampled_at, sums.gpu_idle, sums.gpu_busy
	FROM %s AS other JOIN %s AS sums ON sums.run = other.id
	JOIN main.runs AS known ON known.claim_uid = other.claim_uid AND known.orphan = other.orphan
	WHERE sums.sampled_at < known.sampled_at`

const addUnusedVolumes = `
	INSERT INTO main.unused_volumes SELECT * FROM backup.unused_volumes WHERE true
	ON CONFLICT DO UPDATE SET through = MAX(through, excluded.through)`

func (v View) mergeRuns(fromBackup bool) error {
	runs := "backup.runs"
	history := "backup.gpu_history"
	if fromBackup {
		if err := v.exec(takeBackupsRuns); err != nil {
			return err
		}
		runs = "temp.own_runs"
		history = "temp.own_gpu_history"
	}

	if err := v.rebookAll(runs); err != nil {
		return err
	}
	if err := v.mergeVolumes(runs); err != nil {
		return err
	}
	if err := v.exec(fmt.Sprintf(addGPUHistory, runs, history)); err != nil {
		return err
	}
	return v.exec(addUnusedVolumes)
}

// rebookAll books the runs of another table, by the rules for any run, so that no time is counted twice.
func (v View) rebookAll(table string) error {
	const runsPerRead = 1000

	ids, err := queryColumn[int64](v, fmt.Sprintf(runsToRebook, table))
	if err != nil {
		return err
	}
	for some := range slices.Chunk(ids, runsPerRead) {
		var runs []Run
		collect := func(run Run) { runs = append(runs, run) }
		if err := v.eachRunOf(table, collect, "id IN (SELECT value FROM json_each(?)) ORDER BY id", jsonList(some)); err != nil {
			return err
		}
		for i := range runs {
			if err := v.rebook(runs[i]); err != nil {
				return err
			}
		}
		if err := v.bookGPUTimes(gpuTimesOf(runs)); err != nil {
			return err
		}
	}
	return nil
}

func (v View) rebook(run Run) error {
	if run.Orphan {
		return v.bookOrphan(run)
	}
	return v.rebookMachine(run)
}

// rebookMachine gives a claim's run the time that the ledger had booked to its machine as an orphan, with no owner.
func (v View) rebookMachine(run Run) error {
	var orphan Run
	err := v.eachRun(func(found Run) { orphan = found }, "claim_uid = ? AND orphan = ? AND orphan != ''", run.Claim, run.InstanceID)
	if err != nil {
		return err
	}
	if err := v.upsert(run); err != nil {
		return err
	}
	if !orphan.Orphan {
		return nil
	}
	if err := v.exec("DELETE FROM runs WHERE id = ?", orphan.id); err != nil {
		return err
	}
	return v.bookOrphan(orphan)
}
