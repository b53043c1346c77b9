"""The status document: the same from `/api/status` and from `openclaw-rl status`."""

from openclaw.observe.status_funnel import WHY, funnel
from openclaw.observe.status_trend import trend
from openclaw.records import Exclusion, Json
from openclaw.store import Store
from openclaw.store.files import full_disk
from openclaw.store.turns import TurnCounts

STAGES = ("engine", "gateway", "scorer", "trainer")


def status(store: Store) -> Json:
    counts, dropped = store.turns.counts(), store.health.counts("drop")
    version, paused = store.versions.current(), store.versions.is_paused()
    running = [stage for stage in STAGES if store.runtime.is_held(stage)]
    trainer = _trainer(store, "trainer" in running, paused)
    return {
        "model": store.health.note("model"),
        "version": version,
        "paused": paused,
        "summary": _summary(counts, trainer, paused, running),
        "trend": trend(store, version),
        "turns": {
            "captured": counts.captured,
            "waiting": counts.waiting,
            "waiting_for_next_state": counts.waiting_for_next_state,
            "waiting_for_verdict": counts.waiting_for_verdict,
            "ready": counts.ready,
            "trained": counts.trained,
            "excluded": counts.excluded,
        },
        "funnel": funnel(counts, dropped),
        "dropped": dropped,
        "links": store.health.counts("link"),
        "replays": store.health.counts("replay"),
        "trainer": trainer,
        "running": running,
        "alerts": store.health.alerts() | _damage(store, version),
    }


def _damage(store: Store, version: str) -> dict[str, str]:
    """Looked for at each call, since a full disk cannot store an alert about itself."""
    found = {"disk_full": full_disk(store.data_dir), "damaged_version": store.versions.damage(version)}
    return {name: sentence for name, sentence in found.items() if sentence}


def _trainer(store: Store, running: bool, paused: bool) -> Json:
    note = store.health.note("trainer") or {}
    phase = note.get("phase", "starting") if running else "off"
    due = (
        phase in ("starting", "idle")
        and "batch_size" in note
        and store.turns.batch_due(note["batch_size"], note["quiet_s"], note.get("eager", False))
    )
    busy = not paused and (due or phase in ("training", "publishing"))
    return {"last_step": None} | note | {"phase": phase, "busy": busy}


def _summary(counts: TurnCounts, trainer: Json, paused: bool, running: list[str]) -> str:
    """Answers "why has it not trained?" in a sentence."""
    if trainer["phase"] == "halted":
        return "Training has stopped: see the alert. Chat and capture go on."
    if paused:
        return f"Learning is paused, with {_turns(counts.ready)} ready. `openclaw-rl resume` continues it."
    if trainer["phase"] == "publishing":
        return "An update is being checked before it serves."
    if trainer["busy"] and trainer["phase"] != "starting":
        return "An update is being trained."
    if counts.ready:
        return _while_ready(counts.ready, trainer)
    if counts.waiting_for_verdict:
        absent = "" if "scorer" in running else ", which is not running"
        return f"{_turns(counts.waiting_for_verdict)} waiting for the judge{absent}."
    if not counts.captured:
        return "No turn has been captured yet. `openclaw-rl connect` prints the settings for your client."
    if trainer.get("rejected_in_a_row"):
        return "The last update was rejected, and the next one waits for new feedback."
    lost = {reason: n for reason, n in counts.excluded.items() if reason != Exclusion.UNJUDGED}
    if lost and not counts.trained:
        reason = max(lost, key=lost.__getitem__)
        return f"Nothing to learn yet: {_turns(lost[reason])} left out ({WHY.get(reason, reason)})."
    return "Waiting for feedback: a reply is judged by what you or a tool say next."


def _while_ready(ready: int, trainer: Json) -> str:
    if trainer["phase"] == "off":
        return f"{_turns(ready)} ready, but no trainer is running. `openclaw-rl up` trains on them."
    if trainer["phase"] == "starting":
        return f"{_turns(ready)} ready, and the trainer is starting."
    if trainer.get("eager") and trainer["method"] == "distill":  # approvals alone teach it nothing
        return "Your next correction starts an update."
    missing = _turns(max(trainer["batch_size"] - ready, 1), "more ")
    return f"{missing} until the next update, or {_duration(trainer['quiet_s'])} of quiet."


def _duration(seconds: float) -> str:
    return f"{seconds:g} second{'s' * (seconds != 1)}" if seconds < 120 else f"{seconds / 60:.0f} minutes"


def _turns(n: int, kind: str = "") -> str:
    return f"{n:,} {kind}turn{'s' * (n != 1)}"
