"""Records to and from the JSON that the ledger keeps."""

import hashlib
import json
import sqlite3
from collections.abc import Iterable
from dataclasses import asdict, is_dataclass
from typing import Any

import orjson

from openclaw.records import Feedback, Json, Link, NextState, Sampling, Source, Turn, Verdict
from openclaw.text.unicode import well_formed

DIGEST_BYTES = 12


def dumps(value: Any) -> bytes:
    try:
        return orjson.dumps(value)
    except orjson.JSONEncodeError:  # half a surrogate pair, or an integer above 64 bits
        plain = asdict(value) if is_dataclass(value) and not isinstance(value, type) else value
        return json.dumps(well_formed(plain), ensure_ascii=False).encode()


def loads(text: bytes | str | None) -> Any:
    """Parse with the standard library, which keeps an integer of any size exact."""
    return None if text is None else json.loads(text)


def array(values: Iterable[str]) -> str:
    return dumps(list(values)).decode()


def digest(value: Any) -> bytes:
    content = value if isinstance(value, bytes) else dumps(value)
    return hashlib.blake2b(content, digest_size=DIGEST_BYTES).digest()


def prefix_digests(content: bytes, step: int) -> list[bytes]:
    """The `digest` of its first `step` bytes, of its first 2 × `step`, and so on, in linear time."""
    running, digests = hashlib.blake2b(digest_size=DIGEST_BYTES), []
    for start in range(0, len(content), step):
        running.update(content[start : start + step])
        digests.append(running.digest())
    return digests


def to_turn(fields: Json) -> Turn:
    sampling = Sampling(**fields["sampling"] | {"stop": tuple(fields["sampling"]["stop"])})
    converted: Json = {"sampling": sampling, "link": Link(fields["link"])}
    return Turn(**fields | converted)


def to_verdict(fields: Json) -> Verdict:
    return Verdict(fields["reward"], tuple(fields["votes"]), tuple(fields["hints"]), Source(fields["source"]))


def to_next_state(fields: Json | None) -> NextState | None:
    return None if fields is None else NextState(**fields)


def to_feedback(row: sqlite3.Row) -> Feedback:
    hints, votes = tuple(loads(row["hints"])), tuple(loads(row["votes"]))
    return Feedback(
        Source(row["source"]),
        row["at"],
        row["score"],
        row["text"],
        hints,
        votes,
        row["about"],
        row["revision"],
    )


def from_feedback(each: Feedback) -> tuple[object, ...]:
    """The columns of the table `feedback`, after the turn's id."""
    hints, votes = dumps(each.hints).decode(), dumps(each.votes).decode()
    return each.revision, each.source, each.at, each.score, well_formed(each.text), hints, votes, each.about
