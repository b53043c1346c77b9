-- A lesson is what a person wants from now on, and where.

CREATE TABLE lessons (
    id TEXT PRIMARY KEY,
    person TEXT NOT NULL DEFAULT 'default',
    text TEXT NOT NULL,
    scope TEXT,                          -- when it applies. Null for always
    state TEXT NOT NULL CHECK (state IN ('suggested', 'noted', 'learned', 'dropped')),
    created_at REAL NOT NULL,
    replaced_by TEXT,                    -- the later lesson that says the opposite
    findings TEXT NOT NULL DEFAULT '{}'  -- how well it took, as JSON
);
CREATE INDEX lessons_by_state ON lessons (person, state);

-- The turns in which it was said.
CREATE TABLE lesson_evidence (
    lesson_id TEXT NOT NULL,
    turn_id TEXT NOT NULL,
    PRIMARY KEY (lesson_id, turn_id)
) WITHOUT ROWID;
CREATE INDEX lesson_evidence_by_turn ON lesson_evidence (turn_id);

-- The requests and replies that it is trained and gated on.
CREATE TABLE lesson_examples (
    lesson_id TEXT NOT NULL,
    turn_id TEXT,                        -- the turn that it was built from, if any
    in_scope INTEGER NOT NULL,
    held_back INTEGER NOT NULL,
    example BLOB NOT NULL                -- as JSON
);
CREATE INDEX lesson_examples_by_lesson ON lesson_examples (lesson_id);
CREATE INDEX lesson_examples_by_turn ON lesson_examples (turn_id) WHERE turn_id IS NOT NULL;

-- The lessons that each version holds.
CREATE TABLE version_lessons (
    version TEXT NOT NULL,
    lesson_id TEXT NOT NULL,
    PRIMARY KEY (version, lesson_id)
) WITHOUT ROWID;

CREATE TRIGGER erase_evidence AFTER DELETE ON turns BEGIN
    DELETE FROM lesson_evidence WHERE turn_id = old.turn_id;
    DELETE FROM lesson_examples WHERE turn_id = old.turn_id;
END;

CREATE TRIGGER erase_lesson AFTER DELETE ON lessons BEGIN
    DELETE FROM lesson_evidence WHERE lesson_id = old.id;
    DELETE FROM lesson_examples WHERE lesson_id = old.id;
END;
