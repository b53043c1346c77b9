"""Which silences count as a hang, at the real thresholds and on a clock that the test moves."""

from contextlib import ExitStack
from types import SimpleNamespace

import pytest

from openclaw.config import Config
from openclaw.engine.router import watchdog
from openclaw.engine.router.watchdog import Watchdog

EXTERNAL = {"engine": {"url": "http://127.0.0.1:1"}, "model": {"device": "cuda"}}
BUILTIN = {"engine": {"kind": "builtin"}, "model": {"device": "cpu"}}
ON_A_GPU = {"engine": {"kind": "vllm"}, "model": {"device": "cuda"}}


class Engine(Watchdog):
    def __init__(self, settings, clock, stack):
        super().__init__(Config.model_validate(settings))
        self._clock, self._stack = clock, stack

    def ask(self, prompt_tokens):
        return self._stack.enter_context(self.request(prompt_tokens))

    def stalled_after(self, seconds):
        self._clock.now += seconds
        return self.stalled


@pytest.fixture
def new_engine(monkeypatch):
    clock = SimpleNamespace(now=1000.0, monotonic=lambda: clock.now)
    monkeypatch.setattr(watchdog, "time", clock)
    with ExitStack() as stack:
        yield lambda settings=EXTERNAL: Engine(settings, clock, stack)


@pytest.mark.parametrize(
    ("settings", "prompt_tokens", "allowed_s"),
    [(EXTERNAL, 50, 45), (EXTERNAL, 5000, 500), (BUILTIN, 14_000, 102), (ON_A_GPU, 14_000, 70)],
)
def test_a_prompt_explains_as_much_silence_as_its_reading_may_take(
    new_engine, settings, prompt_tokens, allowed_s
):
    engine = new_engine(settings)
    got_token = engine.ask(prompt_tokens)
    assert not engine.stalled_after(allowed_s - 1)
    assert engine.stalled_after(2)
    got_token()
    assert not engine.stalled


def test_a_reply_that_has_begun_is_explained_by_no_prompt_of_its_own_and_by_no_probe(new_engine):
    engine = new_engine()
    engine.ask(100_000)()
    assert not engine.stalled_after(30)
    engine.probe_answered()
    engine.ask(100_000)
    assert engine.stalled_after(16)


def test_a_queue_is_no_hang_while_anything_gets_tokens(new_engine):
    engine = new_engine()
    first, _ = engine.ask(10), engine.ask(10)
    for sign_of_life in [first, engine.probe_answered] * 10:
        assert not engine.stalled_after(40)
        sign_of_life()


def test_anothers_long_prompt_explains_a_pause_in_a_reply(new_engine):
    engine = new_engine()
    engine.ask(10)()
    engine.ask(3000)
    assert not engine.stalled_after(299)


def test_clients_that_give_up_and_try_again_do_not_hide_a_hang(new_engine):
    engine = new_engine()
    for _ in range(3):
        with engine.request(50):
            engine.stalled_after(19)
    assert engine.stalled
    engine.probe_answered()
    assert not engine.stalled_after(3600)


def test_an_idle_or_sleeping_engine_owes_nothing(new_engine):
    engine = new_engine(BUILTIN)
    with engine.request(10) as got_token:
        got_token()
    assert not engine.stalled_after(3600)
    with engine.request(5000):
        engine.expect_no_probes()
        assert not engine.stalled_after(499)
    engine.expect_no_probes()
    assert not engine.stalled_after(3600)


@pytest.mark.parametrize(("took_s", "allowed_s"), [(2, 45), (100, 400), (900, 1000)])
def test_an_external_engine_is_held_to_the_speed_that_it_has_shown(new_engine, took_s, allowed_s):
    engine = new_engine()
    for seconds in (took_s, 0.1):  # the second from its cache, which says nothing of a new prompt
        with engine.request(10_000) as got_token:
            engine.stalled_after(seconds)
            got_token()
    engine.ask(10_000)
    assert not engine.stalled_after(allowed_s - 1)
    assert engine.stalled_after(2)
