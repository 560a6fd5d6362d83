-- The providers' bills stand apart from the runs, and neither ever changes the other.

-- One UTC day of one month's invoice. A bill is written as 'staged', and then becomes 'current' in one
-- short transaction, so that a large one holds up no other writer. What it replaces is 'dropped', and then deleted.
CREATE TABLE bill_days (
    id         INTEGER PRIMARY KEY AUTOINCREMENT,
    provider   TEXT NOT NULL,
    month      INTEGER NOT NULL,
    day        INTEGER NOT NULL,
    state      TEXT NOT NULL,
    staged_at  INTEGER NOT NULL,
    first_day  INTEGER NOT NULL DEFAULT 0,    -- of those that came with it
    last_start INTEGER NOT NULL DEFAULT 0,    -- of any of the day's lines, ours or not
    last_end   INTEGER NOT NULL DEFAULT 0,    -- of the lines that are kept, as are the next two
    lines      INTEGER NOT NULL DEFAULT 0,
    billed     INTEGER NOT NULL DEFAULT 0
) STRICT;

CREATE UNIQUE INDEX current_bill_days ON bill_days (provider, month, day) WHERE state = 'current';

-- The lines that are ours, each under the day on which it starts.
CREATE TABLE bill_lines (
    bill_day  INTEGER NOT NULL,
    file      INTEGER NOT NULL,    -- its place among the files that were imported together
    resource  TEXT NOT NULL,
    recorded  INTEGER NOT NULL,    -- 1 if a run or a volume had the resource's id
    claim_uid TEXT NOT NULL,       -- from its tag, if it was not recorded
    kind      TEXT NOT NULL,
    start_at  INTEGER NOT NULL,
    end_at    INTEGER NOT NULL,
    length    INTEGER NOT NULL,    -- 0 if the bill does not say
    per_gpu   INTEGER NOT NULL,
    billed    INTEGER NOT NULL,
    effective INTEGER NOT NULL
) STRICT;

CREATE INDEX bill_lines_by_day ON bill_lines (bill_day);

-- When the manager last read all of a provider's trailing window.
CREATE TABLE bill_reads (
    provider TEXT PRIMARY KEY,
    read_at  INTEGER NOT NULL
) STRICT, WITHOUT ROWID;

-- A bill may charge for a run up to its latest possible end.
CREATE INDEX runs_by_latest ON runs (latest) WHERE latest > 0;

-- Modal bills by App. These runs were in the one that all installs shared, whose bill is no single install's.
ALTER TABLE runs ADD COLUMN shared_app INTEGER NOT NULL DEFAULT 0;
UPDATE runs SET shared_app = 1 WHERE provider = 'modal' AND kind = 'machine';

-- The first part of an orphan's time that the billing minimum of its claim's run has paid for.
ALTER TABLE runs ADD COLUMN prepaid INTEGER NOT NULL DEFAULT 0;
