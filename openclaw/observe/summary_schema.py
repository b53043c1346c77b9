"""The session summary's format. Run this module to print `docs/session-summary.schema.json`."""

import json
from typing import Literal

from pydantic import BaseModel, ConfigDict

from openclaw.records import (
    Exclusion,
    Feedback,
    FinishReason,
    Json,
    Link,
    NextState,
    Sampling,
    TurnState,
    Verdict,
)


class _Record(BaseModel):
    model_config = ConfigDict(
        frozen=True, use_attribute_docstrings=True, json_schema_serialization_defaults_required=True
    )


class ToolCall(_Record):
    id: str
    name: str
    arguments: Json


class Message(_Record):
    """The same whichever API carried it."""

    role: Literal["system", "user", "assistant", "tool"]
    content: str
    reasoning: str | None
    tool_calls: list[ToolCall]
    tool_call_id: str | None
    """The call that a tool's message answers."""


class Training(_Record):
    """The latest step that learned from a generation."""

    version: str
    """The version that the step made."""
    step: int
    """That version's depth: its steps since the base."""
    flow_run: str | None
    """The id of the Prefect flow run that took the step."""


class Generation(_Record):
    """One captured request and its reply."""

    id: str
    """The id of the response, as `/v1/feedback` takes it."""
    index: int
    """Its place in the session's commit order, from 0."""
    parent_id: str | None
    """The generation whose reply this prompt continues."""
    chain_id: int
    """From 1. A generation's first child continues its chain, and every other generation begins one."""
    link: Link
    superseded: bool
    """The client retried it or rolled it back."""
    created_at: float
    """When the request came, in seconds since 1970."""
    duration_s: float
    model: str
    policy_version: str
    """The version that sampled the reply."""
    sampling: Sampling
    messages: list[Message]
    request: str
    """The person's last words, without what the client added."""
    request_index: int | None
    """The place in `messages` of the one that holds `request`."""
    tools_offered: list[str]
    raw_reply: str
    """The reply's ids as text, before parsing."""
    reply: Message
    tools_called: list[str]
    malformed_call: bool
    """The reply held a tool call that could not be read."""
    finish_reason: FinishReason
    prompt_tokens: int
    completion_tokens: int
    next_state: NextState | None
    verdict: Verdict | None
    """The sum of its feedback. Null while it waits for a next state or for the judge."""
    feedback: list[Feedback]
    """Every thumb, comment and judge's verdict that it got, oldest first."""
    outcome: TurnState
    reason: Exclusion | None
    """Why it is excluded. Null for any other outcome."""
    training: Training | None


class Summary(_Record):
    """A session, and the generations that it held at one moment."""

    schema_version: Literal[1] = 1
    session_id: str
    purpose: Literal["train", "eval"]
    created_at: float
    last_seen: float
    closed_at: float | None
    """Null while the session is live."""
    generations: list[Generation]
    """In commit order."""


def json_schema() -> str:
    dialect = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
    return json.dumps(dialect | Summary.model_json_schema(mode="serialization"), indent=2)


if __name__ == "__main__":
    print(json_schema())
