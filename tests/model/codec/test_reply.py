import json
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from openclaw.model.codec.reply import Call, Reasoning, Text
from tests.model.codec.models import TOOL_FORMATS, WEATHER, assistant, call, codec, user

JSON, XML, LLAMA = "granite", "qwen3_coder", "llama3_1"
OSLO = {
    JSON: '<tool_call>\n{"name": "weather", "arguments": {"city": "Oslo"}}\n</tool_call>',
    XML: "<tool_call>\n<function=weather>\n<parameter=city>\nOslo\n</parameter>\n</function>\n</tool_call>",
    LLAMA: '{"name": "weather", "parameters": {"city": "Oslo"}}',
}
IN_OSLO = ("weather", {"city": "Oslo"})


def parse(family, text, tools=(WEATHER,), stop=(), prompt=()):
    """A finished parser that got `text` an id at a time."""
    parser = codec(family).reply_parser(prompt, tools, stop)
    for id_ in codec(family).encode_text(text):
        parser.feed([id_])
    parser.finish()
    return parser


def calls(parser):
    return [tuple(each["function"].values()) for each in parser.message.get("tool_calls", [])]


def tagged(body):
    return f"<tool_call>\n{body}\n</tool_call>"


def xml(body):
    return tagged(f"<function=weather>\n{body}\n</function>")


def test_text_streams_at_once_and_a_split_character_whole():
    granite = codec(JSON)
    parser = granite.reply_parser([], [WEATHER])
    assert parser.feed(granite.encode_text("Hello")) == [Text("Hello")]
    *start, last = granite.encode_text("🦀")
    assert start
    assert parser.feed(start) == []
    assert parser.feed([last]) == [Text("🦀")]


@given(st.lists(st.integers(0, 255) | st.integers(0, 100_255) | st.just(999_999), max_size=30))
def test_any_ids_give_the_tokenizers_own_text(ids):
    parser = codec(JSON).reply_parser([])
    deltas = [delta for id_ in ids for delta in parser.feed([id_])] + parser.finish()
    assert "".join(delta.text for delta in deltas) == codec(JSON).decode(ids) == parser.raw


def test_the_end_token_is_in_the_raw_reply_only():
    parser = codec(JSON).reply_parser([])
    parser.feed([*codec(JSON).encode_text("Hi"), *codec(JSON).stop_ids])
    parser.finish()
    assert (parser.message, parser.raw) == (assistant("Hi"), "Hi<|end_of_text|>")


@pytest.mark.parametrize(
    ("reply", "content", "reasoning"),
    [
        ("<think>\nOne.\n\nTwo.\n</think>\n\nYes.\n", "Yes.\n", "One.\n\nTwo."),
        ("\n<think>Hm</think> Yes", "Yes", "Hm"),
        ("<think>Hm</think>\n\n    indented", "    indented", "Hm"),
        ("<think>\n\n</think>\n\nYes", "Yes", None),
        ("<think>Cut short </thi", "", "Cut short </thi"),
        ("Write <think>this</think>.", "Write <think>this</think>.", None),
        (" <thi", " <thi", None),
        (" \n", " \n", None),
        (f"<think>{OSLO[JSON]}</think>No", "No", OSLO[JSON]),
    ],
)
def test_reasoning(reply, content, reasoning):
    parser = parse(JSON, reply)
    assert (parser.message["content"], parser.message.get("reasoning_content")) == (content, reasoning)
    assert not calls(parser)


def test_reasoning_that_the_template_opened():
    qwen = codec("qwen3_5_think")
    opened = qwen.encode_prompt([user("Hi")])
    for reply in ("Hm\n</think>\n\nYes", "<think>Hm</think>Yes"):
        assert parse("qwen3_5_think", reply, prompt=opened).message == assistant(
            "Yes", reasoning_content="Hm"
        )
    closed = qwen.encode_prompt([user("<think>")], template_args={"enable_thinking": False})
    assert parse("qwen3_5_think", "Yes", prompt=closed).message == assistant("Yes")


