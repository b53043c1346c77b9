-- The people besides the owner. Each has a whole store under `people/`, in whose ledger this table stays empty.

CREATE TABLE people (
    id TEXT NOT NULL UNIQUE,             -- random, and the name of their folder
    name TEXT NOT NULL,
    folded TEXT NOT NULL UNIQUE,         -- the name as it is compared
    front_end INTEGER NOT NULL,          -- the key may say whom it speaks for
    created_at REAL NOT NULL,
    via TEXT,                            -- the id of the front end that speaks for them
    key_digest BLOB UNIQUE
);
CREATE INDEX people_by_front_end ON people (via);

-- People who were removed, until all that was theirs is erased.
CREATE TABLE pending_removal (id TEXT PRIMARY KEY) WITHOUT ROWID;
