"""The status document: the same from `/api/status` and from `openclaw-rl status`."""

from openclaw.records import Exclusion, Json
from openclaw.store import Store
from openclaw.store.turns import TurnCounts

STAGES = ("engine", "gateway", "scorer", "trainer")


def status(store: Store) -> Json:
    counts = store.turns.counts()
    trainer = _trainer(store)
    return {
        "model": store.health.note("model"),
        "version": store.versions.current(),
        "summary": _summary(counts, trainer),
        "turns": {
            "captured": counts.captured,
            "waiting": counts.waiting,
            "waiting_for_next_state": counts.waiting_for_next_state,
            "waiting_for_verdict": counts.waiting_for_verdict,
            "ready": counts.ready,
            "trained": counts.trained,
            "excluded": counts.excluded,
        },
        "dropped": store.health.counts("drop"),
        "links": store.health.counts("link"),
        "trainer": trainer,
        "running": [stage for stage in STAGES if store.runtime.is_held(stage)],
        "alerts": store.health.alerts(),
    }


def _trainer(store: Store) -> Json:
    note = store.health.note("trainer") or {}
    phase = note.get("phase", "starting") if store.runtime.is_held("trainer") else "off"
    due = (
        phase in ("starting", "idle")
        and bool(note)
        and store.turns.batch_due(note["batch_size"], note["quiet_s"])
    )
    return note | {"phase": phase, "busy": due or phase in ("training", "publishing")}


def _summary(counts: TurnCounts, trainer: Json) -> str:
    """Answers "why has it not trained?" in a sentence."""
    if trainer["phase"] == "halted":
        return "Training has stopped: see the alert. Chat and capture go on."
    if trainer["busy"]:
        return "An update is being trained."
    if counts.ready and trainer["phase"] == "off":
        return f"{_turns(counts.ready)} ready, but no trainer is running. `openclaw-rl up` trains on them."
    if counts.ready and "batch_size" in trainer:
        missing = _turns(trainer["batch_size"] - counts.ready)
        return f"The next update comes after {missing} more, or {trainer['quiet_s']:g} s with none."
    if counts.waiting_for_verdict:
        return f"{_turns(counts.waiting_for_verdict)} waiting for the judge."
    if not counts.captured:
        return "No turn has been captured yet. `openclaw-rl connect` prints the settings for your client."
    if not counts.trained and counts.excluded.get(Exclusion.NO_SIGNAL):
        return "Nothing to learn yet: the judged turns held no feedback that the method can use."
    return "Waiting for feedback: a reply is judged by what you or a tool say next."


def _turns(n: int) -> str:
    return "1 turn" if n == 1 else f"{n} turns"
