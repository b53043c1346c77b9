"""Prompts are what Transformers would make, and shapes that a template refuses are repaired."""

import copy
import subprocess
import sys
from functools import cache

import pytest
from hypothesis import given
from hypothesis import strategies as st

from openclaw.model.codec import TemplateError
from tests.model.codec.models import (
    FAMILIES,
    TOOL_FORMATS,
    WEATHER,
    assistant,
    call,
    codec,
    folder,
    result,
    system,
    user,
)

PROSE = st.text("ab Z19.,'\"\\\n\té́日🦀{}%", max_size=30)


@cache
def reference(family):
    from transformers import AutoTokenizer, PreTrainedTokenizerFast

    # For SmolLM2, AutoTokenizer swaps the splitting rules in tokenizer.json for GPT-2's.
    loader = PreTrainedTokenizerFast if family == "smollm2" else AutoTokenizer
    return loader.from_pretrained(folder(family))


def expected(family, messages, tools=None, **arguments):
    return reference(family).apply_chat_template(
        messages, tools=tools, add_generation_prompt=True, return_dict=False, **arguments
    )


def prompt_text(family, *args, **options):
    return codec(family).decode(codec(family).encode_prompt(*args, **options))


@pytest.mark.parametrize("family", FAMILIES)
def test_chat_equals_transformers(family):
    reference(family)

    @given(PROSE, PROSE, PROSE, PROSE)
    def check(instructions, question, answer, follow_up):
        messages = [user(question), assistant(answer), user(follow_up)]
        if instructions and family != "gemma":
            messages.insert(0, system(instructions))
        assert codec(family).encode_prompt(messages) == expected(family, messages)

    check()


@pytest.mark.parametrize("family", TOOL_FORMATS)
def test_tool_use_equals_transformers(family):
    calls = [call("a", city="Zürich <b>", days=2, deep={"z": [1.5, None], "a": True}), call("b", city="Oslo")]
    calls = calls[:1] if "llama" in family else calls
    messages = [
        system("Be brief.  "),
        user("Weather on 20261225?"),
        assistant("Looking.", *calls, reasoning_content="I need the tool."),
        *(result('{"sky": "clear"}\n', each["id"]) for each in calls),
    ]
    for conversation in (messages, messages[1:], [*messages, assistant("Clear."), user("Thanks")]):
        ids = codec(family).encode_prompt(conversation, [WEATHER])
        assert ids == expected(family, conversation, [WEATHER])


@pytest.mark.parametrize("family", FAMILIES)
def test_the_tool_format_is_found_from_the_template(family):
    assert codec(family).tool_format == TOOL_FORMATS.get(family, "none")
    assert codec(family).supports_tools == (family in TOOL_FORMATS)


def test_tools_are_refused_where_the_template_would_drop_them():
    with pytest.raises(TemplateError, match="does not support tools"):
        codec("smollm2").encode_prompt([user("Hi")], [WEATHER])
    with pytest.raises(TemplateError, match="does not support tools"):
        codec("smollm2").encode_prompt([user("Hi"), assistant("", call(city="Oslo")), result("Rain")])


@pytest.mark.parametrize("family", ["qwen3", "qwen3_5_think"])
def test_template_arguments_reach_the_template(family):
    ids = codec(family).encode_prompt([user("Hi")], template_args={"enable_thinking": False})
    assert ids == expected(family, [user("Hi")], enable_thinking=False) != expected(family, [user("Hi")])


@pytest.mark.parametrize("name", ["messages", "tools", "add_generation_prompt", "bos_token"])
def test_template_arguments_cannot_replace_the_conversation(name):
    with pytest.raises(TemplateError, match=name):
        codec("llama3_1").encode_prompt([user("Hi")], template_args={name: "x"})


