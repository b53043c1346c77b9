"""`sessions`: the stored conversations, and one of them as text."""

import json
import math
from contextlib import suppress
from typing import TYPE_CHECKING, Annotated

import typer

from openclaw.cli.common import (
    Arguments,
    JsonFlag,
    PersonOption,
    console,
    local_time,
    open_store,
    print_json,
    print_text,
)
from openclaw.errors import UserError
from openclaw.text.counting import counted

if TYPE_CHECKING:
    from openclaw.records import Json
    from openclaw.store import Store
    from openclaw.store.sessions import Session

_JUDGES = {"judge": "the judge", "parser": "the tool-call parser"}
_MARGIN = 7


def sessions(
    arguments: Arguments = None,
    session: Annotated[
        str | None, typer.Option(metavar="ID", help="Show this session as text. Its start will do.")
    ] = None,
    search: Annotated[str, typer.Option(metavar="TEXT", help="List those that hold these words.")] = "",
    limit: Annotated[int, typer.Option(help="List at most this many.")] = 20,
    person: PersonOption = None,
    as_json: JsonFlag = False,
) -> None:
    """List the conversations, newest first, or show one with its verdicts."""
    from openclaw.observe.conversations import full_session_id

    if session is not None and search:
        raise UserError("Give --session or --search, not both.")
    store = open_store(arguments, person)
    if session is None:
        document = _listed(store, search, limit)
        if as_json:
            print_json(document)
        else:
            _show_list(document["sessions"], search)
    elif as_json:
        _print_summary(store, full_session_id(store, session))
    elif found := store.sessions.get(full_session_id(store, session)):
        _show_session(store, found)


def _listed(store: "Store", query: str, limit: int) -> "Json":
    """Up to `limit` sessions. Unlike the route, a search waits until every turn is indexed."""
    from openclaw.observe.conversations import MAX_PAGE, sessions_page
    from openclaw.store import STORE_ERRORS, search

    if limit < 1:
        raise UserError("--limit must be 1 or more.")
    if query.strip():
        with suppress(*STORE_ERRORS):  # what is indexed can still be found on a full disk
            search.catch_up(store, math.inf)
    found: dict[str, Json] = {}
    cursor: str | None = ""
    while cursor is not None and len(found) < limit:
        page = sessions_page(store, query=query, limit=min(limit - len(found), MAX_PAGE), cursor=cursor)
        for entry in page["sessions"]:
            found.setdefault(entry["session_id"], entry)
        cursor = page["next"]
    return {"sessions": list(found.values()), "next": cursor}


def _print_summary(store: "Store", session_id: str) -> None:
    """Stream the session's summary as JSON. `json.dumps` escapes whatever a terminal might act on."""
    from openclaw.observe.summary import SessionSummary

    summary = SessionSummary(store, session_id)
    console.json_pending = False
    for piece in summary.stream(lambda record: json.dumps(record.model_dump(mode="json"))):
        print(piece, flush=True)


def _show_list(entries: list["Json"], query: str) -> None:
    for entry in entries:
        turns = counted(entry["turns"], "turn")
        marks = "".join(
            "." if r is None else "+" if r > 0 else "-" if r < 0 else "0" for r in entry["rewards"]
        )
        print_text(entry["session_id"], "bold", end="  ")
        print_text(f"{local_time(entry['last_seen'])}, {turns}  {marks}", "dim")
        print_text(f"  {entry['title']}")
        if entry["match"]:
            _show_match(entry["match"])
    if entries:
        console.print(
            "\n+ approved, - disapproved, 0 neutral, . no verdict. --session ID shows one.", style="dim"
        )
    else:
        console.print(
            "No conversation holds those words." if query else "No conversation has been captured yet."
        )


def _show_match(match: "Json") -> None:
    text, at = match["text"], 0
    print_text("  |", "dim", end=" ")
    for start, end in match["marks"]:
        print_text(text[at:start], end="")
        print_text(text[start:end], "bold yellow", end="")
        at = end
    print_text(text[at:])


def _show_session(store: "Store", session: "Session") -> None:
    from openclaw.observe.conversations import transcript

    print_text(session.session_id, "bold", end="  ")
    print_text(f"{local_time(session.last_seen)}, {'ended' if session.closed_at else 'live'}", "dim")
    for generation in transcript(store, session.session_id):
        console.print()
        for said in generation["answers"]:
            _say("cut" if said["role"] == "assistant" else said["role"], said["text"])
        reply, version = generation["reply"], generation["policy_version"].partition("-")[0]
        _say(version, "\n".join(filter(None, [reply["content"], *map(_call, reply["tool_calls"])])))
        for note in generation["notes"]:
            _say("note", note["text"])
        _show_feedback(generation)
        if said := generation["next_state"]:
            _say(said["role"], said["text"])


def _call(call: "Json") -> str:
    lines = [f"{each['name']}: {each['text']}".replace("\n", "\n    ") for each in call["fields"]]
    return "\n  ".join([f"calls {call['name']}", *lines])


def _show_feedback(generation: "Json") -> None:
    """The judge's verdict and the person's thumb side by side, what became of the turn, then all words."""
    from openclaw.observe.status import WHY

    history, verdict, outcome = generation["feedback"], generation["verdict"], generation["outcome"]
    judged = [each for each in history if each["source"] in _JUDGES and each["about"] is None]
    thumbs = [each["score"] for each in history if each["source"] == "feedback" and each["score"] is not None]
    findings = [f"{_verb(each['score'])} by {_JUDGES[each['source']]}" for each in judged]
    findings += [f"{_verb(score)} by you" for score in thumbs[-1:] if score]
    waiting = WHY["waiting_for_next_state" if outcome == "open" else "waiting_for_verdict"]
    training = generation["training"]
    left_out = "new feedback not trained on" if training else "not trained on"
    outcomes = [
        training and f"trained into {training['version']}",
        outcome == "ready" and WHY["ready"],
        outcome == "excluded" and f"{left_out}: {WHY[generation['reason']]}",
        generation["superseded"] and "retried or rolled back",
    ]
    line = "; ".join([*(findings or ["unjudged" if verdict else waiting]), *filter(None, outcomes)])
    reward = verdict["reward"] if verdict else 0
    print_text(f"{'':<{_MARGIN - 2}}= {line}", "green" if reward > 0 else "red" if reward < 0 else "dim")
    for each in history:
        if each["text"]:
            _say("you", each["text"])
        for hint in each["hints"]:
            _say("hint", hint)


def _verb(score: float) -> str:
    return "approved" if score > 0 else "disapproved" if score < 0 else "found neutral"


def _say(who: str, text: str) -> None:
    """Print a message with a bar before each line, so that its text cannot pass for a verdict."""
    for number, line in enumerate(text.replace("\r\n", "\n").split("\n")):
        print_text(f"{who if number == 0 else '':<{_MARGIN - 3}} |", "dim", end=" ")
        print_text(line)
