-- The lessons whose text a turn's prompt ids hold, as notes.
CREATE TABLE shown (
    turn_id TEXT NOT NULL,
    lesson_id TEXT NOT NULL,
    PRIMARY KEY (turn_id, lesson_id)
) WITHOUT ROWID;

CREATE TRIGGER erase_shown AFTER DELETE ON turns BEGIN
    DELETE FROM shown WHERE turn_id = old.turn_id;
END;
