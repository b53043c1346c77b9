-- One row for each version, for ever: also for one that was rejected, or whose folder is gone.
CREATE TABLE versions (
    name TEXT PRIMARY KEY,
    parent TEXT NOT NULL,
    depth INTEGER NOT NULL,
    created_at REAL NOT NULL,
    method TEXT NOT NULL,
    turns INTEGER NOT NULL,
    metrics TEXT NOT NULL,
    standing TEXT NOT NULL,
    checks TEXT NOT NULL,
    origin TEXT NOT NULL,
    flow_run TEXT,
    kept INTEGER NOT NULL
);
CREATE INDEX versions_kept ON versions (standing) WHERE kept;
CREATE INDEX versions_by_parent ON versions (parent);

-- The turns that each version was trained on, beyond those of its parent.
CREATE TABLE lessons (
    turn_id TEXT NOT NULL,
    version TEXT NOT NULL,
    revision INTEGER,                    -- of the turn, when the version was recorded. Null if it is from elsewhere
    PRIMARY KEY (turn_id, version)
) WITHOUT ROWID;
CREATE INDEX lessons_by_version ON lessons (version);

-- What was served, in order. The last row is the current version.
CREATE TABLE promotions (
    seq INTEGER PRIMARY KEY,
    at REAL NOT NULL,
    version TEXT NOT NULL
);
CREATE INDEX promotions_by_version ON promotions (version);
