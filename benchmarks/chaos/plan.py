"""What is killed, and in which order. A life is one `up`, and its last kill ends it."""

import random

MODULES = {
    "gateway": "openclaw.gateway",
    "scorer": "openclaw.scoring",
    "trainer": "openclaw.training",
    "engine": "openclaw.engine",
    "prefect-server": "flows.server",
    "prefect-launcher": "openclaw.runtime.prefect_server",
    "flow": "flows.foreground",
}

_AROUND_A_COMMIT = ("before-commit", "after-commit")
_AROUND_A_RENAME = ("half-written", "before-rename", "after-rename")
COMMIT_POINTS = [
    f"{what}.{when}"
    for what, moments in {
        "capture": _AROUND_A_COMMIT,  # a turn enters the ledger
        "shard": _AROUND_A_RENAME,  # a shard's file
        "seal": _AROUND_A_COMMIT,  # the ledger takes a new shard
        "replace": _AROUND_A_COMMIT,  # it swaps one for another, after late feedback
        "candidate": _AROUND_A_RENAME,  # a version's folder
        "publish": _AROUND_A_COMMIT,  # version, pointer and data position
    }.items()
    for when in moments
]

LESSON_POINTS = [
    "draw.before-commit",  # words leave the queue, and their lesson enters the list
    "candidate.after-rename",
    "draw.after-commit",
    "example.before-commit",  # one of the teacher's replies is kept
    "candidate.half-written",
    "publish.before-commit",
    "publish.after-commit",
    "retreat.after-commit",  # the root serves again, after a lesson was dropped
]
"""The kills of the last life, which learns lessons. Each hits another wish."""

_AT_RANDOM = {
    "gateway": 12,
    "scorer": 12,
    "trainer": 5,
    "engine": 6,
    "prefect-server": 5,
    "prefect-launcher": 1,
}
_ENDINGS = ["flow", "flow", "flow", "command"]
_SHORT = [
    *("gateway", "scorer", "engine", "prefect-server"),
    *("capture.after-commit", "shard.after-rename", "replace.before-commit"),
    "publish.after-commit",
]


def lives(seed: int, *, short: bool) -> list[list[str]]:
    """Kills are dealt out evenly, since a stage that dies eight times in a row is given up on."""
    chance = random.Random(seed)
    deck = _SHORT if short else [*COMMIT_POINTS, *(name for name, n in _AT_RANDOM.items() for _ in range(n))]
    endings = ["flow"] if short else chance.sample(_ENDINGS, len(_ENDINGS))
    hands = [deck[n :: len(endings)] for n in range(len(endings))]
    return [[*chance.sample(hand, len(hand)), ending] for hand, ending in zip(hands, endings, strict=True)]


def lesson_kills(*, short: bool) -> list[str]:
    return LESSON_POINTS[:2] if short else LESSON_POINTS
