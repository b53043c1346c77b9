-- Feedback is a history that only grows. A turn's verdict is its sum.

CREATE TABLE feedback (
    turn_id TEXT NOT NULL,
    revision INTEGER NOT NULL,           -- of the turn, once this was added
    source TEXT NOT NULL,
    at REAL NOT NULL,
    score REAL,
    text TEXT NOT NULL,                  -- a person's words
    hints TEXT NOT NULL,                 -- a judge's, as JSON
    votes TEXT NOT NULL,
    about INTEGER,                       -- the revision of the words that a judge read. Null for the next state
    PRIMARY KEY (turn_id, revision)
) WITHOUT ROWID;

CREATE TRIGGER feedback_only_grows BEFORE UPDATE ON feedback BEGIN
    SELECT raise(ABORT, 'feedback is never changed');
END;

-- What the judge has yet to read. A turn may be sealed, and even trained on, meanwhile.
CREATE TABLE judge_queue (
    seq INTEGER PRIMARY KEY AUTOINCREMENT,
    turn_id TEXT NOT NULL,
    about INTEGER,                       -- as in `feedback`
    due_at REAL NOT NULL,
    attempts INTEGER NOT NULL DEFAULT 0  -- failed calls to the judge
);
CREATE INDEX judge_queue_by_turn ON judge_queue (turn_id);
CREATE INDEX judge_queue_by_time ON judge_queue (due_at);
INSERT INTO judge_queue (turn_id, due_at, attempts)
SELECT turn_id, due_at, attempts FROM turns WHERE state = 'judging';

CREATE TRIGGER erase_feedback AFTER DELETE ON turns BEGIN
    DELETE FROM feedback WHERE turn_id = old.turn_id;
    DELETE FROM judge_queue WHERE turn_id = old.turn_id;
END;

ALTER TABLE turns DROP attempts;
ALTER TABLE turns RENAME advised TO has_user_hint;
-- Who gave its next state. Null while nobody has answered it.
ALTER TABLE turns ADD next_role TEXT;
-- The revisions below this one have been through a step, and are not trained on again.
ALTER TABLE turns ADD consumed INTEGER NOT NULL DEFAULT 0;
-- The revisions below this one were rejected by the gate, or recovered from a shard with their fate unknown.
ALTER TABLE turns ADD withdrawn INTEGER NOT NULL DEFAULT 0;
-- A judge's verdicts below this revision were on a next state that has been withdrawn, and do not count.
ALTER TABLE turns ADD voided INTEGER NOT NULL DEFAULT 0;
UPDATE turns SET consumed = revision + 1 WHERE state = 'trained';
UPDATE turns SET consumed = revision + 1, withdrawn = revision + 1 WHERE reason = 'rejected';

-- A reply that nobody has answered outlasts its session, since a correction may come at any time.
ALTER TABLE replies ADD ended INTEGER NOT NULL DEFAULT 0;
DROP INDEX replies_by_trail;
DROP INDEX replies_by_scope;
CREATE INDEX replies_by_trail ON replies (digest, trail, ended);
CREATE INDEX replies_by_digest ON replies (digest, ended);
CREATE INDEX replies_by_scope ON replies (scope, ended, digest);

ALTER TABLE doomed RENAME TO pending_deletion;
-- Counts the calls of `forget`. A request knows the count at its arrival, whatever the clock does.
ALTER TABLE forgotten ADD number INTEGER NOT NULL DEFAULT 0;
CREATE INDEX forgotten_by_number ON forgotten (number);
-- The random ids of the turns that were forgotten, so that no copy of a shard brings one back.
CREATE TABLE forgotten_turns (turn_id TEXT PRIMARY KEY) WITHOUT ROWID;
INSERT INTO forgotten_turns SELECT turn_id FROM pending_deletion;
