"""The funnel from served to trained: how many reached each stage, and in plain words why the rest did not."""

from collections.abc import Mapping

from openclaw.records import Drop, Exclusion, Json
from openclaw.store.turns import TurnCounts

WHY: dict[str, str] = {
    Drop.SIDE_TURN: "side turns, which are never kept",
    Drop.PREFILLED: "the client wrote the start of the reply",
    Drop.REFUSED: "refused as invalid or not allowed",
    Drop.ENGINE_ERROR: "the engine failed",
    Drop.ABORTED: "the engine ended the reply early",
    Drop.DISCONNECTED: "the client left before the reply ended",
    Drop.MISALIGNED: "the engine's tokens and probabilities did not line up",
    Drop.STORE_ERROR: "the store could not be written",
    Drop.FORGOTTEN: "the conversation was forgotten before the reply ended",
    Exclusion.UNJUDGED: "nobody answered before the session ended",
    Exclusion.NO_ROOM: "the client asked for a single token",
    Exclusion.SECRET: "the reply held a key or a password",
    Exclusion.NO_SIGNAL: "no feedback that the method can use",
    Exclusion.TOO_LONG: "longer than `train.max_tokens`",
    Exclusion.STALE: "from a version that is too old",
    Exclusion.NON_FINITE: "the update had no finite gradient",
    Exclusion.REJECTED: "the gate rejected the update",
    Exclusion.CORRUPT: "the shard cannot be read",
    Exclusion.RECOVERED: "recovered after the ledger was lost",
    Exclusion.WITHDRAWN: "its feedback was taken back",
    "waiting_for_next_state": "waiting for what you say next",
    "waiting_for_verdict": "waiting for the judge",
    "ready": "ready for the next update",
}

_WHATEVER_THE_VERDICT = (Exclusion.UNJUDGED, Exclusion.NO_ROOM, Exclusion.SECRET)


def funnel(counts: TurnCounts, dropped: Mapping[str, int]) -> list[Json]:
    """Each stage's count is that of the stage before, less its own `waiting` and `lost`."""
    early = {reason: n for reason, n in counts.excluded.items() if reason in _WHATEVER_THE_VERDICT}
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
