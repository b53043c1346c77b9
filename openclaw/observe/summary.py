"""Session summaries: what the gateway saw, and what became of it."""

from collections.abc import Iterable, Sequence

from openclaw import records
from openclaw.observe.summary_schema import Generation, Message, Summary, ToolCall, Training
from openclaw.records import Exclusion, Json, Turn, TurnState
from openclaw.store import Store
from openclaw.store.sessions import Session
from openclaw.store.stored import StoredTurn


def summarize(store: Store, session_id: str, *, closing: bool = False) -> Json | None:
    """The summary as JSON, or None if there is no such session. With `closing`, it ends the session too."""
    session, turns = store.sessions.read(session_id, closing=closing)
    return None if session is None else summary_of(store, session, turns).model_dump(mode="json")


def summary_of(store: Store, session: Session, turns: Sequence[StoredTurn]) -> Summary:
    chains = _chains(stored.turn for stored in turns)
    steps = {name: _training(store, name) for name in {stored.version for stored in turns}}
    return Summary(
        session_id=session.session_id,
        purpose=store.health.note("purpose") or "train",
        created_at=session.created_at,
        last_seen=session.last_seen,
        closed_at=session.closed_at,
        generations=[_generation(each, chains[each.turn.turn_id], steps[each.version]) for each in turns],
    )


def _chains(turns: Iterable[Turn]) -> dict[str, int]:
    """A turn's chain depends on earlier turns only, so it stays the same as the session grows."""
    chains: dict[str, int] = {}
    tips: dict[str | None, int] = {}
    for turn in turns:
        chain = tips.pop(turn.parent_id, None) or len(tips) + 1
        chains[turn.turn_id] = tips[turn.turn_id] = chain
    return chains


def _training(store: Store, name: str | None) -> Training | None:
    if name is None or (version := store.versions.get(name)) is None:
        return None
    return Training(version=version.name, step=version.depth, flow_run=version.flow_run)


def _generation(stored: StoredTurn, chain_id: int, training: Training | None) -> Generation:
    turn, reply = stored.turn, _message(stored.turn.reply)
    return Generation(
        id=turn.turn_id,
        index=turn.turn_index,
        parent_id=turn.parent_id,
        chain_id=chain_id,
        link=turn.link,
        superseded=stored.superseded,
        created_at=turn.created_at,
        duration_s=turn.duration_s,
        model=turn.model,
        policy_version=turn.policy_version,
        sampling=turn.sampling,
        messages=[_message(message) for message in turn.messages],
        request=turn.request,
        request_index=turn.request_index,
        tools_offered=[tool["function"]["name"] for tool in turn.tools],
        raw_reply=turn.raw_reply,
        reply=reply,
        tools_called=[call.name for call in reply.tool_calls],
        malformed_call=turn.malformed_call,
        finish_reason=turn.finish_reason,
        prompt_tokens=len(turn.prompt_ids),
        completion_tokens=len(turn.response_ids),
        next_state=stored.next_state,
        verdict=stored.verdict,
        outcome=stored.state,
        reason=Exclusion(stored.reason) if stored.state == TurnState.EXCLUDED else None,
        training=training,
    )


def _message(message: records.Message) -> Message:
    return Message(
        role=message["role"],
        content=message["content"],
        reasoning=message.get("reasoning_content"),
        tool_calls=[ToolCall(id=call["id"], **call["function"]) for call in message.get("tool_calls", ())],
        tool_call_id=message.get("tool_call_id"),
    )
