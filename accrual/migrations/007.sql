-- The cost labels as the namespace had them, in a JSON object. For a Budget, these beat those in labels.
ALTER TABLE runs ADD COLUMN namespace_labels TEXT NOT NULL DEFAULT '{}';

-- Budgets read a period for all their scopes at once, and after that only the runs that can still change.
DROP INDEX runs_by_pool;
CREATE INDEX vanished_runs ON runs (id) WHERE outcome = 'Vanished';

-- How long the Pod's GPUs were seen idle and busy up to sampled_at, summed over those GPUs. The rest of their time is unknown.
ALTER TABLE runs ADD COLUMN sampled_at INTEGER NOT NULL DEFAULT 0;
ALTER TABLE runs ADD COLUMN gpu_idle INTEGER NOT NULL DEFAULT 0;
ALTER TABLE runs ADD COLUMN gpu_busy INTEGER NOT NULL DEFAULT 0;
ALTER TABLE runs ADD COLUMN untouched_gpus INTEGER NOT NULL DEFAULT 0;

-- A run's last sums of each earlier hour. They say in which period a long run was idle.
CREATE TABLE gpu_history (
    run        INTEGER NOT NULL REFERENCES runs,
    sampled_at INTEGER NOT NULL,
    gpu_idle   INTEGER NOT NULL,
    gpu_busy   INTEGER NOT NULL,
    PRIMARY KEY (run, sampled_at)
) STRICT, WITHOUT ROWID;

CREATE TRIGGER keep_gpu_history AFTER UPDATE OF sampled_at ON runs
WHEN old.sampled_at > 0 AND old.sampled_at / 3600000 < new.sampled_at / 3600000
BEGIN
    INSERT INTO gpu_history VALUES (old.id, old.sampled_at, old.gpu_idle, old.gpu_busy);
END;
