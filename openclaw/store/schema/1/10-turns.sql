-- Sessions, turns and shards, and what the stages tell the status.

CREATE TABLE sessions (
    session_id TEXT PRIMARY KEY,
    created_at REAL NOT NULL,
    last_seen REAL NOT NULL,
    turns INTEGER NOT NULL DEFAULT 0,
    closed_at REAL
);
CREATE INDEX sessions_open ON sessions (last_seen) WHERE closed_at IS NULL;

-- Digests by which a later request is matched to the reply that it continues. They go when the session ends.
CREATE TABLE replies (
    seq INTEGER PRIMARY KEY,
    turn_id TEXT NOT NULL UNIQUE,
    session_id TEXT NOT NULL,
    scope TEXT NOT NULL,                 -- the session, or the conversation that several session ids share
    digest BLOB NOT NULL,
    trail BLOB NOT NULL,                 -- one digest for each step that led to the reply
    call_id TEXT,
    faulty INTEGER NOT NULL,             -- it holds a tool call that could not be read
    contested INTEGER NOT NULL DEFAULT 0 -- an expired session had the same reply after the same steps
);
CREATE INDEX replies_by_trail ON replies (digest, trail, contested);
CREATE INDEX replies_by_scope ON replies (scope, digest);
CREATE INDEX replies_by_call ON replies (call_id) WHERE call_id IS NOT NULL;
CREATE INDEX replies_by_session ON replies (session_id);

-- One row for each captured turn, for ever. Its state is the trainer's data position.
CREATE TABLE turns (
    seq INTEGER PRIMARY KEY,
    turn_id TEXT NOT NULL UNIQUE,
    session_id TEXT NOT NULL,
    created_at REAL NOT NULL,
    link TEXT NOT NULL,
    state TEXT NOT NULL,
    reason TEXT NOT NULL DEFAULT '',     -- why it is excluded, or will be once it is sealed
    due_at REAL NOT NULL DEFAULT 0,      -- judging: when to try next; ready: since when
    attempts INTEGER NOT NULL DEFAULT 0, -- failed calls to the judge
    revision INTEGER NOT NULL DEFAULT 0,
    reward REAL,
    shard TEXT,
    version TEXT                         -- the last version that learned from it
);
CREATE INDEX turns_by_state ON turns (state, due_at);
CREATE INDEX turns_by_session ON turns (session_id);
CREATE INDEX turns_by_shard ON turns (shard);

-- The content of a turn, as JSON, until it is in a shard.
CREATE TABLE unsealed (
    turn_id TEXT PRIMARY KEY,
    next_state BLOB,
    verdict BLOB,
    turn BLOB NOT NULL
);

-- A shard is entered as 'writing' before its file exists and stays as 'retired' until the file is gone,
-- so start-up knows which files are ours to remove.
CREATE TABLE shards (
    path TEXT PRIMARY KEY,
    state TEXT NOT NULL,
    checksum TEXT
);
CREATE INDEX shards_unsettled ON shards (state) WHERE state != 'live';

-- Single values as JSON: the current version, the model, what each stage says of itself.
CREATE TABLE notes (
    name TEXT PRIMARY KEY,
    value TEXT NOT NULL
);

CREATE TABLE alerts (
    name TEXT PRIMARY KEY,
    message TEXT NOT NULL,
    since REAL NOT NULL
);

-- Running totals, so that the status costs the same however many turns there are.
CREATE TABLE counts (
    kind TEXT NOT NULL,
    name TEXT NOT NULL,
    n INTEGER NOT NULL,
    PRIMARY KEY (kind, name)
);

CREATE TRIGGER count_new_turn AFTER INSERT ON turns BEGIN
    INSERT INTO counts VALUES ('state', new.state, 1), ('link', new.link, 1)
    ON CONFLICT DO UPDATE SET n = n + 1;
END;

CREATE TRIGGER count_moved_turn AFTER UPDATE OF state, reason ON turns BEGIN
    UPDATE counts SET n = n - 1 WHERE kind = 'state' AND name = iif(old.state = 'excluded', old.reason, old.state);
    INSERT INTO counts VALUES ('state', iif(new.state = 'excluded', new.reason, new.state), 1)
    ON CONFLICT DO UPDATE SET n = n + 1;
END;
