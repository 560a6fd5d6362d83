-- When a manager began this ledger with nothing in it, or 0 if an older release did. It knows nothing of earlier runs.
ALTER TABLE ledger ADD COLUMN begun_at INTEGER NOT NULL DEFAULT 0;

-- When a backup was last restored into it, or 0.
ALTER TABLE ledger ADD COLUMN restored_at INTEGER NOT NULL DEFAULT 0;