@pytest.mark.parametrize("family", TOOL_FORMATS)
def test_a_call_as_the_template_writes_it_is_read_back(family):
    arguments = {"city": 'Zü"rich\n 7', "days": 7, "other": {"a": [True, None]}}
    ids = codec(family).encode_prompt([user("Hi"), assistant("", call(**arguments))], [WEATHER])
    prompt = codec(family).encode_prompt([user("Hi")], [WEATHER])
    start = next((at for at, id_ in enumerate(prompt) if id_ != ids[at]), len(prompt))
    end = ids.index(codec(family).stop_ids[0], start)
    parser = codec(family).reply_parser(prompt, [WEATHER])
    deltas = parser.feed(ids[start : end + 1]) + parser.finish()
    assert [type(delta) for delta in deltas] == [Call]
    assert calls(parser) == [("weather", arguments)]


@pytest.mark.parametrize(("family", "between"), [(JSON, "\n"), (XML, ""), (LLAMA, "; "), (LLAMA, "\n")])
def test_parallel_calls_have_distinct_alphanumeric_ids(family, between):
    parser = parse(family, f"<think>Hm</think>\n\n{OSLO[family]}{between}{OSLO[family]}\n")
    ids = {each["id"] for each in parser.message["tool_calls"]}
    assert (calls(parser), parser.message["content"], parser.malformed_call) == ([IN_OSLO] * 2, "", False)
    assert len(ids) == 2
    assert all(id_.isalnum() for id_ in ids)


@pytest.mark.parametrize(
    ("family", "reply", "content"),
    [
        (JSON, f"Looking.\n\n{OSLO[JSON]}\n", "Looking."),
        (JSON, f"Before\n{OSLO[JSON]}after", "Before\nafter"),
        (XML, f"\n{OSLO[XML]}\nDone.", "Done."),
        (LLAMA, f"<|python_tag|>{OSLO[LLAMA]}", ""),
        (LLAMA, f"Looking. <|python_tag|> {OSLO[LLAMA]};", "Looking."),
        (LLAMA, f"{OSLO[LLAMA]}\nDone.", "Done."),
    ],
)
def test_text_around_a_call(family, reply, content):
    parser = parse(family, reply)
    assert (parser.message["content"], calls(parser), parser.malformed_call) == (content, [IN_OSLO], False)


@pytest.mark.parametrize("family", OSLO)
def test_calls_are_text_when_no_tool_was_offered(family):
    parser = parse(family, OSLO[family], tools=())
    assert (parser.message, parser.malformed_call) == (assistant(OSLO[family]), False)


@pytest.mark.parametrize(
    ("fields", "arguments"),
    [
        ({"arguments": '{"city": "Oslo"}'}, {"city": "Oslo"}),
        ({"parameters": {"city": "Oslo"}, "type": "function"}, {"city": "Oslo"}),
        ({"arguments": ""}, {}),
        ({}, {}),
    ],
)
def test_other_spellings_of_arguments(fields, arguments):
    assert calls(parse(JSON, tagged(json.dumps({"name": "weather", **fields})))) == [("weather", arguments)]


@given(st.lists(st.sampled_from(["</tool_call>", "<tool_call>", '"', "\\", "}", "\n", "a"])).map("".join))
def test_a_tag_inside_an_argument_does_not_end_the_call(city):
    body = json.dumps({"name": "weather", "arguments": {"city": city}})
    assert calls(parse(JSON, tagged(body))) == [("weather", {"city": city})]
    assert calls(parse(XML, xml(f"<parameter=city>\n{city}\n</parameter>"))) == [("weather", {"city": city})]


