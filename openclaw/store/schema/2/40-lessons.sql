-- A lesson is what a person wants from now on, and where.

CREATE TABLE lessons (
    seq INTEGER PRIMARY KEY,
    id TEXT NOT NULL UNIQUE,
    text TEXT NOT NULL,
    scope TEXT,                          -- when it applies. Null for always
    kind TEXT NOT NULL,
    lasting INTEGER NOT NULL,            -- it has no end date
    state TEXT NOT NULL CHECK (state IN ('suggested', 'noted', 'dropped')),
    created_at REAL NOT NULL,
    replaced_by TEXT,                    -- the later lesson that says the opposite. With one, it counts as dropped
    doubted INTEGER NOT NULL DEFAULT 0,  -- it had to be said again to a version that holds it
    retrials INTEGER NOT NULL DEFAULT 0, -- how often it was said again after the trainer had done with it
    findings TEXT                        -- how well it took, as JSON
);
CREATE INDEX lessons_by_state ON lessons (state);

-- Lessons that cannot be in force together. Each pair is here both ways round.
CREATE TABLE lesson_conflicts (
    lesson_id TEXT NOT NULL,
    other_id TEXT NOT NULL,
    PRIMARY KEY (lesson_id, other_id)
) WITHOUT ROWID;

-- Each time that it was said, or taken back in a chat.
CREATE TABLE lesson_evidence (
    lesson_id TEXT NOT NULL,
    turn_id TEXT,                        -- null if it was taught directly, or retention has erased the turn
    said TEXT,                           -- where in the turn
    digest BLOB,                         -- of the words and the reply before them, to know them if they are resent
    retracts INTEGER NOT NULL DEFAULT 0,
    was TEXT                             -- the state that these words changed, in case they are withdrawn
);
CREATE INDEX lesson_evidence_by_lesson ON lesson_evidence (lesson_id);
CREATE INDEX lesson_evidence_by_turn ON lesson_evidence (turn_id);
CREATE INDEX lesson_evidence_by_digest ON lesson_evidence (digest);

-- A person's words that the scorer has yet to draw lessons from.
CREATE TABLE lesson_queue (
    seq INTEGER PRIMARY KEY AUTOINCREMENT,
    turn_id TEXT NOT NULL,
    said TEXT NOT NULL,
    words TEXT NOT NULL
);
CREATE INDEX lesson_queue_by_turn ON lesson_queue (turn_id);

-- The teacher's replies, on which lessons are trained and gated. Any of them can be written again.
CREATE TABLE lesson_examples (
    key BLOB PRIMARY KEY,                -- a digest of all that the reply depends on
    lesson_ids TEXT NOT NULL,            -- as JSON: the lessons whose words went into it
    turn_id TEXT,                        -- the turn that it was built from, if any
    example BLOB NOT NULL                -- as JSON
);
CREATE INDEX lesson_examples_by_turn ON lesson_examples (turn_id) WHERE turn_id IS NOT NULL;

-- The version that its lessons were trained on top of. Null for any other kind of version.
ALTER TABLE versions ADD root TEXT;
CREATE INDEX versions_by_root ON versions (root);

-- The lessons that each version holds. The id of one that was erased stays, so that the version is retrained.
CREATE TABLE version_lessons (
    version TEXT NOT NULL,
    lesson_id TEXT NOT NULL,
    with_note INTEGER NOT NULL DEFAULT 0, -- it was trained to follow the lesson's note, and still needs that
    PRIMARY KEY (version, lesson_id)
) WITHOUT ROWID;

CREATE TRIGGER erase_evidence AFTER DELETE ON turns BEGIN
    UPDATE lessons SET findings = json_remove(findings, '$.request', '$.before', '$.after') WHERE id IN (
        SELECT lesson_id FROM lesson_evidence WHERE turn_id = old.turn_id
    );
    UPDATE lesson_evidence SET turn_id = NULL WHERE turn_id = old.turn_id;
    DELETE FROM lesson_queue WHERE turn_id = old.turn_id;
    DELETE FROM lesson_examples WHERE turn_id = old.turn_id;
END;

CREATE TRIGGER erase_lesson AFTER DELETE ON lessons BEGIN
    DELETE FROM lesson_evidence WHERE lesson_id = old.id;
    DELETE FROM lesson_conflicts WHERE old.id IN (lesson_id, other_id);
    DELETE FROM lesson_examples WHERE instr(lesson_ids, old.id);
END;

CREATE TRIGGER erase_examples AFTER UPDATE OF state, replaced_by ON lessons
WHEN new.state != 'noted' OR new.replaced_by IS NOT NULL BEGIN
    DELETE FROM lesson_examples WHERE instr(lesson_ids, old.id);
END;
