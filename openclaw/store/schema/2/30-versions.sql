-- What each version learned from, and what the person has taken back.

-- A version learned from a turn's feedback of the revisions from `since` to `revision`.
ALTER TABLE lessons RENAME TO version_turns;
ALTER TABLE version_turns ADD since INTEGER NOT NULL DEFAULT 0;
DROP INDEX lessons_by_version;
CREATE INDEX version_turns_by_version ON version_turns (version);

-- The promotion that took it back.
ALTER TABLE versions ADD taken_back INTEGER;
-- It was left for a reason that says nothing against its feedback, which so stays in force.
ALTER TABLE versions ADD blameless INTEGER NOT NULL DEFAULT 0;
CREATE INDEX versions_taken_back ON versions (taken_back) WHERE taken_back IS NOT NULL;

-- Promotions form a stack, which a rollback goes down. `below` is the seq of the one beneath.
ALTER TABLE promotions ADD below INTEGER;
-- It went back several versions at once, which a rollback undoes as long as nothing has come after it.
ALTER TABLE promotions ADD undoable INTEGER NOT NULL DEFAULT 0;
