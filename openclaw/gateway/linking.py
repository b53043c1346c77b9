"""Place a request: the session that it names, whether it is a side turn, and the reply that it continues.

In doubt it continues none, because feedback on the wrong reply would teach the wrong thing.

The last assistant message is matched against the replies of live sessions, and then against the unanswered
ones of ended sessions. The first of these to find a reply decides:

- A tool call id that we issued.
- The reply with all the history before it, or with the end of that history, as after a compaction.
- The reply in an edited history. Without a session id, chance must be ruled out: by the steps before it, or
  by the reply's length.

`rewrites` and `summaries` look further. A request that holds no reply of ours is a retry or a branch, even
with a session id, since a new message on its own looks exactly like an edit of the first.
"""

import uuid
from bisect import bisect_left
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache

from openclaw.gateway.request import ChatRequest, invalid
from openclaw.gateway.transcript import STEP_BYTES, HeldReply, Transcript
from openclaw.records import Json, Link, Message, NextState
from openclaw.store.replies import Mark, Replies, ServedReply
from openclaw.text.client_rules import ClientRules, matches, without

MAX_SESSION_ID = 512


@dataclass(frozen=True, slots=True)
class NamedSession:
    """The session id that a request carries, and where it was found."""

    session_id: str
    link: Link
    scope: str
    """Where its replies are looked for. Not the id, if the client renames one conversation as it goes."""
    one_chat: bool = True
    """False if several chats may share the name, as they may share a cache key."""
    turn_id: str | None = None
    """The reply that the request names by its id, which tells it from equal ones."""


@dataclass(frozen=True, slots=True)
class Control:
    """What a request says of itself: its session, whether it is a side turn, and whether it is the last."""

    session: NamedSession | None
    side: bool
    done: bool
    background: bool
    """It was recognised as one of the client's own calls, such as for a title."""
    user_agent: str = ""

    @property
    def names_one_chat(self) -> bool:
        return self.session is not None and self.session.one_chat


def read_control(
    headers: Mapping[str, str], body: Json, request: ChatRequest, transcript: Transcript, rules: ClientRules
) -> Control:
    session = _named_session(headers, body, request.messages, rules)
    if request.continued:
        session_id, turn_id = request.continued
        session = replace(session or NamedSession(session_id, Link.HISTORY, session_id), turn_id=turn_id)
    turn_type = _field(headers, body, "turn_type").strip().lower()
    if turn_type not in ("", "main", "side"):
        raise invalid("turn_type", "X-Turn-Type and turn_type must be 'main' or 'side'.")
    background = (
        transcript.background
        or bool(session and matches(rules.side_session, session.session_id))
        or any(matches(rules.side_header, f"{name}: {value}") for name, value in headers.items())
    )
    side = request.names_side_model or (turn_type == "side" if turn_type else background)
    done = _field(headers, body, "session_done").strip().lower() in ("1", "true", "yes", "on")
    return Control(session, side, done, background and turn_type != "main", headers.get("user-agent", ""))


def _named_session(
    headers: Mapping[str, str], body: Json, messages: Sequence[Message], rules: ClientRules
) -> NamedSession | None:
    in_prompt = _id_in_prompt(messages, rules)

    def confirmed(name: str) -> str | None:
        """`st:0` is the conversation `st` if the prompt says so. Otherwise it is whole, like `user:17`."""
        return in_prompt if in_prompt in (name, without(rules.session_suffix, name)) else None

    if explicit := _field(headers, body, "session_id"):
        if len(explicit) > MAX_SESSION_ID:
            raise invalid("session_id", f"must be at most {MAX_SESSION_ID} characters long.")
        return NamedSession(explicit, Link.EXPLICIT, confirmed(explicit) or explicit)
    for header in rules.session_headers:
        if name := without(rules.session_suffix, _header(headers, header)[:MAX_SESSION_ID]):
            return NamedSession(name, Link.AFFINITY, name)
    key = body.get("prompt_cache_key")
    if key and isinstance(key, str):
        name = confirmed(key) or key[:MAX_SESSION_ID]
        return NamedSession(name, Link.CACHE_KEY, name, one_chat=name == in_prompt)
    return NamedSession(in_prompt, Link.PROMPT, in_prompt) if in_prompt else None


def _id_in_prompt(messages: Sequence[Message], rules: ClientRules) -> str | None:
    """The client writes it last, so a line that the person pasted before it does not count."""
    texts = [message["content"] for message in messages if message["role"] == "system"]
    texts += [message["content"] for message in messages if message["role"] == "user"][:1]
    for text in texts:
        for pattern in rules.session_in_prompt:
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


DISTINCTIVE_CHARACTERS = 60
"""A shorter reply, such as "You're welcome!", says little about which chat it is from."""


