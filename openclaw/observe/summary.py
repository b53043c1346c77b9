"""Whole turns for other programs: a session's summary, and the lines of `export turns`.

Both are written one turn at a time, since they hold every prompt and may be far larger than memory allows.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import asdict
from datetime import UTC, datetime
from functools import lru_cache

from pydantic import BaseModel

from openclaw import records
from openclaw.errors import UserError
from openclaw.observe.summary_schema import Generation, Message, Summary, ToolCall, Training
from openclaw.records import Exclusion, Json, TurnState
from openclaw.store import Store, serial
from openclaw.store.reading import Progress, StoredTurn

_OUTLINES_KEPT = 64


class UnknownSession(UserError):
    """No session has this id."""

    def __init__(self, session_id: str) -> None:
        super().__init__(f"There is no session {session_id!r}. `openclaw-rl sessions` lists them.")


class SessionSummary:
    """A session and which turns it held, at one moment. The turns are read only when they are asked for."""

    def __init__(self, store: Store, session_id: str, *, closing: bool = False) -> None:
        """With `closing`, the session is closed in the same transaction that lists its turns."""
        self._store = store
        with store.ledger.transaction() if closing else store.ledger.snapshot():
            if closing:
                store.sessions.close(session_id)
            if (session := store.sessions.get(session_id)) is None:
                raise UnknownSession(session_id)
            self._outline = store.reader.outline(session_id)
        self._head = Summary(
            session_id=session.session_id,
            purpose=store.health.note("purpose") or "train",
            created_at=session.created_at,
            last_seen=session.last_seen,
            closed_at=session.closed_at,
            generations=[],
        )

    def json(self) -> Json:
        """The whole document."""
        generations = [each.model_dump(mode="json") for each in self._generations(self._outline.turn_ids)]
        return self._head.model_dump(mode="json") | {"generations": generations}

    def stream(self, dumps: Callable[[BaseModel], str] = BaseModel.model_dump_json) -> Iterator[str]:
        """The whole document as JSON text, in one piece for each turn."""
        yield dumps(self._head).removesuffix("]}")
        for number, generation in enumerate(self._generations(self._outline.turn_ids)):
            yield "," * (number > 0) + dumps(generation)
        yield "]}"

    def part(self, turn_ids: list[str]) -> Summary:
        """A summary of these turns alone, without their prompts. Their chains are numbered from 1."""
        generations = [each.model_copy(update={"messages": []}) for each in self._generations(turn_ids)]
        return self._head.model_copy(update={"generations": generations})

    def _generations(self, turn_ids: list[str]) -> Iterator[Generation]:
        """Read the turns in order. A chain id depends only on earlier turns, so it never changes."""
        chain_ends: dict[str | None, int] = {}
        for stored in self._store.reader.turns(turn_ids):
            turn_id = stored.turn.turn_id
            chain_id = chain_ends.pop(stored.turn.parent_id, None) or len(chain_ends) + 1
            chain_ends[turn_id] = chain_id
            yield _generation(self._store, stored, chain_id, turn_id in self._outline.superseded)


def progress_fields(store: Store, turn_id: str, progress: Progress) -> Json:
    """What has become of a turn, under the summary's names."""
    version = store.versions.get(progress.version) if progress.version else None
    return {
        "next_state": progress.next_state,
        "verdict": progress.verdict,
        "feedback": store.feedback.history([turn_id])[turn_id],
        "outcome": progress.state,
        "reason": Exclusion(progress.reason) if progress.state == TurnState.EXCLUDED else None,
        "training": version and Training(version=version.name, step=version.depth, flow_run=version.flow_run),
    }


def summary_message(message: records.Message) -> Message:
    """A stored message in the summary's format."""
    return Message(
        role=message["role"],
        content=message["content"],
        reasoning=message.get("reasoning_content"),
        tool_calls=[ToolCall(id=call["id"], **call["function"]) for call in message.get("tool_calls", ())],
        tool_call_id=message.get("tool_call_id"),
    )


def _generation(store: Store, stored: StoredTurn, chain_id: int, superseded: bool) -> Generation:
    turn, reply = stored.turn, summary_message(stored.turn.reply)
    return Generation(
        id=turn.turn_id,
        index=turn.turn_index,
        parent_id=turn.parent_id,
        chain_id=chain_id,
        link=turn.link,
        superseded=superseded,
        created_at=turn.created_at,
        duration_s=turn.duration_s,
        model=turn.model,
        policy_version=turn.policy_version,
        sampling=turn.sampling,
        messages=[summary_message(message) for message in turn.messages],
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
        **progress_fields(store, turn.turn_id, stored),
    )


def chat_lines(store: Store, session_id: str | None = None) -> Iterator[bytes]:
    """JSON Lines in the message shape of OpenAI's API: one for each turn stored by now, in commit order."""
    reader = store.reader
    outline = lru_cache(_OUTLINES_KEPT)(reader.outline)
    turns = reader.every_turn() if session_id is None else reader.turns(outline(session_id).turn_ids)
    for stored in turns:
        turn = stored.turn
        line = {
            "messages": _for_openai([*turn.messages, turn.reply]),
            "tools": turn.tools,
            "turn_id": turn.turn_id,
            "session_id": turn.session_id,
            "turn_index": turn.turn_index,
            "parent_id": turn.parent_id,
            "created_at": datetime.fromtimestamp(turn.created_at, UTC).isoformat(),
            "model": turn.model,
            "policy_version": turn.policy_version,
            "finish_reason": turn.finish_reason,
            "next_state": stored.next_state and asdict(stored.next_state),
            "verdict": stored.verdict and asdict(stored.verdict),
            "feedback": [asdict(each) for each in store.feedback.history([turn.turn_id])[turn.turn_id]],
            "state": stored.state,
            "reason": stored.reason or None,
            "superseded": turn.turn_id in outline(turn.session_id).superseded,
        }
        yield serial.dumps(line) + b"\n"


def _for_openai(messages: Iterable[records.Message]) -> list[Json]:
    """Write tool calls' arguments as JSON text, as OpenAI's API does. They are stored as objects."""

    def as_text(call: records.ToolCall) -> Json:
        arguments = serial.dumps(call["function"]["arguments"]).decode()
        return {**call, "function": {**call["function"], "arguments": arguments}}

    return [
        {**message, "tool_calls": list(map(as_text, calls))}
        if (calls := message.get("tool_calls"))
        else {**message}
        for message in messages
    ]
