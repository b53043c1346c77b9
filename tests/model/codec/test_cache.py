from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given
from hypothesis import strategies as st
from tokenizers import Tokenizer

from openclaw.model.codec.vocabulary import SegmentCache
from tests.model.codec.models import WEATHER, assistant, call, codec, folder, result, system, user


def test_cached_ids_equal_a_fresh_encoding():
    granite = codec("granite")
    fresh = Tokenizer.from_file(str(folder("granite") / "tokenizer.json"))

    @given(st.lists(st.text("ab \né🦀", max_size=5), min_size=1, max_size=6))
    def check(texts):
        messages = []
        for text in texts:
            messages.append(user(text))
            ids = granite.encode_prompt(messages)
            assert ids == fresh.encode(granite.decode(ids)).ids == granite.encode_prompt(messages)
            assert f"user<|end_of_role|>{text}<|end_of_text|>" in granite.decode(ids)
            messages.append(assistant(text[::-1]))

    check()


@pytest.mark.parametrize("max_bytes", [4_000, 1 << 20], ids=["evicting", "roomy"])
@pytest.mark.parametrize("family", ["granite", "qwen3"])
def test_no_history_of_use_changes_the_ids(family, max_bytes, monkeypatch):
    """Conversations grow, branch and are edited, so that prompts share starts which end within a token."""
    used, vocabulary = codec(family), codec(family)._vocabulary
    kept, nothing = SegmentCache(max_bytes), SegmentCache(0)
    pieces = ["a", "b", " ", "\n", "é", "🦀", "\ud83d", "<think>", "<|im_end|>", "<|end_of_text|>"]
    texts = st.lists(st.sampled_from(pieces), max_size=4).map("".join)
    exchanges = st.one_of(
        st.tuples(st.builds(assistant, texts), st.builds(user, texts)),
        st.tuples(st.builds(assistant, texts, st.builds(call, city=texts)), st.builds(result, texts)),
    )

    @given(texts, st.lists(st.tuples(st.integers(0, 4), exchanges, st.booleans()), min_size=1, max_size=5))
    def check(opening, steps):
        messages = [system(opening), user(opening)]
        for depth, (reply, answer), with_tools in steps:
            messages = [*messages[: 2 + 2 * depth], reply, answer]
            tools = [WEATHER] * with_tools
            monkeypatch.setattr(vocabulary, "_cache", nothing)
            fresh = used.encode_prompt(messages, tools)
            monkeypatch.setattr(vocabulary, "_cache", kept)
            used.anticipate(reply)
            assert used.encode_prompt(messages, tools) == fresh == used.encode_prompt(messages, tools)

    check()
    assert kept.size > nothing.size == 0


@pytest.mark.parametrize("family", ["granite", "qwen3"])
def test_only_the_answer_to_an_anticipated_reply_is_tokenized(family, monkeypatch):
    used, tokenized = codec(family), []
    messages, reply = [system("Be brief."), user("Why?")], assistant("Because it rains.")
    used.encode_prompt(messages, [WEATHER])
    used.anticipate(reply)
    monkeypatch.setattr(SegmentCache, "put", lambda _, text, ids: tokenized.append(text) or ids)
    used.encode_prompt([*messages, reply, user("Since when?")], [WEATHER])
    assert [text.removeprefix("user\n") for text in tokenized] == ["Since when?"]


def test_a_caller_may_change_the_ids_that_it_got():
    first = codec("granite").encode_text("mine to keep")
    kept = first.copy()
    first.clear()
    assert codec("granite").encode_text("mine to keep") == kept


def test_threads_get_their_own_prompts():
    granite = codec("granite")
    texts = [f"number {index % 50}" for index in range(400)]
    with ThreadPoolExecutor(8) as pool:
        prompts = list(pool.map(lambda text: granite.encode_prompt([user(text)]), texts))
    assert prompts == [granite.encode_prompt([user(text)]) for text in texts]
    assert all(f">{text}<" in granite.decode(ids) for text, ids in zip(texts, prompts, strict=True))


def test_the_cache_is_bounded_and_keeps_what_is_in_use():
    cache = SegmentCache(max_bytes=10_000)
    cache.put("system prompt", [1, 2])
    for index in range(500):
        cache.put(f"turn {index}", [index])
        assert list(cache.get("system prompt")) == [1, 2]
        assert cache.size <= 10_000
    assert cache.get("turn 0") is None
    cache.put("x" * 9_000, [3])
    assert cache.get("x" * 9_000) is None
    assert list(cache.get("turn 499")) == [499]
