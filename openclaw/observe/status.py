"""The status document, the same from `/api/status` and from `openclaw-rl status`.

It says what the next update waits for, where turns ended up on their way from served to trained, and whether
the version that serves wins more approval than the base did.
"""

import math
from collections.abc import Mapping

from openclaw.records import BASE, Drop, Exclusion, Json
from openclaw.store import Store
from openclaw.store.browse import Approval, approval_by_ancestor, approval_by_version
from openclaw.store.files import full_disk
from openclaw.store.health import EVALUATION_ALERT
from openclaw.store.lessons import MOST_IN_FORCE
from openclaw.store.people import People
from openclaw.store.turns import TurnCounts
from openclaw.text.commands import addressed_to
from openclaw.text.counting import counted

STAGES = ("engine", "gateway", "scorer", "trainer")
_LESSONS_WAITING = ("waiting_to_be_drawn", "waiting_to_be_trained", "waiting_to_be_removed")
_NO_TURNS = (
    "No turn has been captured yet. Teach it with `openclaw-rl teach`, or chat with it: "
    "`openclaw-rl connect` prints the settings for your client."
)
_MACHINE_ALERTS = {
    "engine": "An engine is out of service, so replies may fail or be slow.",
    "judge": "The judge is not answering, so verdicts wait.",
    "disk_full": "The server's disk is full, so nothing new is stored or learned.",
}
"""All that another person learns of the owner's alerts, whose own words may tell of somebody's activity."""


def status(store: Store) -> Json:
    """Read the status document from the store."""
    counts, dropped = store.turns.counts(), store.health.counts("drop")
    version, paused = store.versions.current(), store.versions.is_paused()
    running = [stage for stage in STAGES if store.processes.is_held(stage)]
    lessons = _lessons(store, version)
    trainer = _trainer(store, "trainer" in running, paused, lessons)
    return {
        **({"person": store.person} if People(store).several() else {}),
        "model": store.health.note("model"),
        "version": version,
        "paused": paused,
        "summary": addressed_to(store.person, _summary(counts, lessons, trainer, paused, running)),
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
        "lessons": lessons,
        "lessons_summary": _lessons_summary(lessons),
        "funnel": funnel(counts, dropped),
        "dropped": dropped,
        "left_out": store.health.counts("left_out"),
        "links": store.health.counts("link"),
        "replays": store.health.counts("replay"),
        "trainer": trainer,
        "running": running,
        "alerts": _alerts(store, version),
    }


def _alerts(store: Store, version: str) -> dict[str, str]:
    alerts = store.health.alerts() | _damage(store, version)
    if store.is_owner:
        return alerts
    raised = {name.partition("-")[0] for name in store.owner.health.alerts()} | alerts.keys() & {"disk_full"}
    shared = {
        name: f"{text} The owner can see why." for name, text in _MACHINE_ALERTS.items() if name in raised
    }
    return {name: addressed_to(store.person, text) for name, text in alerts.items()} | shared


def _damage(store: Store, version: str) -> dict[str, str]:
    """Alerts that are checked at each call rather than stored, since a full disk could not store one."""
    found = {"disk_full": full_disk(store.data_dir), "damaged_version": store.versions.damage(version)}
    return {name: sentence for name, sentence in found.items() if sentence}


def _lessons(store: Store, version: str) -> Json:
    """How many lessons are in each state, and what waits. Words become lessons, so they are read first."""
    waiting = {
        "waiting_to_be_drawn": store.lesson_queue.waiting(),
        "waiting_to_be_trained": len(store.lessons.untrained()),
        "waiting_to_be_removed": len(store.lessons.stale_in(version)),
    }
    return store.lessons.counts() | waiting | {"limit": MOST_IN_FORCE}


def _lessons_summary(lessons: Json) -> str:
    parts = [f"{lessons[state]:,} {state}" for state in ("learned", "noted", "suggested") if lessons[state]]
    return ", ".join(parts) or "none yet"


