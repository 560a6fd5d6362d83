-- What the Pod asked for on top of the machine's default disk. A replay prices that at other providers too.
ALTER TABLE runs ADD COLUMN disk_bytes INTEGER NOT NULL DEFAULT 0;

-- All types of GPU that the Pod would have taken, with commas. It is empty unless there were several.
ALTER TABLE runs ADD COLUMN gpu_types TEXT NOT NULL DEFAULT '';
