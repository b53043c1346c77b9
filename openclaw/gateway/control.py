"""Turn control: which session a request names, whether it is a side turn, and whether it is the last."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from openclaw.gateway.errors import invalid
from openclaw.gateway.exchange import ChatRequest
from openclaw.gateway.profile import Profile, matches, without
from openclaw.gateway.transcript import Transcript
from openclaw.records import Json, Link, Message

MAX_SESSION_ID = 512


@dataclass(frozen=True, slots=True)
class NamedSession:
    session_id: str
    link: Link
    scope: str
    """Where its replies are looked for. Not the id, if the client renames one conversation as it goes."""
    one_chat: bool = True
    """False if several chats may share the name, as they may share a cache key."""


@dataclass(frozen=True, slots=True)
class Control:
    session: NamedSession | None
    side: bool
    done: bool


def read_control(
    headers: Mapping[str, str], body: Json, request: ChatRequest, transcript: Transcript, profile: Profile
) -> Control:
    session = _named_session(headers, body, request.messages, profile)
    turn_type = _field(headers, body, "turn_type").strip().lower()
    if turn_type not in ("", "main", "side"):
        raise invalid("turn_type", "X-Turn-Type and turn_type must be 'main' or 'side'.")
    background = transcript.background or bool(session and matches(profile.side_session, session.session_id))
    side = request.names_side_model or (turn_type == "side" if turn_type else background)
    done = _field(headers, body, "session_done").strip().lower() in ("1", "true", "yes", "on")
    return Control(session, side, done)


def _named_session(
    headers: Mapping[str, str], body: Json, messages: Sequence[Message], profile: Profile
) -> NamedSession | None:
    in_prompt = _id_in_prompt(messages, profile)

    def confirmed(name: str) -> str | None:
        """`st:0` is the conversation `st` if the prompt says so. Otherwise it is whole, like `user:17`."""
        return in_prompt if in_prompt in (name, without(profile.session_suffix, name)) else None

    if explicit := _field(headers, body, "session_id"):
        if len(explicit) > MAX_SESSION_ID:
            raise invalid("session_id", f"must be at most {MAX_SESSION_ID} characters long.")
        return NamedSession(explicit, Link.EXPLICIT, confirmed(explicit) or explicit)
    for header in profile.session_headers:
        if name := without(profile.session_suffix, _header(headers, header)[:MAX_SESSION_ID]):
            return NamedSession(name, Link.AFFINITY, name)
    key = body.get("prompt_cache_key")
    if key and isinstance(key, str):
        name = confirmed(key) or key[:MAX_SESSION_ID]
        return NamedSession(name, Link.CACHE_KEY, name, one_chat=name == in_prompt)
    return NamedSession(in_prompt, Link.PROMPT, in_prompt) if in_prompt else None


def _id_in_prompt(messages: Sequence[Message], profile: Profile) -> str | None:
    """The client writes it last, so a line that the person pasted before it does not count."""
    texts = [message["content"] for message in messages if message["role"] == "system"]
    texts += [message["content"] for message in messages if message["role"] == "user"][:1]
    for text in texts:
        for pattern in profile.session_in_prompt:
            if found := pattern.findall(text):
                return str(found[-1])[:MAX_SESSION_ID]
    return None


def _field(headers: Mapping[str, str], body: Json, name: str) -> str:
    value = _header(headers, f"x-{name.replace('_', '-')}") or body.get(name)
    if isinstance(value, dict | list):
        raise invalid(name, "must be a single value.")
    return "" if value is None else str(value)


def _header(headers: Mapping[str, str], name: str) -> str:
    """The server reads headers as Latin-1, and most clients write them as UTF-8."""
    value = headers.get(name, "")
    try:
        return value.encode("latin-1").decode()
    except UnicodeError:
        return value
