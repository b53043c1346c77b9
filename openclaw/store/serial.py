"""Records to and from the JSON that the ledger keeps."""

import hashlib
import json
from collections.abc import Iterable
from dataclasses import asdict, is_dataclass
from typing import Any

import orjson

from openclaw.records import Json, Link, NextState, Sampling, Source, Turn, Verdict
from openclaw.surrogates import well_formed


def dumps(value: Any) -> bytes:
    try:
        return orjson.dumps(value)
    except orjson.JSONEncodeError:  # half a surrogate pair, or an integer above 64 bits
        plain = asdict(value) if is_dataclass(value) and not isinstance(value, type) else value
        return json.dumps(well_formed(plain), ensure_ascii=False).encode()


def loads(text: bytes | str | None) -> Any:
    """The standard parser, because it keeps an integer of any size exact."""
    return None if text is None else json.loads(text)


def array(values: Iterable[str]) -> str:
    return dumps(list(values)).decode()


def digest(value: Any) -> bytes:
    return hashlib.blake2b(value if isinstance(value, bytes) else dumps(value), digest_size=12).digest()


def to_turn(fields: Json) -> Turn:
    sampling = Sampling(**fields["sampling"] | {"stop": tuple(fields["sampling"]["stop"])})
    converted: Json = {"sampling": sampling, "link": Link(fields["link"])}
    return Turn(**fields | converted)


def to_verdict(fields: Json) -> Verdict:
    return Verdict(fields["reward"], tuple(fields["votes"]), tuple(fields["hints"]), Source(fields["source"]))


def to_next_state(fields: Json | None) -> NextState | None:
    return None if fields is None else NextState(**fields)