@dataclass(frozen=True, slots=True)
class Placement:
    """Where a turn belongs: its session, and the turn whose reply it continues."""

    session_id: str
    scope: str
    link: Link
    parent_id: str | None = None
    follows: bytes | None = None
    """A digest of its history up to the last stored reply, taken when the request came."""
    shared_key: str | None = None
    """The cache key under which it opens a chat. Its session is then settled when it is captured."""
    failed: bool = False
    """The ledger did not answer, so nothing is known of what it continues."""
    rewritten: bool = False
    """The history before the parent's reply is not the one that the parent was given."""
    skips: bool = False
    """Assistant messages that are not ours follow the parent's reply."""
    next_state: NextState | None = None
    """What the request says to the parent's reply."""
    request: tuple[str, int] | None = None
    """The person's last words and their place, if the parent shows that they are less than they seemed."""
    earlier_words: str | None = None
    """The same for the words that the parent was asked, now that the client has dropped its own."""
    earlier_results: NextState | None = None
    """The tools' results that the parent was asked by, if all the words beside them were the client's."""


def unlinked(named: NamedSession | None, link: Link | None = None) -> Placement:
    """The placement of a request that continues no stored reply."""
    if named and named.one_chat:
        return Placement(named.session_id, named.scope, link or named.link)
    session_id = f"auto-{uuid.uuid4().hex}"
    if named:
        return Placement(session_id, named.scope, link or named.link, shared_key=named.session_id)
    return Placement(session_id, session_id, link or Link.NEW)


def place(replies: Replies, named: NamedSession | None, held: HeldReply) -> Placement:
    """Find the stored reply that an assistant message is, and with it the session."""
    one_chat = named is not None and named.one_chat

    @cache
    def served(ended: bool) -> list[ServedReply]:
        own = replies.like(held.mark, named.scope, ended=ended) if named else []
        return own if own or one_chat else replies.like(held.mark, None, ended=ended)

    # A live session comes before one that has ended, but a whole history before one that was edited.
    # An ended session keeps few of its replies, so its id alone does not identify one.
    tries = (
        fit(served(ended), held, one_chat and not ended)
        for fit in (_unedited, _edited)
        for ended in (False, True)
    )
    best = next(filter(None, tries), None)
    if not best:
        return unlinked(named)
    by_id = [reply for reply in best if named and reply.turn_id == named.turn_id]
    if not (by_id or _certain(best, held.mark, named)):
        return unlinked(named, Link.AMBIGUOUS)
    parent = (by_id or best)[-1]
    session_id = named.session_id if named and one_chat else parent.session_id
    scope, link = (named.scope, named.link) if named else (session_id, Link.HISTORY)
    rewritten = not parent.mark.trail.endswith(held.mark.trail)
    return Placement(session_id, scope, link, parent.turn_id, rewritten=rewritten)


def _unedited(served: list[ServedReply], held: HeldReply, one_chat: bool) -> list[ServedReply]:
    """The replies that fit by tool call id, or else by the whole history, or else by its end."""
    mark = held.mark
    if same_call := [reply for reply in served if _same_call(reply.mark, mark)]:
        return same_call
    if same_history := [reply for reply in served if reply.mark.trail == mark.trail]:
        return same_history
    if one_chat or mark.trail or len(held.text) >= DISTINCTIVE_CHARACTERS:
        return [reply for reply in earlier(served, mark) if reply.mark.trail.endswith(mark.trail)]
    return []


def _edited(served: list[ServedReply], held: HeldReply, one_chat: bool) -> list[ServedReply]:
    """The replies that share most of the last steps, and as many as it takes to rule out chance."""
    mark, served = held.mark, earlier(served, held.mark)
    distinctive = len(held.text) >= DISTINCTIVE_CHARACTERS
    needed = int(mark.digest in _steps(mark.trail)) if one_chat else 1 if distinctive else 2
    shared = [_shared_steps(reply.mark.trail, mark.trail) for reply in served]
    most = max([needed, *shared])
    return [reply for reply, steps in zip(served, shared, strict=True) if steps == most]


def earlier(served: list[ServedReply], mark: Mark) -> list[ServedReply]:
    """A reply whose prompt already held this one came later, however alike the two are."""
    conversation = mark.trail + mark.digest
    return [reply for reply in served if not reply.mark.trail.startswith(conversation)]


def _certain(best: list[ServedReply], mark: Mark, named: NamedSession | None) -> bool:
    """Whether the matches are all one reply. Equal replies to one prompt in one chat are retries."""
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
    sizes = range(STEP_BYTES, len(theirs) + 1, STEP_BYTES)
    return bisect_left(sizes, True, key=lambda size: not ours.endswith(theirs[-size:]))
