"""Turns for tests that do not go through the gateway."""

import uuid
from dataclasses import replace

from openclaw.records import BASE, NextState, Sampling, Turn, Verdict, Version


def make_turn(**changes):
    turn = Turn(
        turn_id=uuid.uuid4().hex,
        session_id="session",
        turn_index=0,
        created_at=1_800_000_000.25,
        model="model",
        tokenizer="fingerprint",
        policy_version=BASE,
        prompt_ids=[11, 12, 13],
        response_ids=[21, 22],
        response_logprobs=[-0.1, -1.7],
        sampling=Sampling(max_tokens=16, temperature=0.7),
        finish_reason="stop",
        messages=[{"role": "user", "content": "How do I boil an egg?"}],
        raw_reply="Boil it.",
        reply={"role": "assistant", "content": "Boil it."},
        request="How do I boil an egg?",
        request_index=0,
    )
    return replace(turn, **changes)


def add_judged(store, turn=None, *, reward=-1.0, hints=(), role="user", seal=True):
    """Take a turn from capture to its verdict, and by default into a shard."""
    turn = turn or make_turn()
    store.turns.capture(turn)
    store.turns.attach_next_state(turn.turn_id, NextState(role, hints[0] if hints else "Hm."))
    store.turns.record_verdict(turn.turn_id, Verdict(reward, hints=tuple(hints)))
    if seal:
        store.shards.seal()
    return turn


def publish_lessons(store, *held, **changes):
    """Publish a child of the serving version that holds these lessons, and return its name."""
    parent = store.versions.current()
    with store.versions.write_candidate(parent) as (name, _):
        pass
    version = Version(name, parent, store.versions.depth(parent) + 1, 0.0, "distill", 0, {})
    store.versions.publish(version, [], **{"lessons": [lesson.id for lesson in held]} | changes)
    return name
