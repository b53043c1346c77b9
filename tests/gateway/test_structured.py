"""Structured output through the official SDKs. The tiny model is random: only the grammar gives it form."""

import json
import shutil
from typing import Literal
from unittest.mock import patch

import pytest
from pydantic import BaseModel

from openclaw.model.codec import Codec
from openclaw.records import Exclusion, Verdict
from openclaw.store import Store
from openclaw.store.scan import Scan
from tests.gateway.harness import TOOLS, assistant, gateway_config, running, user
from tests.gateway.test_apis import ROUTES, completion, message, plain_and_streamed, response
from tests.support.engines import builtin_engine

ASK = [user("Where, and is it warm?")]


class Place(BaseModel):
    city: Literal["Oslo", "Tromsø"]


class Weather(BaseModel, extra="forbid"):
    place: Place
    warm: bool


SCHEMA = Weather.model_json_schema()
FORMAT = {"type": "json_schema", "json_schema": {"name": "Weather", "schema": SCHEMA}}
SCHEMAS = {"weather": SCHEMA, "place": Place.model_json_schema()}
FUNCTIONS = [{"name": name, "parameters": schema} for name, schema in SCHEMAS.items()]


@pytest.fixture(scope="module")
def real(tmp_path_factory, tiny_model, codec):
    with (
        builtin_engine(tiny_model) as url,
        patch.object(Codec, "load", return_value=codec),
        running(gateway_config(tmp_path_factory.mktemp("data"), tiny_model, url)) as gateway,
    ):
        yield gateway


@plain_and_streamed
def test_each_api_answers_in_the_schema(real, stream):
    chat = completion(real, stream, messages=ASK, response_format=FORMAT).choices[0]
    format_ = {"type": "json_schema", "schema": SCHEMA}
    said = message(real, stream, messages=ASK, output_config={"format": format_})
    responded = response(real, stream, input=ASK, text={"format": format_ | {"name": "Weather"}})
    for text in (chat.message.content, said.content[0].text, responded.output_text):
        Weather.model_validate_json(text)
    assert (chat.finish_reason, said.stop_reason, responded.status) == ("stop", "end_turn", "completed")
    assert responded.text.format.schema_ == SCHEMA  # without it, LangChain does not parse a stream


def test_json_mode_writes_the_start_of_an_object(real):
    answer = completion(real, False, messages=ASK, response_format={"type": "json_object"}, max_tokens=3)
    assert answer.choices[0].message.content.startswith(('{"', "{}"))


@plain_and_streamed
@pytest.mark.parametrize("named", [True, False], ids=["named", "required"])
def test_each_api_makes_a_forced_call(real, stream, named):
    """A named tool is called once, even where parallel calls are allowed."""
    chat = completion(
        real,
        stream,
        messages=ASK,
        tools=[{"type": "function", "function": function} for function in FUNCTIONS],
        tool_choice={"type": "function", "function": {"name": "weather"}} if named else "required",
        parallel_tool_calls=named,
    )
    said = message(
        real,
        stream,
        messages=ASK,
        tools=[{"name": name, "input_schema": schema} for name, schema in SCHEMAS.items()],
        tool_choice=({"type": "tool", "name": "weather"} if named else {"type": "any"})
        | {"disable_parallel_tool_use": not named},
    )
    responded = response(
        real,
        stream,
        input=ASK,
        tools=[{"type": "function", **function} for function in FUNCTIONS],
        tool_choice={"type": "function", "name": "weather"} if named else "required",
        parallel_tool_calls=named,
    )
    ((first,), (second,), (third,)) = chat.choices[0].message.tool_calls, said.content, responded.output
    calls = [(call.name, json.loads(call.arguments)) for call in (first.function, third)]
    for name, arguments in [*calls, (second.name, second.input)]:
        assert name == "weather" or not named
        {"weather": Weather, "place": Place}[name].model_validate(arguments)


def test_the_model_is_shown_the_schema_and_the_history_is_stored_as_sent(shared, engine):
    turn_id = shared.chat(ASK, "{}", response_format=FORMAT)
    assert '"enum":["Oslo","Tromsø"]' in engine.last_prompt
    assert shared.turn(turn_id).messages == ASK


@pytest.mark.parametrize(
    ("schema", "problem"),
    [
        ({"type": "nonsense"}, "nonsense"),
        ({"$ref": "#/$defs/missing"}, "missing"),
        ({"$ref": "#"}, "no value fits"),
        ({"type": "array", "uniqueItems": True}, "uniqueItems"),
    ],
)
def test_a_schema_that_cannot_be_enforced_never_reaches_the_engine(shared, engine, schema, problem):
    format_ = {"type": "json_schema", "schema": schema}
    fields = {"response_format": format_ | {"json_schema": format_}, "text": {"format": format_}}
    for route, key in ROUTES.items():
        answer = shared.http.post(route, json={key: ASK, "output_format": format_, "stream": True} | fields)
        assert (answer.status_code, problem in answer.json()["error"]["message"]) == (400, True)
    assert not engine.requests


@pytest.mark.parametrize(
    "root",
    [
        {"$schema": "http://json-schema.org/draft-07/schema#", "$ref": "#/definitions/flag"},
        {"$schema": "http://json-schema.org/draft-04/schema#", "items": {"$ref": "#/definitions/flag"}},
        {"$id": "#root", "items": {"$ref": "#/definitions/flag"}},
    ],
)
def test_references_resolve_in_the_older_drafts(shared, root):
    schema = root | {"definitions": {"flag": {"type": "boolean"}}}
    assert shared.post(ASK, response_format=FORMAT | {"json_schema": {"schema": schema}}).status_code == 200


def test_no_lesson_is_drawn_from_the_prompt_with_which_a_program_asks_for_json(shared):
    shared.store.lesson_queue.clear()
    shared.chat([user("Always use English names. Extract the city: Tromsø")], "{}", response_format=FORMAT)
    assert shared.words_for_lessons() == []


@pytest.mark.parametrize("fields", [{"response_format": FORMAT}, {"tools": TOOLS, "tool_choice": "required"}])
def test_a_structured_turn_links_and_is_never_trained_on_even_from_its_shard_alone(gateway, tmp_path, fields):
    free = gateway.chat(ASK, "Warm.")
    later = [*ASK, assistant("Warm."), user("Shorter.")]
    forced = gateway.chat(later, "{}", **fields)
    gateway.chat([*later, assistant("{}"), user("Wrong.")])
    assert gateway.feedback() == {free: "Shorter.", forced: "Wrong."}

    for turn_id in (free, forced):
        gateway.store.turns.record_verdict(turn_id, Verdict(-1, hints=("No.",)))
    gateway.http.post("/v1/feedback", json={"id": forced, "score": -1}).raise_for_status()
    gateway.sealed(forced)
    assert gateway.status()["turns"]["excluded"] == {"structured": 1}
    assert [judged.turn.turn_id for judged in gateway.store.turns.ready(9)] == [free]

    shards = shutil.copytree(gateway.store.shards.folder, tmp_path / "copied")
    loaded = Scan(Store(tmp_path / "elsewhere"), [shards]).load([free, forced])
    assert (loaded[free].verdict.reward, loaded[forced]) == (-1, Exclusion.STRUCTURED)
