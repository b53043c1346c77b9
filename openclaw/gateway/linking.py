"""Find the served reply that a request continues. In doubt there is none: a wrong link misteaches."""

import uuid
from dataclasses import dataclass

from openclaw.gateway.control import NamedSession
from openclaw.gateway.transcript import STEP_BYTES, HeldReply
from openclaw.records import Link
from openclaw.store.replies import Mark, Replies, ServedReply

DISTINCTIVE_CHARACTERS = 60
"""A shorter reply, such as "You're welcome!", says little about which chat it is from."""


@dataclass(frozen=True, slots=True)
class Placement:
    """Where a turn belongs."""

    session_id: str
    scope: str
    link: Link
    parent_id: str | None = None
    follows: bytes | None = None
    """Its `Lineage.follows` when the request came."""


def unlinked(named: NamedSession | None, link: Link | None = None) -> Placement:
    if named:
        return Placement(named.session_id, named.scope, link or named.link)
    session_id = f"auto-{uuid.uuid4().hex}"
    return Placement(session_id, session_id, link or Link.NEW)


def place(replies: Replies, named: NamedSession | None, held: HeldReply | None) -> Placement:
    if held is None:
        return unlinked(named)
    one_chat = named is not None and named.one_chat
    served = replies.like(held.mark, named.scope) if named else []
    if not served and not one_chat:
        served = replies.like(held.mark, None)
    best = _best(served, held, one_chat)
    if not best:
        return unlinked(named)
    if not _certain(best, held.mark, named):
        return unlinked(named, Link.AMBIGUOUS)
    parent = best[-1]
    if named:
        return Placement(named.session_id, named.scope, named.link, parent.turn_id)
    return Placement(parent.session_id, parent.session_id, Link.HISTORY, parent.turn_id)


def _best(served: list[ServedReply], held: HeldReply, one_chat: bool) -> list[ServedReply]:
    """The replies that fit best: by tool call id, then by the whole history, by its end, and by a part."""
    mark = held.mark
    if same_call := [reply for reply in served if _same_call(reply.mark, mark)]:
        return same_call
    if same_history := [reply for reply in served if reply.mark.trail == mark.trail]:
        return same_history

    # A reply whose prompt already held this one came later, however alike the two are.
    served = [reply for reply in served if not reply.mark.trail.startswith(mark.trail + mark.digest)]
    distinctive = held.length >= DISTINCTIVE_CHARACTERS
    truncated = [reply for reply in served if reply.mark.trail.endswith(mark.trail)]
    if truncated and (one_chat or mark.trail or distinctive):
        return truncated

    # The history was edited, so ask for as many shared steps as it takes to rule out chance.
    needed = int(mark.digest in _steps(mark.trail)) if one_chat else 1 if distinctive else 2
    shared = [_shared_steps(reply.mark.trail, mark.trail) for reply in served]
    most = max([needed, *shared])
    return [reply for reply, steps in zip(served, shared, strict=True) if steps == most]


def _certain(best: list[ServedReply], mark: Mark, named: NamedSession | None) -> bool:
    """Equal replies to one prompt in one chat are retries, of which the client kept the last."""
    if _same_call(best[0].mark, mark):
        return len(best) == 1
    if len({reply.mark.trail for reply in best}) > 1:
        return False
    if named and named.one_chat:
        return True
    chats = len(best) if named else len({reply.session_id for reply in best})
    return chats == 1 and not best[-1].contested


def _same_call(ours: Mark, theirs: Mark) -> bool:
    return ours.call_id is not None and ours.call_id == theirs.call_id


def _steps(trail: bytes) -> list[bytes]:
    return [trail[start : start + STEP_BYTES] for start in range(0, len(trail), STEP_BYTES)]


def _shared_steps(ours: bytes, theirs: bytes) -> int:
    """How far the two agree, counting back from the reply."""
    steps = 0
    while (size := (steps + 1) * STEP_BYTES) <= len(theirs) and ours.endswith(theirs[-size:]):
        steps += 1
    return steps