@pytest.mark.parametrize(
    ("schema", "written", "value"),
    [
        ({"type": "string"}, "007", "007"),
        ({"type": "string"}, "true", "true"),
        ({"type": "string"}, '"quoted"', '"quoted"'),
        ({"type": "string"}, "\n  a </parameter> b\n", "\n  a </parameter> b\n"),
        ({"type": "string"}, "", ""),
        ({"type": "integer"}, " 7 ", 7),
        ({"type": "number"}, "1.5", 1.5),
        ({"type": "boolean"}, "True", True),
        ({"type": "array"}, '[1, "a"]', [1, "a"]),
        ({"type": ["string", "null"]}, "null", None),
        ({"type": ["string", "null"]}, "7", "7"),
        ({"anyOf": [{"type": "string"}, {"type": "integer"}]}, "7", 7),
        ({"enum": ["1", "2"]}, "1", "1"),
        ({"$ref": "#/$defs/Code"}, "7", "7"),
        ({"$ref": "#/properties/x"}, "7", 7),
        (True, "NaN", "NaN"),
    ],
)
def test_xml_values_are_typed_by_the_schema(schema, written, value):
    parameters = {"properties": {"x": schema}, "$defs": {"Code": {"type": "string"}}}
    tool = {"type": "function", "function": {"name": "weather", "parameters": parameters}}
    [(_, arguments)] = calls(parse(XML, xml(f"<parameter=x>\n{written}\n</parameter>"), [tool]))
    assert json.dumps(arguments) == json.dumps({"x": value})


BAD_VALUES = ["NaN", "-Infinity", "1e999", "9" * 30, "9" * 5000, '"\\ud83d"', "[" * 40 + "]" * 40, "[" * 5000]


@pytest.mark.parametrize(
    ("family", "reply"),
    [
        *((JSON, tagged(f'{{"name": "weather", "arguments": {{"days": {bad}}}}}')) for bad in BAD_VALUES),
        *((LLAMA, f'{{"name": "weather", "parameters": {{"days": {bad}}}}}') for bad in BAD_VALUES),
        *((XML, xml(f"<parameter=days>\n{bad}\n</parameter>")) for bad in [*BAD_VALUES, "soon"]),
        *((family, OSLO[family][:-cut]) for family in OSLO for cut in (1, 12, 20)),
        (JSON, tagged("{'name': 'weather'}")),
        (JSON, tagged('{"name": "weather", "arguments": {"city": "Oslo}}') + " and so on "),
        (JSON, tagged('{"name": "weather", "city": "Oslo"}')),
        (JSON, tagged('{"name": "weather", "arguments": [1]}')),
        (JSON, tagged('{"name": 7, "arguments": {}}')),
        (JSON, tagged("[]")),
        (JSON, "Looking. \n<tool_call></tool_call>\n"),
        (JSON, OSLO[XML]),
        (XML, OSLO[JSON]),
        (XML, xml("<parameter=city>\nOslo")),
        (XML, xml("stray words")),
        (XML, xml("<parameter=days>1</parameter><parameter=days>2</parameter>")),
        (LLAMA, "<|python_tag|>print(1)"),
    ],
    ids=lambda value: value[:70],
)
def test_a_malformed_call_is_text_to_the_last_character(family, reply):
    parser = parse(family, reply)
    assert (parser.message, parser.malformed_call) == (assistant(reply), True)


@pytest.mark.parametrize("broken", [tagged("oops"), '<tool_call>{"name": "weather"}'])
def test_a_good_call_after_a_malformed_one_is_read(broken):
    parser = parse(JSON, f"{broken}\n{OSLO[JSON]}")
    assert (parser.message["content"], calls(parser), parser.malformed_call) == (broken, [IN_OSLO], True)


@pytest.mark.parametrize("reply", ['{"answer": 4}', '{"name": "Ada"}', ' {"name": "Ada", "age": 36}\n', "{"])
def test_llamas_answer_in_json_is_not_a_call(reply):
    parser = parse(LLAMA, reply)
    assert (parser.message, parser.malformed_call) == (assistant(reply), False)


