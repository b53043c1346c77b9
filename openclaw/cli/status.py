"""`status` says what has been captured and learned, and `doctor` checks the set-up. Neither needs a loop."""

from typing import TYPE_CHECKING

import typer
from rich.text import Text

from openclaw.cli.common import Arguments, JsonFlag, PersonOption, console, open_store, print_json
from openclaw.records import Json
from openclaw.text.counting import counted

if TYPE_CHECKING:
    from openclaw.store import Store


_COLOURS = {"ok": "green", "warn": "yellow", "fail": "bold red"}


def status(arguments: Arguments = None, person: PersonOption = None, as_json: JsonFlag = False) -> None:
    """Show what has been captured and learned, and why the rest has not."""
    from openclaw.observe import status as observed

    store = open_store(arguments, person)
    document = _from_gateway(store) or observed.status(store)
    if as_json:
        print_json(document)
    else:
        _show(document)


def _from_gateway(store: "Store") -> Json | None:
    """The running gateway's status, if there is one. It also has what could not be written to the store.

    Only the owner's key is known here.
    """
    if not store.is_owner or (gateway := store.processes.find("gateway")) is None:
        return None
    import httpx

    headers = {b"x-api-key": gateway.key.encode()} if gateway.key else {}
    try:
        answer = httpx.get(f"{gateway.url}/api/status", headers=headers, trust_env=False)
        document: Json = answer.raise_for_status().json()
    except httpx.HTTPError:
        return None
    return document


def _show(document: Json) -> None:
    console.print(document["summary"], style="bold", markup=False)
    console.print(f"Is it getting better? {document['trend']['summary']}", markup=False, end="\n\n")
    _show_funnel(document["funnel"])
    replayed, refused = document["replays"].get("turns"), document["dropped"].get("refused")
    rows = {
        "Model": document["model"] and f"{document['model']}, version {document['version']}",
        "Lessons": document["lessons_summary"],
        "Running": ", ".join(document["running"]) or "nothing",
        "Last step": document["trainer"]["last_step"],
        "Replayed": replayed and counted(replayed, "turn"),
        "Refused": refused and f"{counted(refused, 'request')}, as invalid or not allowed",
        "Linked": _tally(document["links"]),
        "Left out": _tally(document["left_out"]),
    }
    console.print()
    for label, value in rows.items():
        if value:
            console.print(f"{label:<11}{value}", markup=False)
    for name, sentence in warnings_in(document).items():
        console.print(f"\nAlert ({name}): {sentence}", style="yellow", markup=False)


def _show_funnel(funnel: list[Json]) -> None:
    width = len(f"-{funnel[0]['count']:,}")
    for stage in funnel:
        reasons = [(-each["count"], f"{each['text']} ({each['reason']})") for each in stage["lost"]]
        reasons += [(each["count"], each["text"]) for each in stage["waiting"]]
        for count, text in reasons:
            console.print(f"{'':<9}{count:>{width},}  {text}", style="dim", markup=False)
        console.print(f"{stage['stage'].capitalize():<9}{stage['count']:>{width},}")


def _tally(counts: dict[str, int]) -> str:
    parts = ", ".join(f"{n} {reason}" for reason, n in sorted(counts.items(), key=lambda item: -item[1]))
    return f"{sum(counts.values())} ({parts})" if counts else ""


def warnings_in(document: Json) -> dict[str, str]:
    """The alerts by name, plus a warning if the method trains on turns and any is excluded as too long."""
    warnings = dict(document["alerts"])
    too_long = document["turns"]["excluded"].get("too_long")
    if too_long and not document["trainer"].get("learns_lessons"):
        warnings.setdefault(
            "too_long",
            f"{too_long} of the turns were too long to train on. Raise train.max_tokens, or shorten the "
            "client's prompt: `openclaw-rl connect` shows how for OpenClaw.",
        )
    return warnings


def doctor(arguments: Arguments = None, as_json: JsonFlag = False) -> None:
    """Check hardware, packages, port, disk, model and servers, and say what to fix."""
    from openclaw.cli.checks import run_checks
    from openclaw.config import load_config

    findings = []
    for name, (level, message) in run_checks(load_config(arguments or [])):
        findings.append({"name": name, "level": level, "message": message})
        if not as_json:
            console.print(Text.assemble((f"{level:<5}", _COLOURS[level]), f"{name:<9} {message}"))
    ok = all(finding["level"] != "fail" for finding in findings)
    if as_json:
        print_json({"ok": ok, "checks": findings})
    raise typer.Exit(0 if ok else 1)
