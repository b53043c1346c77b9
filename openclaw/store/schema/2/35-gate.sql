-- Some of the replies behind each of the gate's checks, for the latest versions. Any `forget` erases them all.
CREATE TABLE gate_replies (
    version TEXT NOT NULL,
    position INTEGER NOT NULL,           -- of the check, among the version's
    request TEXT NOT NULL,
    reply TEXT NOT NULL,
    faulty INTEGER NOT NULL,
    turn_id TEXT                         -- the turn that the request was made from, if any
);
CREATE INDEX gate_replies_by_version ON gate_replies (version);
CREATE INDEX gate_replies_by_turn ON gate_replies (turn_id) WHERE turn_id IS NOT NULL;

-- A request names one turn, and may draw on the others of its lesson.
CREATE TRIGGER erase_gate_replies AFTER DELETE ON turns BEGIN
    DELETE FROM gate_replies WHERE turn_id = old.turn_id;
    DELETE FROM gate_replies
    WHERE version IN (SELECT version FROM version_turns WHERE turn_id = old.turn_id) AND turn_id IS NOT NULL;
END;