def _trainer(store: Store, running: bool, paused: bool, lessons: Json) -> Json:
    """The trainer's last report, with its phase and whether a step is running or due."""
    note = store.health.trainer()
    phase = note.get("phase", "starting") if running else "off"
    lessons_wait = bool(note.get("learns_lessons")) and (
        any(lessons[what] for what in _LESSONS_WAITING)
        or store.lessons.saw_forgotten(store.versions.current())
    )
    due = phase in ("starting", "idle") and (
        lessons_wait
        or (
            "batch_size" in note
            and store.turns.batch_due(note["batch_size"], note["quiet_s"], note.get("eager", False))
        )
    )
    busy = not paused and (due or phase in ("training", "publishing"))
    return {"last_step": None} | note | {"phase": phase, "busy": busy}


def _summary(counts: TurnCounts, lessons: Json, trainer: Json, paused: bool, running: list[str]) -> str:
    """Answers "why has it not trained?" in a sentence, and adds what to know of the lessons."""
    sentences = [_progress(counts, lessons, trainer, paused, running)]
    if stale := lessons["waiting_to_be_removed"]:
        sentences.append(f"The serving version still holds {counted(stale, 'lesson')} no longer in force.")
    if lessons["noted"] + lessons["learned"] >= lessons["limit"]:
        sentences.append("The lessons in force are at their limit, so new ones are only suggested.")
    return " ".join(sentences)


def _progress(counts: TurnCounts, lessons: Json, trainer: Json, paused: bool, running: list[str]) -> str:
    if not running:
        return _while_nothing_runs(counts, lessons, trainer, paused)
    if trainer["phase"] == "halted":
        return "Training has stopped: see the alert. Chat and capture go on."
    if paused and trainer.get("learns_lessons"):
        return "Training is paused, and lessons are still noted. `openclaw-rl resume` continues it."
    if paused:
        return f"Learning is paused, with {_turns(counts.ready)} ready. `openclaw-rl resume` continues it."
    if trainer["phase"] == "publishing":
        return "An update is being checked before it serves."
    if trainer.get("learns_lessons") and trainer["phase"] != "training":
        return _while_no_lesson_trains(lessons, trainer, running, counts.captured)
    if trainer["busy"] and trainer["phase"] != "starting":
        return (
            "An update is waiting for the trainer."
            if trainer["phase"] == "idle"
            else "An update is being trained."
        )
    if counts.ready:
        return _while_ready(counts.ready, trainer)
    if counts.waiting_for_verdict:
        absent = "" if "scorer" in running else ", which is not running"
        return f"{_turns(counts.waiting_for_verdict)} waiting for the judge{absent}."
    if not counts.captured:
        return _NO_TURNS
    if trainer.get("rejected_in_a_row"):
        return "The last update was rejected, and the next one waits for new feedback."
    lost = {reason: n for reason, n in counts.excluded.items() if reason != Exclusion.UNJUDGED}
    if lost and not counts.trained:
        reason = max(lost, key=lost.__getitem__)
        left_out = f"{_turns(lost[reason])} left out ({WHY.get(reason, reason)})"
        return f"Nothing to learn yet: {left_out}. Rate a reply, or say what would have been better."
    return "Waiting for feedback: a reply is judged by what you or a tool say next."


def _while_nothing_runs(counts: TurnCounts, lessons: Json, trainer: Json, paused: bool) -> str:
    start = "Nothing is running. `openclaw-rl up` starts it"
    if paused:
        return f"{start}, and `openclaw-rl resume` ends the pause in learning."
    changes = lessons["waiting_to_be_trained"] + lessons["waiting_to_be_removed"]
    if changes and trainer.get("learns_lessons") is not False:
        return f"{start}, with {counted(changes, 'lesson')} waiting for the next update."
    return f"{start}, with {_turns(counts.ready)} ready." if counts.ready else f"{start}."


def _while_no_lesson_trains(lessons: Json, trainer: Json, running: list[str], captured: int) -> str:
    if changes := lessons["waiting_to_be_trained"] + lessons["waiting_to_be_removed"]:
        waiting = f"{counted(changes, 'lesson')} waiting for the next update"
        if trainer["phase"] == "off":
            return f"{waiting}, but no trainer is running. `openclaw-rl up` starts it."
        return f"{waiting}, and the trainer is starting." if trainer["phase"] == "starting" else f"{waiting}."
    if words := lessons["waiting_to_be_drawn"]:
        absent = "" if "scorer" in running else ", which is not running"
        return f"{counted(words, 'message')} waiting to be read for lessons by the scorer{absent}."
    if suggested := lessons["suggested"]:
        return f"Nothing to train. `openclaw-rl lessons` has {counted(suggested, 'suggestion')} for you."
    if not (captured or lessons["noted"] or lessons["learned"]):
        return _NO_TURNS
    return "Nothing to train: say what you want from now on, or use `openclaw-rl teach`."


