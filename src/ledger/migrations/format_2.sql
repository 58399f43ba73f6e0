ALTER TABLE _loadgate_loads ADD COLUMN reason_code TEXT;
ALTER TABLE _loadgate_loads ADD COLUMN objections TEXT NOT NULL DEFAULT '[]';
-- What a superseded load was before, and is again if the load in `displaced_by` is rolled back.
ALTER TABLE _loadgate_loads ADD COLUMN earlier_status TEXT;
ALTER TABLE _loadgate_loads ADD COLUMN earlier_reason TEXT;
ALTER TABLE _loadgate_loads ADD COLUMN earlier_reason_code TEXT;
-- What it did to its table's rows or, while it is held, would do.
ALTER TABLE _loadgate_loads ADD COLUMN effect TEXT;
-- The hash of what its files hold once unpacked; null until they have been.
ALTER TABLE _loadgate_loads ADD COLUMN content_sha256 TEXT;
-- By the clock, in microseconds. It orders the loads that are recovered after a restore.
ALTER TABLE _loadgate_loads ADD COLUMN archived_at BIGINT NOT NULL DEFAULT 0;
-- The key of its record in the archive, and whether the archive has that record yet.
ALTER TABLE _loadgate_loads ADD COLUMN record_key TEXT;
ALTER TABLE _loadgate_loads ADD COLUMN record_written BIGINT NOT NULL DEFAULT 0;

UPDATE _loadgate_loads SET record_key = CAST(id AS TEXT) || ':' || sha256,
    content_sha256 = CASE WHEN substr(lower(file), length(file) - 3) IN ('.csv', '.tsv', '.txt') THEN sha256 END;

CREATE INDEX _loadgate_loads_by_content ON _loadgate_loads (content_sha256) WHERE content_sha256 IS NOT NULL;
CREATE INDEX _loadgate_loads_by_replacement ON _loadgate_loads (displaced_by) WHERE displaced_by IS NOT NULL;
CREATE INDEX _loadgate_loads_by_file ON _loadgate_loads (file);
CREATE INDEX _loadgate_loads_by_file_time ON _loadgate_loads (queue, file_time, id);
CREATE INDEX _loadgate_loads_by_record ON _loadgate_loads (record_key);
CREATE INDEX _loadgate_loads_unrecorded ON _loadgate_loads (id) WHERE record_written = 0;
CREATE INDEX _loadgate_loads_unhashed ON _loadgate_loads (queue, id)
    WHERE content_sha256 IS NULL AND status IN ('published', 'discarded', 'rolled_back');

-- As of a feed's last run: `inconsistent` or `incomplete`, and why.
ALTER TABLE _loadgate_feeds ADD COLUMN data_state TEXT;
ALTER TABLE _loadgate_feeds ADD COLUMN data_reason TEXT;

-- One row: this ledger's name in the archive's records, and the last file of them that it has read.
CREATE TABLE _loadgate_archive (
    ledger_id TEXT PRIMARY KEY,
    records_since TEXT NOT NULL,
    records_read_to TEXT NOT NULL,
    -- The environment that loads here, which has an archive of its own.
    environment TEXT
);

-- The archive's records that had no load here. `load_id` is the one that they have since been
-- given, or 0 if a person has said that they need none.
CREATE TABLE _loadgate_unknown_deliveries (
    record_key TEXT PRIMARY KEY,
    queue TEXT NOT NULL,
    record TEXT NOT NULL,
    load_id BIGINT
);

-- The copies that were removed from the archive on purpose.
CREATE TABLE _loadgate_pruned (sha256 TEXT PRIMARY KEY);

-- What `verify` last found, and the differences that a person has accepted.
CREATE TABLE _loadgate_differences (
    queue TEXT NOT NULL,
    identity TEXT NOT NULL,
    difference TEXT NOT NULL,
    accepted BIGINT NOT NULL,
    PRIMARY KEY (queue, identity)
);

-- The dates for which a feed with `expect` needs no file.
CREATE TABLE _loadgate_waived_dates (
    feed TEXT NOT NULL,
    name_date TEXT NOT NULL,
    decided_by TEXT NOT NULL,
    decided_at TEXT NOT NULL,
    reason TEXT,
    PRIMARY KEY (feed, name_date)
);

-- How many rows carry its id, until later loads overwrite them, if its effect does not say.
ALTER TABLE _loadgate_loads ADD COLUMN rows_written BIGINT;
-- How many of its queue's erasures its files and its records are known to be free of.
ALTER TABLE _loadgate_loads ADD COLUMN erasures_applied BIGINT NOT NULL DEFAULT 0;

-- Each `erase`, as keyed hashes. It is `finished` once it has been applied to the tables and the archive.
CREATE TABLE _loadgate_erasures (
    id TEXT PRIMARY KEY,
    queue TEXT NOT NULL,
    erasure TEXT NOT NULL,
    finished BIGINT NOT NULL
);

-- The archived copies that had erased rows, each with the one that a queue now uses in its place.
CREATE TABLE _loadgate_replaced_copies (
    sha256 TEXT NOT NULL,
    queue TEXT NOT NULL,
    replacement TEXT NOT NULL,
    PRIMARY KEY (sha256, queue)
);

-- When a run first saw each process that has a `schedule`.
CREATE TABLE _loadgate_scheduled_processes (process TEXT PRIMARY KEY, first_seen_at TEXT NOT NULL);

-- The last request for a run of each process. It is met once there is a run after `after_run`.
CREATE TABLE _loadgate_run_requests (process TEXT PRIMARY KEY, after_run BIGINT NOT NULL);

-- Each table's last commit, in a database that commits apart from the ledger and remembers it too.
CREATE TABLE _loadgate_last_commits (identity TEXT PRIMARY KEY, commit_id TEXT NOT NULL);
