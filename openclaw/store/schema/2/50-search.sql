-- The full-text index. A row's rowid is its turn's seq, and a turn with no row has yet to be indexed.
-- A deleted row's words stay in the index until it is merged, which `Ledger.scrub` does.

CREATE VIRTUAL TABLE turn_text USING fts5 (
    request, reply, next_state, feedback, tokenize = 'unicode61 remove_diacritics 2'
);

CREATE TRIGGER erase_text AFTER DELETE ON turns BEGIN
    DELETE FROM turn_text WHERE rowid = old.seq;
END;
