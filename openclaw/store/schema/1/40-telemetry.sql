-- Whether RL-Insight has been sent a turn. The mark goes with the turn when that is forgotten.
ALTER TABLE turns ADD COLUMN pushed INTEGER NOT NULL DEFAULT 0;
CREATE INDEX turns_unpushed ON turns (created_at) WHERE NOT pushed;

-- The Prometheus series by which RL-Insight's dashboard finds what was pushed, until they have been scraped.
CREATE TABLE insight_series (
    name TEXT NOT NULL,
    labels TEXT NOT NULL,
    at REAL NOT NULL,
    PRIMARY KEY (name, labels)
) WITHOUT ROWID;
