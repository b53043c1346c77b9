-- The full-text index. A row's rowid is its turn's seq.
-- A deleted row's words stay in the index until it is merged, which forgetting and retention see to.
CREATE VIRTUAL TABLE turn_text USING fts5 (
    folded,                              -- all that was said in the turn, as a search compares it
    written UNINDEXED,                   -- the same as it was written, compressed, for excerpts
    tokenize = 'trigram case_sensitive 1', detail = none, columnsize = 0
);

-- The turns whose words the index has yet to take in. One that changes gets a new job.
CREATE TABLE search_queue (
    job INTEGER PRIMARY KEY AUTOINCREMENT,
    seq INTEGER NOT NULL UNIQUE
);
INSERT INTO search_queue (seq) SELECT seq FROM turns ORDER BY seq;

CREATE TRIGGER index_new_turn AFTER INSERT ON turns BEGIN
    INSERT INTO search_queue (seq) VALUES (new.seq);
END;

CREATE TRIGGER index_next_state AFTER UPDATE OF next_role ON turns BEGIN
    DELETE FROM search_queue WHERE seq = new.seq;
    INSERT INTO search_queue (seq) VALUES (new.seq);
END;

CREATE TRIGGER index_feedback AFTER INSERT ON feedback WHEN new.text != '' OR new.hints != '[]' BEGIN
    DELETE FROM search_queue WHERE seq = (SELECT seq FROM turns WHERE turn_id = new.turn_id);
    INSERT INTO search_queue (seq) SELECT seq FROM turns WHERE turn_id = new.turn_id;
END;

CREATE TRIGGER erase_text AFTER DELETE ON turns BEGIN
    DELETE FROM turn_text WHERE rowid = old.seq;
    DELETE FROM search_queue WHERE seq = old.seq;
END;
