-- Sessions, turns and shards, and what the stages tell the status.

CREATE TABLE sessions (
    session_id TEXT PRIMARY KEY,
    created_at REAL NOT NULL,
    last_seen REAL NOT NULL,
    turns INTEGER NOT NULL DEFAULT 0,
    erased INTEGER NOT NULL DEFAULT 0,   -- turns that it has lost, whose numbers are not given again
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

-- One row for each captured turn, until it is forgotten. Its state is the trainer's data position.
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
    advised INTEGER NOT NULL DEFAULT 0,  -- it has a hint that comes from a person, not from a tool
    shard TEXT,
    version TEXT,                        -- the last version that learned from it
    policy_version TEXT NOT NULL,        -- the version that sampled it
    pushed INTEGER NOT NULL DEFAULT 0,   -- RL-Insight has been sent it
    parent_id TEXT,
    asked BLOB,                          -- a digest that it shares with its retries
    follows BLOB,                        -- digests of the conversation up to the last stored reply in it,
    reaches BLOB                         -- and up to its own: a link that outlasts the session
);
CREATE INDEX turns_by_age ON turns (created_at);
CREATE INDEX turns_by_state ON turns (state, due_at);
CREATE INDEX turns_by_session ON turns (session_id);
CREATE INDEX turns_by_shard ON turns (shard);
CREATE INDEX turns_by_reach ON turns (reaches) WHERE reaches IS NOT NULL;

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
    checksum TEXT,
    turns INTEGER NOT NULL,
    written_at REAL NOT NULL
);
CREATE INDEX shards_by_size ON shards (turns);
CREATE INDEX shards_unsettled ON shards (state) WHERE state != 'live';

-- The turns that `forget` is erasing, so that it can be finished after a crash.
CREATE TABLE doomed (turn_id TEXT PRIMARY KEY) WITHOUT ROWID;

-- What a `forget` has doomed and not yet told its caller, so that a second try can. Both BLOBs are digests.
CREATE TABLE unreported (
    request BLOB NOT NULL,
    turn_id TEXT NOT NULL,
    session BLOB NOT NULL,
    PRIMARY KEY (request, turn_id)
) WITHOUT ROWID;

-- Digests of the sessions that were just forgotten, so that a reply still on its way is not stored.
CREATE TABLE forgotten (
    session BLOB PRIMARY KEY,
    at REAL NOT NULL
) WITHOUT ROWID;

-- Single values as JSON: the model, and what each stage says of itself.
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

CREATE TRIGGER count_erased_turn AFTER DELETE ON turns BEGIN
    UPDATE counts SET n = n - 1 WHERE kind = 'state' AND name = iif(old.state = 'excluded', old.reason, old.state);
    UPDATE counts SET n = n - 1 WHERE kind = 'link' AND name = old.link;
END;

CREATE TRIGGER erase_turn AFTER DELETE ON turns BEGIN
    DELETE FROM unsealed WHERE turn_id = old.turn_id;
    DELETE FROM replies WHERE turn_id = old.turn_id;
    UPDATE sessions SET turns = turns - 1, erased = erased + 1 WHERE session_id = old.session_id;
    DELETE FROM sessions WHERE session_id = old.session_id AND turns <= 0;
END;
