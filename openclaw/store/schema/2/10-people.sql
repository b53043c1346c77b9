-- A person owns sessions, lessons and a line of versions. All that format 1 held belongs to `default`.

CREATE TABLE people (
    name TEXT PRIMARY KEY,
    key_digest BLOB UNIQUE,              -- null for `default`, whose key is a setting
    front_end INTEGER NOT NULL DEFAULT 0 -- the key may say whom it speaks for
) WITHOUT ROWID;
INSERT INTO people (name) VALUES ('default');

ALTER TABLE turns ADD person TEXT NOT NULL DEFAULT 'default';
ALTER TABLE replies ADD person TEXT NOT NULL DEFAULT 'default';
ALTER TABLE versions ADD person TEXT NOT NULL DEFAULT 'default';
ALTER TABLE promotions ADD person TEXT NOT NULL DEFAULT 'default';

-- Two people may use one session id, so the table gets a new key.
DROP TRIGGER erase_turn;
ALTER TABLE sessions RENAME TO format_1_sessions;
CREATE TABLE sessions (
    session_id TEXT NOT NULL,
    created_at REAL NOT NULL,
    last_seen REAL NOT NULL,
    turns INTEGER NOT NULL DEFAULT 0,
    erased INTEGER NOT NULL DEFAULT 0,   -- turns that it has lost, whose numbers are not given again
    closed_at REAL,
    person TEXT NOT NULL DEFAULT 'default',
    PRIMARY KEY (session_id, person)
);
INSERT INTO sessions SELECT *, 'default' FROM format_1_sessions ORDER BY rowid;
DROP TABLE format_1_sessions;
CREATE INDEX sessions_open ON sessions (last_seen) WHERE closed_at IS NULL;
CREATE INDEX sessions_by_recency ON sessions (last_seen);

CREATE TRIGGER erase_turn AFTER DELETE ON turns BEGIN
    DELETE FROM unsealed WHERE turn_id = old.turn_id;
    DELETE FROM replies WHERE turn_id = old.turn_id;
    UPDATE sessions SET turns = turns - 1, erased = erased + 1
    WHERE session_id = old.session_id AND person = old.person;
    DELETE FROM sessions WHERE session_id = old.session_id AND person = old.person AND turns <= 0;
END;