def _while_ready(ready: int, trainer: Json) -> str:
    if trainer["phase"] == "off":
        return f"{_turns(ready)} ready, but no trainer is running. `openclaw-rl up` trains on them."
    if trainer["phase"] == "starting":
        return f"{_turns(ready)} ready, and the trainer is starting."
    if trainer.get("eager") and trainer.get("needs_hints"):  # approvals alone teach it nothing
        return "Your next correction starts an update."
    missing = _turns(max(trainer["batch_size"] - ready, 1), "more ")
    return f"{missing} until the next update, or {_duration(trainer['quiet_s'])} of quiet."


def _duration(seconds: float) -> str:
    return f"{seconds:g} second{'s' * (seconds != 1)}" if seconds < 120 else f"{seconds / 60:.0f} minutes"


def _turns(n: int, kind: str = "") -> str:
    return counted(n, f"{kind}turn")


WHY: dict[str, str] = {
    Drop.SIDE_TURN: "side turns, which are never kept",
    Drop.PREFILLED: "the client wrote the start of the reply",
    Drop.ENGINE_ERROR: "the engine failed",
    Drop.ABORTED: "the engine ended the reply early",
    Drop.DISCONNECTED: "the client left before the reply ended",
    Drop.MISALIGNED: "the engine's tokens and probabilities did not line up",
    Drop.STORE_ERROR: "the store could not be written",
    Drop.FORGOTTEN: "the conversation was forgotten before the reply ended",
    Exclusion.UNJUDGED: "nobody answered before the session ended",
    Exclusion.NO_ROOM: "the client asked for a single token",
    Exclusion.STRUCTURED: "a response format or a forced tool shaped the reply",
    Exclusion.SECRET: "the reply held a key or a password",
    Exclusion.NO_SIGNAL: "what came next held nothing to learn",
    Exclusion.TOO_LONG: "longer than `train.max_tokens`",
    Exclusion.STALE: "from a version that is too old",
    Exclusion.NON_FINITE: "the update had no finite gradient",
    Exclusion.REJECTED: "the gate rejected the update",
    Exclusion.CORRUPT: "the shard cannot be read",
    Exclusion.RECOVERED: "recovered after the ledger was lost",
    Exclusion.NOTE_FORGOTTEN: "its prompt showed a lesson that has been forgotten",
    Exclusion.WITHDRAWN: "its feedback was taken back",
    Exclusion.OTHER_MODEL: "sampled before a change of the base model",
    Exclusion.BACKGROUND: "it turned out to be the client's background call",
    "waiting_for_next_state": "waiting for what you say next",
    "waiting_for_verdict": "waiting for the judge",
    "ready": "ready for the next update",
}
"""Each reason for which a turn is dropped, excluded or waiting, in words for the user."""

_EXCLUDED_BEFORE_JUDGING = (
    Exclusion.UNJUDGED,
    Exclusion.NO_ROOM,
    Exclusion.SECRET,
    Exclusion.BACKGROUND,
    Exclusion.STRUCTURED,
)


def funnel(counts: TurnCounts, dropped: Mapping[str, int]) -> list[Json]:
    """How many turns were served, captured, judged and trained.

    Each count is that of the stage before, less the stage's own `waiting` and `lost`. A request that was
    refused was not served.
    """
    dropped = {reason: n for reason, n in dropped.items() if reason != Drop.REFUSED}
    early = {reason: n for reason, n in counts.excluded.items() if reason in _EXCLUDED_BEFORE_JUDGING}
    late = {reason: n for reason, n in counts.excluded.items() if reason not in early}
    unjudged = {
        "waiting_for_next_state": counts.waiting_for_next_state,
        "waiting_for_verdict": counts.waiting_for_verdict,
    }
    return [
        _stage("served", counts.captured + sum(dropped.values()), {}, {}),
        _stage("captured", counts.captured, {}, dropped),
        _stage("judged", counts.trained + counts.ready + sum(late.values()), unjudged, early),
        _stage("trained", counts.trained, {"ready": counts.ready}, late),
    ]


