-- What is still to be sent to RL-Insight.
CREATE INDEX turns_unpushed ON turns (created_at) WHERE NOT pushed;

-- The Prometheus series by which RL-Insight's dashboard finds what was pushed, until they have been scraped.
CREATE TABLE insight_series (
    name TEXT NOT NULL,
    labels TEXT NOT NULL,
    at REAL NOT NULL,
    PRIMARY KEY (name, labels)
) WITHOUT ROWID;
