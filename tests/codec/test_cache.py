from concurrent.futures import ThreadPoolExecutor

from hypothesis import given
from hypothesis import strategies as st
from tokenizers import Tokenizer

from openclaw.codec.cache import SegmentCache
from tests.codec.models import assistant, codec, folder, user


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