@pytest.mark.parametrize("family", ["qwen3", "qwen3_5_think"])
def test_inline_reasoning_is_treated_as_the_template_would(family):
    thought = "<think>\nIt may rain.\n</think>\n\n"
    earlier = [user("Hi"), assistant(thought + "Hello"), user("And?")]
    current = [user("Hi"), assistant(thought, call(city="Oslo")), result("Rain")]
    for messages in (earlier, current):
        assert codec(family).encode_prompt(messages, [WEATHER]) == expected(family, messages, [WEATHER])


@pytest.mark.parametrize("family", ["qwen3", "qwen3_5_think", "granite"])
def test_a_reply_that_mentions_the_closing_tag_keeps_its_first_half(family):
    reply = "Write </think> to end it."
    assert reply in prompt_text(family, [user("How?"), assistant(reply), user("Thanks")])


@pytest.mark.parametrize("family", FAMILIES)
def test_no_message_is_lost_wherever_it_stands(family):
    messages = [system("S1"), system("S2"), user("U1"), user("U2"), assistant("A1"), system("S3"), user("U3")]
    before = copy.deepcopy(messages)
    text = prompt_text(family, messages)
    places = [text.index(message["content"]) for message in messages]
    assert places == sorted(places)
    assert messages == before


def test_a_late_system_message_changes_role_only_where_it_must():
    messages = [user("Hi"), assistant("Hello"), system("Be brief."), user("And?")]
    assert "<|im_start|>system\nBe brief." in prompt_text("qwen3", messages)
    assert "<|im_start|>user\nBe brief." in prompt_text("qwen3_5_think", messages)


@pytest.mark.parametrize("family", TOOL_FORMATS)
def test_null_content_and_an_empty_list_of_calls(family):
    loose = [user("Hi"), assistant("Yes", tool_calls=[]), user("Go"), assistant(None, call()), result(None)]
    tidy = [user("Hi"), assistant("Yes"), user("Go"), assistant("", call()), result("")]
    assert codec(family).encode_prompt(loose, [WEATHER]) == expected(family, tidy, [WEATHER])


def test_llama_gets_parallel_calls_one_after_another():
    oslo, rome = call("a", city="Oslo"), call("b", city="Rome")
    parallel = [user("Both?"), assistant("", oslo, rome), result("Sun", "b"), result("Rain", "a")]
    serial = [user("Both?"), assistant("", oslo), result("Rain"), assistant("", rome), result("Sun")]
    assert codec("llama3_1").encode_prompt(parallel, [WEATHER]) == expected("llama3_1", serial, [WEATHER])


def test_a_refusal_carries_the_templates_reason():
    with pytest.raises(TemplateError, match="No user query"):
        codec("qwen3_5_think").encode_prompt([system("Alone")])
    with pytest.raises(TemplateError, match="at least one message"):
        codec("granite").encode_prompt([])


def test_endless_nesting_is_a_refusal():
    nested = {}
    for _ in range(5000):
        nested = {"a": nested}
    with pytest.raises(TemplateError, match="nested"):
        codec("granite").encode_prompt([user("Hi")], [nested])


def test_a_prefill_starts_the_answer():
    granite = codec("granite")
    ids = granite.encode_prompt([user("Hi")], prefill="Verdict:")
    assert ids == granite.encode_prompt([user("Hi")]) + granite.encode_text("Verdict:")
    qwen = codec("qwen3_5_think")
    unthinking = qwen.encode_prompt([user("Hi")], template_args={"enable_thinking": False}, prefill="Well")
    assert qwen.encode_prompt([user("Hi")], prefill="Well") == unthinking


def test_half_a_surrogate_pair_and_nul_are_encoded():
    assert "a\ufffd\x00b" in prompt_text("granite", [user("a\ud83d\x00b")])


def test_the_codec_imports_neither_torch_nor_transformers():
    program = "import sys, openclaw.model.codec; sys.exit(bool({'torch', 'transformers'} & set(sys.modules)))"
    subprocess.run([sys.executable, "-c", program], check=True)
