"""Fill a `data_dir` with small turns as months of use would leave them, far faster than the gateway could."""

import math
import random
import time
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path

from openclaw.records import (
    BASE,
    UNJUDGED,
    Check,
    Exclusion,
    JudgedTurn,
    Link,
    Message,
    NextState,
    Sampling,
    Source,
    Turn,
    Verdict,
    Version,
)
from openclaw.store import Store, search, serial
from openclaw.store.feedback import as_feedback
from openclaw.store.lineage import asked
from openclaw.store.promotions import Promotions
from openclaw.store.replies import Mark
from openclaw.store.shard_format import encode, to_batch
from openclaw.store.upkeep import FULL
from tests.support.models import GRANITE

SPAN_S = 90 * 86400

_TOPICS = [
    "boil an egg",
    "undo a git commit",
    "plan a weekend in Lisbon",
    "fix a bicycle chain",
    "read a CSV file",
]
_ANSWERS = {
    -1.0: "Too long. Answer in two sentences, without a list.",
    0.0: "And what else should I know?",
    1.0: "Thanks, that worked. What comes next?",
}


def fill(data_dir: Path, turns: int) -> Store:
    """Sealed turns in closed sessions over 90 days. Each shard teaches one version, which has no files."""
    store = Store(data_dir, durable=False)
    store.bind_model(GRANITE)
    stream = islice(_conversations(random.Random(0), turns), turns)
    while chunk := list(islice(stream, FULL)):
        parent = store.versions.current()
        chunk = [replace(judged, turn=replace(judged.turn, policy_version=parent)) for judged in chunk]
        with store.shards.unchanging():
            with store.ledger.transaction():
                _enter(store, chunk)
            with store.shards.swapping(encode([to_batch(chunk)]), [judged.turn.turn_id for judged in chunk]):
                _train(store, chunk, parent)
    with store.versions.write(store.versions.current(), parent):  # the one that serves must have a folder
        pass
    search.catch_up(store, math.inf)
    return store


def _conversations(chance: random.Random, turns: int) -> Iterator[JudgedTurn]:
    start, made = time.time() - SPAN_S, 0
    while True:
        session_id, topic = f"session-{chance.getrandbits(64):016x}", chance.choice(_TOPICS)
        request, parent_id, length = f"How do I {topic}?", None, chance.randint(2, 8)
        history: list[Message] = []
        for index in range(length):
            reply = Message(
                role="assistant", content=f"To {topic}, take it slowly. This is step {index + 1}."
            )
            history = [*history, {"role": "user", "content": request}]
            turn = Turn(
                turn_id=f"chatcmpl-{chance.getrandbits(128):032x}",
                session_id=session_id,
                turn_index=index,
                created_at=start + SPAN_S * made / turns,
                model=GRANITE,
                tokenizer="fingerprint",
                policy_version=BASE,
                prompt_ids=list(range(1000, 1030 + 20 * index)),
                response_ids=list(range(2000, 2016)),
                response_logprobs=[-chance.random() for _ in range(16)],
                sampling=Sampling(max_tokens=512, temperature=0.7),
                finish_reason="stop",
                messages=history,
                raw_reply=reply["content"],
                reply=reply,
                request=request,
                request_index=len(history) - 1,
                link=Link.EXPLICIT,
                parent_id=parent_id,
                duration_s=1.5,
            )
            reward = chance.choices([-1.0, 0.0, 1.0], [1.2 - made / turns, 0.4, 0.3 + made / turns])[0]
            request, parent_id, history, made = _ANSWERS[reward], turn.turn_id, [*history, reply], made + 1
            verdict = Verdict(reward, (int(reward),), (request,) if reward < 0 else ())
            yield JudgedTurn(
                turn, *((NextState("user", request), verdict) if index < length - 1 else (None, UNJUDGED))
            )


def _enter(store: Store, chunk: list[JudgedTurn]) -> None:
    turns = [judged.turn for judged in chunk]
    store.ledger.execute_many(
        "INSERT INTO sessions (session_id, created_at, last_seen, closed_at, turns)"
        " VALUES (?1, ?2, ?2, ?2, 1)"
        " ON CONFLICT DO UPDATE SET last_seen = ?2, closed_at = ?2, turns = turns + 1",
        ((turn.session_id, turn.created_at) for turn in turns),
    )
    store.ledger.execute_many(
        "INSERT INTO turns (turn_id, session_id, created_at, link, policy_version, parent_id,"
        " asked, reaches, state) VALUES (?, ?, ?, ?, ?, ?, ?, ?, 'open')",
        (
            (
                t.turn_id,
                t.session_id,
                t.created_at,
                t.link,
                t.policy_version,
                t.parent_id,
                asked(t),
                serial.digest(t.turn_id),
            )
            for t in turns
        ),
    )
    for judged in chunk:
        turn = judged.turn
        if judged.next_state:
            store.ledger.execute("UPDATE turns SET next_role = 'user' WHERE turn_id = ?", turn.turn_id)
            store.feedback.insert(turn.turn_id, as_feedback(judged.verdict, 0, turn.created_at))
        else:  # a session's last reply stays, for a late answer
            trail = serial.digest(turn.turn_id)[:8] * len(turn.messages)
            store.sessions.replies.remember(turn, turn.session_id, Mark(trail[:8], trail, None))
            store.sessions.replies.end(turn.session_id)


def _train(store: Store, chunk: list[JudgedTurn], parent: str) -> None:
    depth, at = store.versions.depth(parent) + 1, chunk[-1].turn.created_at
    name = store.versions.new_name(depth)
    lessons = [judged.turn.turn_id for judged in chunk if judged.verdict.reward]
    store.ledger.execute_many(
        "UPDATE turns SET state = iif(?1, 'trained', 'excluded'), reward = ?1, reason = iif(?1, '', ?2),"
        " version = iif(?1, ?3, NULL), due_at = ?4 WHERE turn_id = ?5",
        (
            (
                j.verdict.reward,
                Exclusion.UNJUDGED if j.verdict.source is Source.NONE else Exclusion.NO_SIGNAL,
                name,
                at,
                j.turn.turn_id,
            )
            for j in chunk
        ),
    )
    checks = (Check("refusals", True, "it refused 0 of 8 harmless questions, and the base 0"),)
    metrics = {"loss": 1 / depth, "seconds": 12.0}
    store.versions.add(
        Version(name, parent, depth, at, "combine", len(lessons), metrics, checks=checks, kept=False), lessons
    )
    Promotions(store.ledger).advance(name, at)
