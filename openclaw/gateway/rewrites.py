"""Link a request whose client has rewritten the conversation in a way that no client rule describes.

The stored turn shows what the client sent then, and the history shows what it has kept. The difference is
the client's own text.

That shows only at the next message, so in a chat of one message such text needs a `client_text` pattern.
"""

import re
from collections.abc import Callable
from dataclasses import replace
from functools import cache

from openclaw.gateway.linking import DISTINCTIVE_CHARACTERS, NamedSession, Placement, earlier, place, unlinked
from openclaw.gateway.transcript import STEP_BYTES, HeldReply, Transcript, mark_of, read_transcript
from openclaw.records import Link, Message, NextState
from openclaw.store import Store
from openclaw.store.replies import Mark
from openclaw.text.client_rules import ClientRules

_MOST_COMPARED = 8
"""How many stored turns with the same reply are read for one request."""
_MOST_CUTS = 6
"""How many lines, or paragraphs, a client may add at one end of a reply."""
_LONGEST_CUT_REPLY = 2**16


def link(store: Store, rules: ClientRules, named: NamedSession | None, transcript: Transcript) -> Placement:
    """Find the stored reply that a request continues, and what the person or the tools said to it."""

    @cache
    def stored(turn_id: str) -> Transcript:
        return read_transcript(
            [message for each in store.reader.turns([turn_id]) for message in each.turn.messages], rules
        )

    replies = store.sessions.replies
    if transcript.held is None:
        return replace(_after_summary(store, named, transcript, stored), next_state=transcript.next_state)
    passed: set[bytes] = set()
    for held in (transcript.held, *transcript.behind):
        if held.mark.digest in passed:  # we say such things too, so the line after it may have been ours
            break
        placement = place(replies, named, held)
        if placement.link is Link.AMBIGUOUS:
            return placement
        if not placement.parent_id and (mark := _as_served(store, named, held, stored)):
            placement = replace(place(replies, named, replace(held, mark=mark)), rewritten=True)
        if placement.parent_id:
            placement = replace(placement, next_state=transcript.next_state, skips=bool(passed))
            if placement.rewritten and placement.next_state and placement.next_state.role == "user":
                return _unwrapped(placement, transcript, stored(placement.parent_id), held)
            return placement
        passed.add(held.mark.digest)
    return unlinked(named)


def _after_summary(
    store: Store, named: NamedSession | None, transcript: Transcript, stored: Callable[[str], Transcript]
) -> Placement:
    """A summary has taken the place of every reply, so the request continues its session's latest."""
    placement = unlinked(named)
    latest = store.sessions.latest_turn(named.scope) if named and named.one_chat else None
    if not (latest and transcript.summary):
        return placement
    if stored(latest).summary != transcript.summary:
        return replace(placement, parent_id=latest)
    first_try = None if stored(latest).held else next(store.reader.turns([latest]), None)
    return replace(placement, parent_id=first_try.turn.parent_id) if first_try else placement


def _as_served(
    store: Store, named: NamedSession | None, held: HeldReply, stored: Callable[[str], Transcript]
) -> Mark | None:
    """The mark of the one stored reply that this is, but for text around it or around its question."""
    replies, trail = store.sessions.replies, held.mark.trail
    scope = named.scope if named and named.one_chat else None
    texts = {held.mark.digest: held.text} | {
        mark_of(Message(role="assistant", content=text), trail).digest: text for text in _cuts(held.text)
    }
    for digest in replies.served_among(list(texts)):
        mark, distinctive = Mark(digest, trail, None), len(texts[digest]) >= DISTINCTIVE_CHARACTERS
        for ended in (False, True):
            alike = [
                reply
                for reply in earlier(replies.like(mark, scope, ended=ended), mark)
                if distinctive or reply.mark.trail.startswith(trail[:-STEP_BYTES])
            ]
            marks = {
                reply.mark
                for reply in alike[-_MOST_COMPARED:]
                if reply.mark.trail == trail or _same_question(stored(reply.turn_id), held)
            }
            if marks:
                return marks.pop() if len(marks) == 1 else None
    return None


