import json

import pytest
from llguidance import LLMatcher, LLTokenizer
from tokenizers import Tokenizer

from openclaw.model.codec import grammar
from openclaw.model.codec.grammar import SchemaError
from openclaw.records import Structure
from tests.model.codec.models import WEATHER, codec, folder, user

NAMED = {"type": "object", "properties": {"name": {"type": "string", "format": "path"}}, "required": ["name"]}
TAGGED = '<tool_call>\n{"name": "weather", "arguments": {"city": "Oslo"}}\n</tool_call>'
CALLS = {
    "qwen3": TAGGED,
    "qwen3_5_think": TAGGED,
    "llama3_1": '{"name": "weather", "parameters": {"city": "Oslo"}}',
}


@pytest.mark.parametrize("family", CALLS)
def test_with_tools_and_a_format_the_model_writes_either_and_the_parser_reads_it(family):
    model, path = codec(family), str(folder(family) / "tokenizer.json")
    prompt = model.encode_prompt([user("Hi")], [WEATHER], structured=True)
    start = LLMatcher(
        LLTokenizer(path, eos_token=model.stop_ids[0]),
        model.grammar(Structure(NAMED), [WEATHER]),
        log_level=0,
    )
    tokenizer = Tokenizer.from_file(path)

    def written(text):
        ids, matcher = tokenizer.encode(text, add_special_tokens=False).ids, start.deep_copy()
        if not (matcher.consume_tokens(ids) and matcher.is_accepting()):
            return None
        parser = model.reply_parser(prompt, [WEATHER], structured=True)
        parser.feed(ids)
        parser.finish()
        return parser.message

    (call,) = written(CALLS[family])["tool_calls"]
    assert call["function"] == {"name": "weather", "arguments": {"city": "Oslo"}}
    assert written('{"name": "Ada"}') == {"role": "assistant", "content": '{"name": "Ada"}'}
    assert written("Hello") is written('{"name": 1}') is None


@pytest.mark.parametrize(
    ("schema", "allows_more"),
    [
        (NAMED, False),
        ({"anyOf": [{"$ref": "#/$defs/named"}, {"type": "null"}], "$defs": {"named": NAMED}}, False),
        (NAMED | {"additionalProperties": True}, True),
        (NAMED | {"required": ["name", "age"]}, True),
        ({"allOf": [{"$ref": "#/$defs/named"}, {"required": ["age"]}], "$defs": {"named": NAMED}}, True),
        ({"$ref": "#/$defs/named", "required": ["age"], "$defs": {"named": NAMED}}, True),
        ({"type": "object", "properties": {}}, True),
    ],
)
def test_an_object_gets_only_the_listed_keys_unless_the_schema_wants_more(schema, allows_more):
    def fits(text):
        matcher = LLMatcher(LLTokenizer("byte"), codec("qwen3").grammar(Structure(schema), []), log_level=0)
        return matcher.consume_tokens([*text.encode()]) and matcher.is_accepting()

    assert fits('{"name": "Ada", "age": 36}') is allows_more
    assert allows_more or fits('{"name": "Ada"}')


def test_a_keyword_that_cannot_be_enforced_is_ignored_only_in_a_tool_that_is_not_strict():
    tags = {"properties": {"tags": {"type": "array", "uniqueItems": True}}}
    tools = [{"type": "function", "function": {"name": "tag", "parameters": tags}}]
    assert json.dumps(tags["properties"]) in codec("qwen3").grammar(Structure(None), tools)
    with pytest.raises(SchemaError, match="uniqueItems"):
        codec("qwen3").grammar(Structure(None, strict_tools=True), tools)


def test_compiling_is_bounded_in_size_and_time(monkeypatch):
    with pytest.raises(SchemaError, match="bytes"):
        codec("qwen3").grammar(Structure({"description": "x" * grammar.MAX_SCHEMA_BYTES}), [])
    monkeypatch.setattr(grammar, "MAX_COMPILE_S", 1)
    either = [{"anyOf": [{"required": [f"a{n}"]}, {"required": [f"b{n}"]}]} for n in range(24)]
    with pytest.raises(SchemaError, match=r"complex|large"):
        codec("qwen3").grammar(Structure({"type": "object", "allOf": either}), [])
