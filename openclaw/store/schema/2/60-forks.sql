-- Several requests have gone on from its reply with different words, and the chat has yet to go on from one of them.
ALTER TABLE turns ADD forked INTEGER NOT NULL DEFAULT 0;
CREATE INDEX turns_forked ON turns (session_id) WHERE forked;
