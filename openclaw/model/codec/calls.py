"""Parse tool calls in the formats that models write. A malformed call raises `ValueError`.

- `json`: `<tool_call>{"name": "f", "arguments": {"x": 1}}</tool_call>`
- `xml`: `<tool_call><function=f><parameter=x>1</parameter></function></tool_call>`, typed by the schema
- `llama`: `{"name": "f", "parameters": {"x": 1}}`, at the start of the answer or after `<|python_tag|>`
"""

import json
import math
import re
import uuid
from collections.abc import Sequence
from typing import Any, Literal

from openclaw.records import Json, ToolCall
from openclaw.text.unicode import well_formed

ToolFormat = Literal["json", "xml", "llama", "none"]

MAX_DEPTH = 32
"""How deeply a call's arguments may nest."""

_STRING_SYNTAX = re.compile(r'\\.|"', re.DOTALL)
_FUNCTION = re.compile(r"\s*<function=([^<>\n]+)>\s*+(.*)</function>\s*", re.DOTALL)
_PARAMETER = re.compile(r"<parameter=([^<>\n]+)>\n?(.*?)\n?</parameter>\s*(?=<parameter=|\Z)", re.DOTALL)
_PYTHON_CONSTANTS = {"True": "true", "False": "false", "None": "null"}
_JSON_TYPES = {
    type(None): {"null"},
    bool: {"boolean"},
    int: {"integer", "number"},
    float: {"number"},
    list: {"array"},
    dict: {"object"},
}


def ends_in_value(tool_format: ToolFormat, text: str, began_in_value: bool) -> bool:
    """Whether `text`, the next piece of a call, ends inside an argument value, where a tag is only text."""
    if tool_format == "xml":
        opened, closed = text.rfind("<parameter="), text.rfind("</parameter>")
        return began_in_value if opened == closed else opened > closed
    return began_in_value ^ (_STRING_SYNTAX.findall(text).count('"') % 2 == 1)


def read_json_call(body: str) -> ToolCall:
    """Parse `{"name": …, "arguments": {…}}`, which Qwen3 and Granite write inside `<tool_call>`."""
    return _from_object(_loads(body))


def read_xml_call(body: str, tools: Sequence[Json]) -> ToolCall:
    """Parse `<function=…><parameter=…>…</parameter></function>`. The tool's schema types the values."""
    function = _FUNCTION.fullmatch(body)
    if not function:
        raise ValueError("not one function element")
    name, parameters = function[1].strip(), function[2]
    schema = _schemas(tools).get(name)
    arguments = {}
    position = 0
    while position < len(parameters):
        parameter = _PARAMETER.match(parameters, position)
        if not parameter or (key := parameter[1].strip()) in arguments:
            raise ValueError("not a list of distinct parameters")
        arguments[key] = _typed(parameter[2], _types(_at(schema, "properties", key), schema))
        position = parameter.end()
    return _call(name, arguments)


def read_llama_call(text: str, start: int, tools: Sequence[Json]) -> tuple[ToolCall, int]:
    """Parse the `{"name": …, "parameters": {…}}` at `start`. Returns the call and where it ends."""
    try:
        value, end = json.JSONDecoder().raw_decode(text, start)
    except RecursionError as error:
        raise ValueError("nested too deeply") from error
    call = _from_object(value)
    if not value.keys() & {"parameters", "arguments"} and value["name"] not in _schemas(tools):
        raise ValueError("an answer that happens to have a name")
    return call, end


def resembles_call(text: str, tools: Sequence[Json]) -> bool:
    """Whether `text` looks like a malformed Llama call, which has no tag, and not an answer in JSON."""
    name = re.search(r"""["']name["']\s*:\s*["']([^"']*)""", text)
    return bool(name and (name[1] in _schemas(tools) or re.search(r"""["']parameters["']\s*:\s*\{""", text)))


def _from_object(value: Any) -> ToolCall:
    if not isinstance(value, dict):
        raise ValueError("not an object")
    given = value.keys() - {"name", "type", "id"}
    if given not in (set(), {"arguments"}, {"parameters"}):
        raise ValueError("it has fields that a call would lose")
    arguments = value[given.pop()] if given else None
    if isinstance(arguments, str):
        arguments = _loads(arguments) if arguments.strip() else None
    return _call(value.get("name"), {} if arguments is None else arguments)


def _call(name: Any, arguments: Any) -> ToolCall:
    if not (isinstance(name, str) and name.strip() and isinstance(arguments, dict)):
        raise ValueError("a call needs a name and an object of arguments")
    if not (_is_portable(name) and _is_portable(arguments)):
        raise ValueError("it cannot be sent as JSON")
    # Letters and digits only, because clients strip the rest before they send the id back.
    id_ = f"call{uuid.uuid4().hex[:24]}"
    return {"id": id_, "type": "function", "function": {"name": name, "arguments": arguments}}


def _loads(text: str) -> Any:
    try:
        return json.loads(text)
    except RecursionError as error:
        raise ValueError("nested too deeply") from error


def _is_portable(value: Any, depth: int = 0) -> bool:
    """Whether it is strict JSON. Python also accepts NaN, huge integers and lone surrogates."""
    match value:
        case dict() | list():
            items = [*value, *value.values()] if isinstance(value, dict) else value
            return depth < MAX_DEPTH and all(_is_portable(item, depth + 1) for item in items)
        case str():
            return well_formed(value) == value
        case float():
            return math.isfinite(value)
        case int():
            return -(2**63) <= value < 2**64
    return True


def _typed(text: str, types: set[str]) -> Any:
    """Convert an XML value to one of `types`. With no types, it is parsed as JSON if it can be."""
    may_be_text = not types or "string" in types
    try:
        # Templates write earlier calls with Python's spelling of the constants, and models copy that.
        value = _loads(_PYTHON_CONSTANTS.get(text.strip(), text))
    except ValueError:
        if may_be_text:
            return text
        raise
    kinds = _JSON_TYPES.get(type(value), set())
    fits = bool(kinds & types if types else kinds) and _is_portable(value)
    return text if may_be_text and not fits else value


def _types(schema: Any, root: Any) -> set[str]:
    """The JSON types that a schema allows. Clients send any shape here, cycles of `$ref` too."""
    types: set[str] = set()
    pending, seen = [schema], set()
    while pending:
        schema = pending.pop()
        if not isinstance(schema, dict) or id(schema) in seen:
            continue
        seen.add(id(schema))
        types.update(name for name in _listed(schema.get("type")) if isinstance(name, str))
        for choice in _listed(schema.get("enum", schema.get("const"))):
            types |= _JSON_TYPES.get(type(choice), {"string"})
        for keyword in ("anyOf", "oneOf", "allOf"):
            pending += _listed(schema.get(keyword))
        if isinstance(reference := schema.get("$ref"), str):
            pending.append(_at(root, *reference.split("/")[1:]))
    return types


def _schemas(tools: Sequence[Json]) -> Json:
    return {_at(tool, "function", "name"): _at(tool, "function", "parameters") for tool in tools}


def _at(value: Any, *path: str) -> Any:
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def _listed(value: Any) -> list[Any]:
    if value is None:
        return []
    return value if isinstance(value, list) else [value]
