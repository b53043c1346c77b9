-- Running totals of approval, so that the dashboard costs the same however many turns there are.
-- They hold numbers only, and follow late feedback and forgetting.

CREATE INDEX sessions_by_recency ON sessions (last_seen);

-- By the version that gave the reply.
CREATE TABLE approval_by_version (
    version TEXT PRIMARY KEY,
    approved INTEGER NOT NULL,
    disapproved INTEGER NOT NULL
) WITHOUT ROWID;

-- By runs of 64 turns, in the order of capture.
CREATE TABLE approval_by_run (
    seq INTEGER PRIMARY KEY,  -- the first turns.seq of the run
    created_at REAL NOT NULL, -- of its latest turn with a verdict
    approved INTEGER NOT NULL,
    disapproved INTEGER NOT NULL
);

-- A row put into this view adds a verdict to both totals (n = 1), or takes one away (n = -1).
CREATE VIEW approval_changes (seq, created_at, version, reward, n) AS SELECT 0, 0, '', 0, 0 WHERE 0;

CREATE TRIGGER change_approval INSTEAD OF INSERT ON approval_changes WHEN new.reward != 0 BEGIN
    INSERT INTO approval_by_version VALUES (new.version, new.n * (new.reward > 0), new.n * (new.reward < 0))
    ON CONFLICT DO UPDATE
    SET approved = approved + excluded.approved, disapproved = disapproved + excluded.disapproved;

    INSERT INTO approval_by_run
    VALUES (new.seq / 64 * 64, new.created_at, new.n * (new.reward > 0), new.n * (new.reward < 0))
    ON CONFLICT DO UPDATE
    SET approved = approved + excluded.approved, disapproved = disapproved + excluded.disapproved,
        created_at = max(created_at, excluded.created_at);

    DELETE FROM approval_by_run WHERE seq = new.seq / 64 * 64 AND approved + disapproved = 0;
END;

CREATE TRIGGER approval_of_judged_turn AFTER UPDATE OF reward ON turns BEGIN
    INSERT INTO approval_changes VALUES
        (old.seq, old.created_at, old.policy_version, old.reward, -1),
        (new.seq, new.created_at, new.policy_version, new.reward, 1);
END;

CREATE TRIGGER approval_of_forgotten_turn AFTER DELETE ON turns BEGIN
    INSERT INTO approval_changes VALUES (old.seq, old.created_at, old.policy_version, old.reward, -1);
END;
