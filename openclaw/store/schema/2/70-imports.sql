-- What `import` keeps of chats that were had elsewhere. They are not turns, and no reply is kept.

-- A digest of each of the person's messages that has been read. It outlives the words, so that they stay erased.
CREATE TABLE imported_messages (digest BLOB PRIMARY KEY) WITHOUT ROWID;

-- A wish, a fact or a retraction in one of them. In `lesson_evidence` and in a `forget`, its id stands for a turn's.
CREATE TABLE mentions (
    id TEXT NOT NULL UNIQUE,
    message BLOB NOT NULL,               -- its digest
    format TEXT NOT NULL,
    session_id TEXT NOT NULL,
    title TEXT,
    said_at REAL,                        -- null if the log has no dates
    imported_at REAL NOT NULL,
    words TEXT NOT NULL,
    draft TEXT,                          -- the lesson that was drawn, as JSON. Null for a retraction
    outdated INTEGER NOT NULL DEFAULT 0  -- later words took it back, or said the opposite
);
CREATE INDEX mentions_by_message ON mentions (message);
CREATE INDEX mentions_by_age ON mentions (imported_at);
