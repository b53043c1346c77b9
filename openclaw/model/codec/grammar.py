"""Structured output: what a reply must look like, as a Lark grammar that llguidance and vLLM enforce."""

import json
import subprocess
import sys
from collections.abc import Iterator, Sequence
from copy import deepcopy
from functools import lru_cache
from pathlib import Path

from openclaw.model.codec.calls import ToolFormat
from openclaw.model.codec.reply import CALL, CALL_END
from openclaw.model.codec.vocabulary import Vocabulary
from openclaw.records import Json, Structure

MAX_SCHEMA_BYTES = 2**19
MAX_COMPILE_S = 2
"""The CPU time that compiling one schema may take."""

_COMPILER = Path(__file__).with_name("schema_check.py")
_OPTIONS = {
    # With free whitespace, a weak model may write nothing else until its output cap.
    "whitespace_flexible": False,
    "item_separator": ", ",
    "key_separator": ": ",
    "coerce_one_of": True,
    "lenient": True,  # `schema_check` has refused what may not be ignored
}
_COMBINING = {"$ref", "anyOf", "oneOf"}
_NOTES = {"$schema", "$id", "$defs", "definitions", "title", "description", "default", "examples", "type"}
"""Keywords that say nothing about an object's keys."""


class SchemaError(ValueError):
    """A schema cannot be enforced. The message is fit for the client."""


def write_grammar(
    structure: Structure,
    tools: Sequence[Json],
    tool_format: ToolFormat,
    vocabulary: Vocabulary,
    *,
    parallel: bool,
) -> str:
    """A reply's grammar, or a `SchemaError`. Tagged calls hold JSON, even for a model that writes XML."""
    answers = [] if structure.answer is None else [_embedded(structure.answer, "answer")]
    key = "parameters" if tool_format == "llama" else "arguments"
    calls = [_call(tool["function"], key, f"tool-{number}") for number, tool in enumerate(tools)]
    if answers:
        _check(_one_of(answers), vocabulary.cache_salt, exact=True)
    if calls:
        _check(_one_of(calls), vocabulary.cache_salt, exact=structure.strict_tools)
    if tool_format == "llama" or not calls:  # Llama's call has no tags, and comes alone
        return f"start: %json {_one_of(answers + calls)}"
    opening, closing = (_tag(tag, vocabulary) for tag in (CALL, CALL_END))
    start = 'call ("\\n" call)*' if parallel else "call"
    rules = [f'call: {opening} "\\n" body "\\n" {closing}', f"body: %json {_one_of(calls)}"]
    if answers:
        start += " | answer"
        rules.append(f"answer: %json {_one_of(answers)}")
    return "\n".join([f"start: {start}", *rules])


def _embedded(schema: Json, name: str) -> Json:
    """With an id of its own, a schema's references still resolve inside another schema."""
    embedded = {"$id": f"urn:{name}"} | _closed(schema)
    if "$ref" in schema or "draft-04" in str(schema.get("$schema")):  # an old draft would ignore the id
        embedded.pop("$schema", None)
    if str(embedded["$id"]).startswith("#"):
        embedded["$id"] = f"urn:{name}"
    return embedded


def _closed(schema: Json) -> Json:
    """Allow an object only the keys that it lists, where it says nothing of others.

    A weak model would go on inventing keys until its output cap. A schema whose parts add to each other's
    keys stays as it is.
    """
    closed = deepcopy(schema)
    for part in _parts(closed):
        keywords, listed, required = part.keys() - _NOTES, part.get("properties"), part.get("required", [])
        if "allOf" in keywords or (keywords & _COMBINING and len(keywords - {"discriminator"}) > 1):
            return schema
        is_plain = keywords <= {"properties", "required"} and isinstance(required, list)
        if is_plain and listed and isinstance(listed, dict) and {*map(str, required)} <= listed.keys():
            part["additionalProperties"] = False
    return closed


def _parts(schema: object) -> Iterator[Json]:
    """A schema, and those that describe its values or its alternatives."""
    if not isinstance(schema, dict):
        return
    yield schema
    for keyword in ("items", "additionalProperties"):
        yield from _parts(schema.get(keyword))
    for keyword in (
        "properties",
        "patternProperties",
        "$defs",
        "definitions",
        "anyOf",
        "oneOf",
        "prefixItems",
    ):
        if isinstance(inner := schema.get(keyword), dict | list):
            for each in inner.values() if isinstance(inner, dict) else inner:
                yield from _parts(each)


def _call(function: Json, key: str, name: str) -> Json:
    arguments = _embedded({"type": "object"} | function["parameters"], name)
    properties = {"name": {"const": function["name"]}, key: arguments}
    return {
        "type": "object",
        "properties": properties,
        "required": [*properties],
        "additionalProperties": False,
    }


def _one_of(schemas: list[Json]) -> str:
    return json.dumps({"x-guidance": _OPTIONS, "anyOf": schemas})


def _tag(tag: str, vocabulary: Vocabulary) -> str:
    """An added token is named by its id, since no text in a grammar matches one."""
    id_ = vocabulary.added_id(tag)
    return json.dumps(tag) if id_ is None else f"<[{id_}]>"


@lru_cache(32)
def _check(schema: str, _cache_salt: str, *, exact: bool) -> None:
    """Compile it in a process of its own, which can be ended: a short schema can take hours."""
    if len(schema) > MAX_SCHEMA_BYTES:
        raise SchemaError(f"The schema has over {MAX_SCHEMA_BYTES} bytes, which is the limit.")
    command = [sys.executable, "-P", str(_COMPILER), str(MAX_COMPILE_S), "exact" if exact else "lenient"]
    compiler = subprocess.run(command, input=schema.encode(), capture_output=True, check=False)
    if compiler.returncode:
        raise SchemaError(f"The schema is too complex to compile within {MAX_COMPILE_S} s.")
    if problem := compiler.stdout.decode(errors="ignore"):
        raise SchemaError(f"The schema cannot be enforced: {problem}")
