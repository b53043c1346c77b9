"""A text in blocks has the ids of the whole, and after an edit little of it is tokenized again."""

import random
from itertools import chain
from pydoc_data.topics import topics

import pytest
from tokenizers import Regex, Tokenizer, normalizers, pre_tokenizers

from openclaw.model.codec import blocks as blocks_module
from openclaw.model.codec.blocks import WORD_PATTERNS, blocks, encodes_words_apart
from openclaw.model.codec.vocabulary import Vocabulary
from tests.model.codec.models import folder

PARTS = [
    *["word", "Word", "don", "'t", "'", "'L", "l", "1", "234", "²", ".", "?!", "/", "_", "\0", "\x1c"],
    *[" ", " ", " ", "  ", "\t", "\n", "\n", "\n", "\r\n", "\x85", "\xa0", "\u180e", "\u2000", "\u3000"],
    *["é", "e", "\u0301", "\u0323", "¨", "\u1100", "\u1161", "हिन्दी", "🦀", "\u200d", "\U000e0fff"],
    *["漢", "字", "か", "\u3099", "，", "。", "、"],
]
MANUAL = topics["specialnames"][:30_000]


def real(family="granite"):
    return Tokenizer.from_file(str(folder(family) / "tokenizer.json"))


def splitting(pattern, behavior="isolated"):
    spell_bytes = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    return pre_tokenizers.Sequence([pre_tokenizers.Split(Regex(pattern), behavior), spell_bytes])


@pytest.mark.parametrize(
    ("family", "pattern"), [("granite", None), ("smollm2", None), *(("granite", p) for p in WORD_PATTERNS)]
)
def test_no_cut_changes_a_word_or_an_id(family, pattern, monkeypatch):
    """Words are compared too, since a wrong cut shows in the ids only where the vocabulary has a merge."""
    tokenizer, rng, cuts = real(family), random.Random(0), 0
    if pattern:
        tokenizer.normalizer, tokenizer.pre_tokenizer = normalizers.NFC(), splitting(pattern)
    assert encodes_words_apart(tokenizer)
    monkeypatch.setattr(blocks_module, "BLOCK", 1)

    def words(text):
        normal = tokenizer.normalizer.normalize_str(text) if pattern else text
        return [word for word, _ in tokenizer.pre_tokenizer.pre_tokenize_str(normal)]

    def ids(text):
        return tokenizer.encode(text, add_special_tokens=False).ids

    for _ in range(300):
        text = "".join(rng.choices(PARTS, k=200))
        parts = list(blocks(text))
        cuts += len(parts) - 1
        assert "".join(parts) == text
        for split in (words, ids):
            assert list(chain(*map(split, parts))) == split(text)
    assert cuts > 1000


@pytest.mark.parametrize(
    ("normalizer", "splitter"),
    [
        (None, None),
        (None, pre_tokenizers.Metaspace(split=False)),
        (None, pre_tokenizers.ByteLevel(add_prefix_space=True)),
        (None, pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)),
        (None, splitting(r"[^\n]+")),
        (None, splitting(WORD_PATTERNS[0], "contiguous")),
        (normalizers.Prepend("▁"), splitting(WORD_PATTERNS[0])),
        (normalizers.Strip(), splitting(WORD_PATTERNS[0])),
    ],
)
def test_any_other_tokenizer_gets_its_text_whole(normalizer, splitter):
    tokenizer = real("smollm2")
    tokenizer.normalizer, tokenizer.pre_tokenizer = normalizer, splitter
    assert not encodes_words_apart(tokenizer)
    assert Vocabulary(tokenizer).encode_marked(MANUAL[:5000]) == tokenizer.encode(MANUAL[:5000]).ids


@pytest.mark.parametrize("family", ["granite", "smollm2"])
def test_an_edit_costs_its_own_blocks_and_another_person_pays_for_all(family, monkeypatch):
    tokenizer, rng, lines = real(family), random.Random(0), MANUAL.split("\n")
    vocabulary, tokenize, lengths = Vocabulary(tokenizer), Vocabulary._tokenize, []
    monkeypatch.setattr(
        Vocabulary, "_tokenize", lambda self, texts: lengths.extend(map(len, texts)) or tokenize(self, texts)
    )

    def share_tokenized(used):
        lengths.clear()
        text = "\n".join(lines)
        assert used.encode_marked(text) == tokenizer.encode(text, add_special_tokens=False).ids
        return sum(lengths) / len(text)

    assert share_tokenized(vocabulary) > 0.9
    for number in range(8):
        at = rng.randrange(len(lines))
        lines[at : at + number % 2] = [f"The time is {number}."]
        assert 0 < share_tokenized(vocabulary) < 0.15
    assert share_tokenized(vocabulary) == 0
    assert share_tokenized(vocabulary.private()) > 0.9
