-- What a store keeps of the base models that it has left, so that it can go back to one.

CREATE TABLE earlier_models (
    name TEXT PRIMARY KEY,
    promotion INTEGER                    -- the last one before the change. Null if there was none
) WITHOUT ROWID;

-- Null for a version of the model in use.
ALTER TABLE versions ADD other_model TEXT;

-- How each lesson fared on that model: the columns of `lessons` that hold for one model only.
CREATE TABLE earlier_findings (
    model TEXT NOT NULL,
    lesson_id TEXT NOT NULL,
    doubted INTEGER NOT NULL,
    retrials INTEGER NOT NULL,
    findings TEXT,
    PRIMARY KEY (lesson_id, model)
) WITHOUT ROWID;

CREATE TRIGGER erase_earlier_findings AFTER DELETE ON lessons BEGIN
    DELETE FROM earlier_findings WHERE lesson_id = old.id;
END;
