"""Model folders as they come, on a SentencePiece-style tokenizer small enough to build in each test."""

import json
from datetime import datetime

import pytest
from tokenizers import AddedToken, Tokenizer, decoders, models, pre_tokenizers

from openclaw.errors import UserError
from openclaw.model.codec import TemplateError
from tests.model.codec.models import WEATHER, codec, load, user, write_model

ECHO = "{% for m in messages %}{{ m.content }}{% endfor %}"


@pytest.fixture
def tokenizer():
    pieces = ["<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256)), *"▁ab<>x", "▁a", "<x", "<x>"]
    merges = [("▁", "a"), ("<", "x"), ("<x", ">")]
    vocabulary = {piece: id_ for id_, piece in enumerate(pieces)}
    tokenizer = Tokenizer(models.BPE(vocabulary, merges, byte_fallback=True))
    tokenizer.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme="first", split=False)
    steps = [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse(), decoders.Strip(" ", 1, 0)]
    tokenizer.decoder = decoders.Sequence(steps)
    tokenizer.add_special_tokens(["<s>", "</s>", "<x>", "<s>b", AddedToken("<t>", lstrip=True, rstrip=True)])
    tokenizer.add_tokens(["\n\n"])
    return tokenizer


@pytest.fixture
def model(tmp_path, tokenizer):
    def write(template=ECHO, **settings):
        return write_model(tmp_path, tokenizer, template, **{"eos_token": "</s>", **settings})

    return write


def rendered(codec, text="a", tools=()):
    return codec.decode(codec.encode_prompt([user(text)], tools))


def test_sentencepiece_spacing_stripping_and_blank_tokens(model, tokenizer):
    codec = load(model(f"a{{{{ bos_token }}}}{ECHO} <t> a</s>", bos_token={"content": "<s>"}))
    assert codec.encode_prompt([user("a é\n\na")]) == tokenizer.encode("a<s>a é\n\na <t> a</s>").ids


def test_sentencepiece_replies_stream_whole_characters(model):
    codec = load(model())
    parser = codec.reply_parser([])
    assert [delta.text for id_ in codec.encode_text("a é") for delta in parser.feed([id_])] == [" a", " é"]


def test_a_token_that_merges_can_reach_is_spelled_out(model, tokenizer):
    codec = load(model())
    assert tokenizer.token_to_id("<x>") not in codec.encode_text("a<x>b")
    assert codec.decode(codec.encode_text("a<x>b")) == "a<x>b"


def test_text_cannot_lengthen_the_templates_token(model, tokenizer):
    ids = load(model(f"<s>{ECHO}")).encode_prompt([user("b")])
    assert ids == [tokenizer.token_to_id("<s>"), tokenizer.token_to_id("b")]


def test_a_token_that_forms_between_two_messages_stays_text(model, tokenizer):
    codec = load(model("{% for m in messages %}{{ m.content | trim }}{% endfor %}"))
    ids = codec.encode_prompt([user("</ "), user(" s"), user(">")])
    assert codec.decode(ids) == "</s>"
    assert tokenizer.token_to_id("</s>") not in ids


def test_the_helpers_that_transformers_gives_a_template(model):
    template = (
        "{% for m in messages %}{% generation %}{{ {'z': m.content, 'a': 1} | tojson }}{% endgeneration %}"
        "{% break %}{% endfor %}{{ strftime_now('%Y') }}"
    )
    assert rendered(load(model(template)), "<é'>") == f"""{{"z": "<é'>", "a": 1}}{datetime.now().year}"""


@pytest.mark.parametrize(
    "expression",
    ["messages.append(1)", "messages[0].clear()", "{'clear': 1}.clear()", "namespace().__class__.mro()"],
)
def test_a_template_is_sandboxed(model, expression):
    with pytest.raises(UserError, match="unsafe"):
        load(model("{{ " + expression + " }}"))


def test_a_loop_shows_a_template_nothing_private(model):
    with pytest.raises(UserError, match="unsafe"):
        load(model("{% for message in messages %}{{ loop._undefined() }}{% endfor %}"))


def test_a_template_that_fails_on_a_request_refuses_it(model):
    codec = load(model("{{ (count or 0) + 1 }}" + ECHO))
    with pytest.raises(TemplateError, match="refused"):
        codec.encode_prompt([user("a")], template_args={"count": "many"})


def test_named_templates(model):
    named = [
        {"name": "default", "template": ECHO},
        {"name": "tool_use", "template": "{{ tools | tojson }}" + ECHO},
    ]
    codec = load(model(None, chat_template=named), tool_format="json")
    assert rendered(codec) == "a"
    assert rendered(codec, tools=[WEATHER]) == json.dumps([WEATHER], ensure_ascii=False) + "a"


def test_the_setting_wins_over_the_file_and_the_file_over_the_tokenizers_settings(model, tmp_path):
    path = model("file " + ECHO, chat_template="inline " + ECHO)
    (tmp_path / "mine.jinja").write_text("mine " + ECHO)
    assert rendered(load(path)) == "file a"
    assert rendered(load(path, chat_template=tmp_path / "mine.jinja")) == "mine a"


def test_tool_format_can_be_set(model):
    path = model("{{ tools | tojson }}" + ECHO)
    assert not load(path).supports_tools
    assert not load(path, tool_format="none").supports_tools
    assert load(path, tool_format="xml").supports_tools


def test_stop_ids_come_from_the_tokenizer_and_the_generation_settings(model):
    path = model()
    assert load(path).stop_ids == (1,)
    (path / "generation_config.json").write_text('{"eos_token_id": [0, 1]}')
    assert load(path).stop_ids == (1, 0)
    assert codec("granite").stop_ids == (100257,)


def test_the_fingerprint_follows_the_vocabulary_alone():
    assert codec("qwen3").fingerprint == codec("qwen3_coder").fingerprint != codec("llama3_1").fingerprint


@pytest.mark.parametrize(
    ("template", "settings", "advice"),
    [
        (None, {}, "no default chat template.*model.chat_template"),
        ("\n{% if %}", {}, "error in line 2"),
        ("{{ '<' ~ 's' ~ '>' }}", {}, "builds <s>"),
        (ECHO, {"chat_template": "absent.jinja"}, "Cannot read absent.jinja"),
        (ECHO, {"tool_format": "json"}, "never shows the tools"),
    ],
)
def test_an_unusable_template_says_what_to_fix(model, template, settings, advice):
    with pytest.raises(UserError, match=advice):
        load(model(template), **settings)


@pytest.mark.parametrize(
    ("name", "content", "advice"),
    [
        ("tokenizer.json", None, "Cannot read .*tokenizer.json"),
        ("tokenizer.json", "{}", "not a tokenizer"),
        ("tokenizer_config.json", "{", "not valid JSON"),
        ("tokenizer_config.json", "{}", "no token that ends a reply"),
    ],
)
def test_a_broken_folder_says_what_to_fix(model, name, content, advice):
    path = model()
    (path / name).unlink()
    if content:
        (path / name).write_text(content)
    with pytest.raises(UserError, match=advice):
        load(path)
