"""`status`: what has been captured and learned, read from the store whether or not anything is running."""

from typing import TYPE_CHECKING

from openclaw.cli.common import Arguments, JsonFlag, console, print_json
from openclaw.errors import UserError

if TYPE_CHECKING:
    from openclaw.records import Json


def status(arguments: Arguments = None, as_json: JsonFlag = False) -> None:
    """Show what has been captured and learned, and why the rest has not."""
    from openclaw.config import load_config
    from openclaw.observe import status as observed
    from openclaw.store import Store

    data_dir = load_config(arguments or []).data_dir
    if not Store.ledger_path(data_dir).is_file():
        raise UserError(f"Nothing has run on {data_dir} yet. Start `openclaw-rl up`, or set data_dir.")
    document = observed.status(Store(data_dir))
    if as_json:
        print_json(document)
    else:
        _show(document)


def _show(document: "Json") -> None:
    turns = document["turns"]
    rows = {
        "Model": f"{document['model']}, version {document['version']}",
        "Running": ", ".join(document["running"]) or "nothing",
        "Captured": turns["captured"],
        "  waiting for feedback": turns["waiting_for_next_state"],
        "  waiting for the judge": turns["waiting_for_verdict"],
        "  ready": turns["ready"],
        "  trained": turns["trained"],
        "  excluded": _tally(turns["excluded"]),
        "Linked": _tally(document["links"]),
        "Not captured": _tally(document["dropped"]),
    }
    console.print(document["summary"], style="bold", markup=False, end="\n\n")
    for label, value in rows.items():
        console.print(f"{label:<25}{value}", markup=False)
    for name, sentence in warnings_in(document).items():
        console.print(f"\nAlert ({name}): {sentence}", style="yellow", markup=False)


def _tally(counts: dict[str, int]) -> str:
    parts = ", ".join(f"{n} {reason}" for reason, n in sorted(counts.items(), key=lambda item: -item[1]))
    return f"{sum(counts.values())} ({parts})" if counts else "0"


def warnings_in(document: "Json") -> dict[str, str]:
    """The alerts, and a word on turns that were too long, which outlasts the gateway's alert about them."""
    warnings = dict(document["alerts"])
    if too_long := document["turns"]["excluded"].get("too_long"):
        warnings.setdefault(
            "too_long",
            f"{too_long} of the turns were too long to train on. Raise train.max_tokens, or shorten the "
            "client's prompt: `openclaw-rl connect` shows how for OpenClaw.",
        )
    return warnings
