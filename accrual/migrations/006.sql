-- A row is a machine or a volume. A volume's row is the time for which one owner pays for it, at one price.
-- Its claim_uid is the key of its booking, and its instance_id the provider's id of the volume. It has no Pod.
ALTER TABLE runs ADD COLUMN kind TEXT NOT NULL DEFAULT 'machine';

ALTER TABLE runs ADD COLUMN persistent_volume TEXT NOT NULL DEFAULT '';
ALTER TABLE runs ADD COLUMN pvc TEXT NOT NULL DEFAULT '';
ALTER TABLE runs ADD COLUMN volume_gb INTEGER NOT NULL DEFAULT 0;

-- A machine is pinned if it mounts a volume that outlives its Pod. The region and the zone are empty if any of the provider's would do.
ALTER TABLE runs ADD COLUMN pinned INTEGER NOT NULL DEFAULT 0;
ALTER TABLE runs ADD COLUMN pinned_region TEXT NOT NULL DEFAULT '';
ALTER TABLE runs ADD COLUMN pinned_zone TEXT NOT NULL DEFAULT '';

CREATE INDEX volumes ON runs (provider, instance_id) WHERE kind = 'volume';

-- The times for which no machine had a volume. They belong to the volume, and so go on from one owner to the next.
CREATE TABLE unused_volumes (
    provider  TEXT NOT NULL,
    volume_id TEXT NOT NULL,
    since     INTEGER NOT NULL,
    through   INTEGER NOT NULL,    -- the last time that it was seen unused
    PRIMARY KEY (provider, volume_id, since)
) STRICT, WITHOUT ROWID;