def _cuts(text: str) -> list[str]:
    """A reply without some of its last or its first lines or paragraphs, longest first."""
    cuts: set[str] = set()
    for separator in ("\n", "\n\n") if len(text) <= _LONGEST_CUT_REPLY else ():
        for n in range(1, _MOST_CUTS + 1):
            cuts |= {text.strip().rsplit(separator, n)[0], text.strip().split(separator, n)[-1]}
    return sorted((cut for cut in cuts - {text} if cut.strip()), key=len, reverse=True)


def _same_question(sent: Transcript, held: HeldReply) -> bool:
    return bool(
        _added_to_results(sent, held)
        or _around(sent.question, held.question)
        or _around(held.question, sent.question)
    )


def _added_to_results(sent: Transcript, held: HeldReply) -> str:
    """The words that came with the tools' results, if the history has kept only the results."""
    said = sent.next_state
    return said.text if said and said.role == "user" and held.results and held.results == sent.results else ""


def _around(sent: str, words: str) -> tuple[str, str] | None:
    """What stands before and after the words. A document may quote them, so an end or a line is preferred."""
    padded = f"\n{sent}\n"
    likeliest = (
        len(sent) - len(words) if sent.endswith(words) else -1,
        0 if sent.startswith(words) else -1,
        _last(padded, f"\n{words}\n"),
        _last(sent, f"{words}\n"),
        _last(sent, words),
    )
    for at in likeliest:
        before, after = sent[:at], sent[at + len(words) :]
        if words and at >= 0 and not before[-1:].isalnum() and not after[:1].isalnum():
            return before, after
    return None


def _last(text: str, part: str) -> int:
    """`text.rfind(part)`, which takes quadratic time on repetitive text. `find` does not."""
    at = text[::-1].find(part[::-1])
    return at if at < 0 else len(text) - len(part) - at


def _unwrapped(placement: Placement, transcript: Transcript, sent: Transcript, held: HeldReply) -> Placement:
    """What the client put around the last question, and has dropped since, is around the newest one now."""
    if added := _added_to_results(sent, held):
        before, after = "", f"\n\n{added}"
        placement = replace(placement, earlier_results=held.results)
    else:
        before, after = _around(sent.question, held.question) or ("", "")
        if not (before or after):
            return placement
        placement = replace(placement, earlier_words=held.question)
    if transcript.results and _is_all(transcript.question, before, after):
        return replace(placement, next_state=transcript.results, request=transcript.earlier_request)
    words = _without_end(_without_start(transcript.question, before), after).strip()
    if not words or words == transcript.question:
        return placement
    own = {index: each["content"] for index, each in transcript.said.items() if each["role"] == "user"}
    holders = [(words, index) for index, text in own.items() if words in text]
    within = [(text, index) for index, text in own.items() if text in words]
    request = next(reversed(holders or within), None)
    return replace(placement, next_state=NextState("user", words), request=request)


def _is_all(text: str, before: str, after: str) -> bool:
    """Whether the client's text came on its own, as it may after a tool's result."""
    return not _without_end(f"\n\n{_without_start(text + _gap(before), before)}", after).strip()


def _gap(before: str) -> str:
    return before[len(before.rstrip()) :]


def _without_start(text: str, before: str) -> str:
    """The client's text may differ each time, so it is also known by its last line or by its first word."""
    if not before.strip() or text.startswith(before):
        return text.removeprefix(before)
    label = before[before.rstrip().rfind("\n") + 1 :]
    if (at := _last(f"\n{text}", f"\n{label}")) >= 0:
        return text[at + len(label) :]
    gap = _gap(before)
    if "\n" in gap and text.startswith(_first_word(before)):
        return text.rpartition(gap)[2] if gap in before.rstrip() else text.split(gap, 1)[-1]
    return text


def _without_end(text: str, after: str) -> str:
    """The same for its text after the person's, which is known by the word that it starts with."""
    if not after.strip() or text.endswith(after):
        return text.removesuffix(after)
    label = _first_word(after)
    return text.partition(label)[0] if "\n" in label or "<" in label else text


def _first_word(text: str) -> str:
    """With the white space before it."""
    return next(re.finditer(r"\s*\S+", text))[0]