@pytest.mark.parametrize(
    ("reply", "stop", "content", "stop_string"),
    [
        ("one two three", ["wo t"], "one t", "wo t"),
        ("one two three", ["three", "two"], "one ", "two"),
        ("aaab", ["aab"], "a", "aab"),
        ("one tw", ["two", ""], "one tw", None),
        ("a🦀b", ["🦀"], "a", "🦀"),
        ("a\n\nb", ["\n\n"], "a", "\n\n"),
    ],
)
def test_stop_strings(reply, stop, content, stop_string):
    parser = parse(JSON, reply, stop=stop)
    assert (parser.message["content"], parser.stop_string, parser.raw) == (content, stop_string, reply)


PIECES = [
    *OSLO.values(),
    *[
        "<think>",
        "</think>",
        "<tool_call>",
        "</tool_call>",
        "<|python_tag|>",
        "<parameter=a>",
        "</parameter>",
    ],
    *["<", "</", "<t", '"', "\\", "{", "}", ";", " ", "\n", "\n\n", "word", "🦀", "ST", "OP"],
]


def outcome(family, prompt, stop, groups):
    """All that a caller can see, with neighbouring deltas of one kind joined and the random ids left out."""
    parser = codec(family).reply_parser(prompt, [WEATHER], stop)
    seen = []
    for delta in [delta for ids in groups for delta in parser.feed(ids)] + parser.finish():
        if isinstance(delta, Call):
            seen.append([Call, tuple(delta.call["function"].values())])
        elif seen and seen[-1][0] is type(delta):
            seen[-1][1] += delta.text
        else:
            seen.append([type(delta), delta.text])
    for kind, field in ((Text, "content"), (Reasoning, "reasoning_content")):
        assert "".join(value for each, value in seen if each is kind) == parser.message.get(field, "")
    assert [value for kind, value in seen if kind is Call] == calls(parser)
    return seen, parser.raw, parser.malformed_call, parser.stop_string


@pytest.mark.parametrize("family", [JSON, XML, LLAMA, "qwen3_5_think"])
@settings(max_examples=200)
@given(st.lists(st.sampled_from(PIECES), max_size=10).map("".join), st.booleans(), st.data())
def test_any_split_of_the_stream_gives_the_same_result(family, reply, stops, data):
    prompt = codec(family).encode_prompt([user("Hi")])
    stop = ["STOP", "TO", "}\n\n"] if stops else []
    ids = codec(family).encode_text(reply)
    cuts = sorted(data.draw(st.lists(st.integers(0, len(ids)), max_size=8)))
    groups = [ids[start:end] for start, end in zip([0, *cuts], [*cuts, len(ids)], strict=True)]
    letters = [[id_] for char in reply for id_ in codec(family).encode_text(char)]
    whole = outcome(family, prompt, stop, [ids])
    assert outcome(family, prompt, stop, groups) == outcome(family, prompt, stop, letters) == whole
    if {kind for kind, _ in whole[0]} == {Text} and not stops and "think>" not in reply:
        assert whole[0] == [[Text, reply]]


@pytest.mark.parametrize(
    ("opening", "repeated"),
    [("", "word "), ("", "\n"), ("", "<"), ("<think>", "hm "), ('<tool_call>"', "</tool_call>")],
)
def test_a_token_late_in_a_long_reply_takes_no_more_steps(opening, repeated):
    granite = codec(JSON)
    parser = granite.reply_parser([], [WEATHER], ["STOP"])
    parser.feed(granite.encode_text(opening))
    ids = granite.encode_text(repeated)

    def steps_after(repeats):
        for _ in range(repeats):
            parser.feed(ids)
        events = []
        sys.setprofile(lambda *event: events.append(event[1]))
        parser.feed(ids)
        sys.setprofile(None)
        return len(events)

    assert steps_after(10) * 2 > steps_after(5000)
