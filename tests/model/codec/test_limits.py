"""Long texts are tokenized in pieces, with the same ids, and no further than the caller can use."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from tokenizers import Tokenizer

from openclaw.model.codec import (
    MAX_UNBROKEN_BYTES,
    TemplateError,
    TooManyTokens,
    UnbrokenText,
    template,
    vocabulary,
)
from tests.model.codec.models import codec, folder, load, user, write_model

PIECES = [
    "word",
    "don",
    "'t",
    "'",
    " ",
    "  ",
    "\n",
    "\r\n",
    "12",
    "3",
    ".",
    "_",
    "é",
    "e\u0301",
    "漢。",
    "हिन्दी",
    "🦀",
]


@pytest.mark.parametrize("family", ["granite", "smollm2"])
def test_a_text_cut_into_pieces_has_the_ids_of_the_whole(family, monkeypatch):
    whole = Tokenizer.from_file(str(folder(family) / "tokenizer.json"))
    monkeypatch.setattr(vocabulary, "_PIECE", 24)
    monkeypatch.setattr(vocabulary, "_CONTEXT", 32)

    @given(st.lists(st.sampled_from(PIECES), min_size=60, max_size=120).map("".join))
    def check(text):
        assert codec(family).encode_text(text) == whole.encode(text, add_special_tokens=False).ids

    check()


def test_tokenizing_ends_soon_after_the_most_that_is_of_use(monkeypatch):
    granite, lengths = codec("granite"), []
    tokenize = granite._vocabulary._tokenize
    monkeypatch.setattr(
        granite._vocabulary, "_tokenize", lambda text: lengths.append(len(text)) or tokenize(text)
    )
    with pytest.raises(TooManyTokens) as refusal:
        granite.encode_prompt([user("one two " * 500_000)], most=30_000)
    assert refusal.value.tokens == pytest.approx(1_000_000, rel=0.01)
    assert max(lengths) < 70_000 and sum(lengths) < 200_000


def test_a_text_that_cannot_be_cut_is_refused_before_it_is_tokenized():
    with pytest.raises(UnbrokenText):
        codec("granite").encode_prompt([user("漢" * (MAX_UNBROKEN_BYTES // 3 + 1))], most=10**7)


def test_a_template_that_takes_too_long_is_stopped(tmp_path, monkeypatch):
    every_pair = "{% for a in messages %}{% for b in messages %}{{ b.content }}{% endfor %}{% endfor %}"
    tokenizer = Tokenizer.from_file(str(folder("smollm2") / "tokenizer.json"))
    slow = load(write_model(tmp_path, tokenizer, every_pair, eos_token="<|im_end|>"))
    monkeypatch.setattr(template, "MAX_RENDER_S", 0.05)
    with pytest.raises(TemplateError, match=r"over 0\.05 s"):
        slow.encode_prompt([user("")] * 20_000)
    assert slow.decode(slow.encode_prompt([user("Hi")])) == "Hi"