def _stage(name: str, count: int, waiting: Mapping[str, int], lost: Mapping[str, int]) -> Json:
    return {"stage": name, "count": count, "waiting": _reasons(waiting), "lost": _reasons(lost)}


def _reasons(counts: Mapping[str, int]) -> list[Json]:
    return [
        {"reason": str(reason), "count": n, "text": WHY.get(reason, reason)}
        for reason, n in sorted(counts.items(), key=lambda item: -item[1])
        if n
    ]


_MAX_VERSIONS = 200
_MIN_VERDICTS, _MAX_VERDICTS = 10, 100
"""Bounds on how many recent verdicts are pooled. The current version alone seldom has enough."""
_CLEAR_Z = 1.96


def trend(store: Store, current: str) -> Json:
    """Answers "is it getting better?" by comparing recent approval with the base model's.

    An evaluation asks both the same questions, so what it found outranks the approval.
    """
    base = approval_by_version(store, [BASE])[BASE]
    recent, versions = _recent(approval_by_ancestor(store, current, _MAX_VERSIONS, 3 * _MAX_VERDICTS))
    direction, summary = _of_base(base) if current == BASE else _compare(recent, versions, base)
    if EVALUATION_ALERT in store.health.alerts():
        direction = "worse"
        summary = "No, it is worse: the last evaluation found so. Its alert names a version to go back to."
    return {
        "direction": direction,
        "summary": summary,
        "base": base.json(),
        "recent": recent.json() | {"versions": versions},
    }


def _recent(ancestry: list[Approval]) -> tuple[Approval, int]:
    """Pool the current version with its nearest ancestors. Returns the approval, and how many those are."""
    enough = min(max(sum(each.verdicts for each in ancestry) // 3, _MIN_VERDICTS), _MAX_VERDICTS)
    pooled, versions = Approval(), 0
    while versions < len(ancestry) and pooled.verdicts < enough:
        pooled += ancestry[versions]
        versions += 1
    return pooled, versions


def _of_base(base: Approval) -> tuple[str, str]:
    if not base.verdicts:
        return "unknown", "Too early to tell: no reply has been approved or disapproved yet."
    return "unknown", f"Nothing to compare yet: the base model is serving, with {_share(base)} approved."


def _compare(recent: Approval, versions: int, base: Approval) -> tuple[str, str]:
    if not recent.verdicts:
        return "unknown", "Too early to tell: no reply has been approved or disapproved since training began."
    whose = "the current version" if versions == 1 else f"the last {versions} versions"
    figures = f"{_share(recent)} from {whose} won approval"
    if not base.verdicts:
        return "unknown", f"Nothing to compare with: {figures}, and none from the base model has a verdict."
    figures += f", against {base.approved:,} of {base.verdicts:,} from the base model"
    z = _z_score(recent, base)
    if abs(z) >= _CLEAR_Z:
        return ("better", f"Yes: {figures}.") if z > 0 else ("worse", f"No, it is worse: {figures}.")
    if min(recent.verdicts, base.verdicts) < _MIN_VERDICTS:
        return "unknown", f"Too early to tell: {figures}."
    return "unclear", f"No clear change: {figures}."


def _z_score(ours: Approval, theirs: Approval) -> float:
    """The difference of two rates, in standard errors, corrected for continuity as counts are small."""
    pooled = (ours + theirs).rate or 0.0
    scale = 1 / ours.verdicts + 1 / theirs.verdicts
    gap = (ours.rate or 0.0) - (theirs.rate or 0.0)
    corrected = abs(gap) - scale / 2
    return math.copysign(corrected / math.sqrt(pooled * (1 - pooled) * scale), gap) if corrected > 0 else 0.0


def _share(approval: Approval) -> str:
    replies = "reply" if approval.verdicts == 1 else "replies"
    return f"{approval.approved:,} of {approval.verdicts:,} rated {replies}"
