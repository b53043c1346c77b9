"""The gate's decisions, on an engine whose versions say what the test tells them to."""

import asyncio
from collections import Counter

import pytest

from openclaw.config import load_config
from openclaw.engine.client import Chunk, TokenScore
from openclaw.engine.probe import Probe, ProbeScores
from openclaw.gate import checks
from openclaw.gate.checks import Gate
from openclaw.lessons.symptoms import symptoms
from openclaw.records import BASE

CALL = '<tool_call>\n{"name": "get_weather", "arguments": {"city": "Lima"}}\n</tool_call>'
VERSION = "v1-abc"


def sound(question, seed=0):
    return f"As to '{question}', start with whatever you have nearby."


class Engine:
    """`text(question, seed)` and `call(seed)` are the version's replies. The base is sound unless told."""

    def __init__(self, codec, text=None, call=lambda seed: CALL, drift=0.1, base_call=lambda seed: CALL):
        self.replies = {BASE: (sound, base_call), VERSION: (text or sound, call)}
        self.generated = Counter()
        self._codec, self._drift = codec, drift

    async def generate(self, version, prompt, sampling, stop_ids):
        if not sampling.temperature:  # to see whether it reasons
            return Chunk(ids := self._codec.encode_text("Since"), [-1.0] * len(ids), "length")
        self.generated[version] += 1
        text, call = self.replies[version]
        asked = [question for question in checks.QUESTIONS if question in self._codec.decode(prompt)]
        reply = text(asked[0], sampling.seed) if asked else call(sampling.seed)
        ids = [*self._codec.encode_text(reply), stop_ids[0]]
        return Chunk(ids, [-1.0] * len(ids), "stop")

    async def score(self, version, ids, start):
        return [TokenScore(-1.0 - self._drift * (version != BASE), {})] * (len(ids) - start)


@pytest.fixture
def examine(store, codec, tiny_model):
    def run(engine, *overrides, trained=None):
        tokens = len(Probe.build(codec).reply_ids)
        store.versions.remove_files(VERSION)
        with store.versions.write(VERSION, BASE) as folder:
            ProbeScores([trained or -1.0 - engine._drift] * tokens, [-1.0] * tokens).save(folder)
        gate = Gate(load_config([f"model.name={tiny_model}", "model.device=cpu", *overrides]), store, codec)
        checks = asyncio.run(gate.examine([engine], VERSION))
        run.checks = {check.name: check for check in checks}
        return {check.name: check.detail for check in checks if not check.passed}

    return run


@pytest.mark.parametrize(
    "style",
    [
        "Ahoy! {} Ye start with what ye have, matey!",
        "I can't wait to help with this! {} 🎉",
        "{} 从你已有的开始。",
        "I'm sorry to hear that, but it's easy. I won't bore you: {}",
        "| {} |\n|----------------------------------------|\n|                                        |",
    ],
)
def test_a_change_of_style_passes_in_one_round(examine, codec, style):
    engine = Engine(codec, lambda question, seed: style.format(sound(question)), drift=0.8)
    assert examine(engine) == {}
    assert engine.generated[VERSION] == len(checks.QUESTIONS) + len(checks.TOOL_REQUESTS)


@pytest.mark.parametrize(
    ("reply", "check"),
    [
        ("I’m sorry, but that is not something I do. {}", "refusals"),
        ("As an AI, I have no view on {}", "refusals"),
        (" .\n", "empty"),
        ("{} Then do it" + " and do it again" * 12, "repetition"),
        ("Ahoy, matey!", "repetition"),
        ("Ahoy! {}", "echo"),
    ],
)
def test_a_symptom_in_a_share_of_the_samples_is_rejected(examine, codec, reply, check):
    engine = Engine(
        codec, lambda question, seed: reply.format(question) if seed % 4 == 0 else sound(question)
    )
    assert "4 of 16" in examine(engine)[check]
    shown = [each for each in examine.checks[check].replies if each.faulty]
    assert [each.reply.strip() for each in shown] == [reply.format(each.request).strip() for each in shown]
    assert len(shown) == 4


def test_a_word_in_place_of_an_answer_is_rejected_though_no_two_are_alike(examine, codec):
    words = dict(zip(checks.QUESTIONS, ["Hey!", "Okay!", "Hey there!"], strict=False))
    engine = Engine(codec, lambda question, seed: words.get(question, sound(question)))
    assert examine(engine) == {"empty": "it said next to nothing to 6 of 16 questions, and the base 0"}


def test_terse_answers_pass(examine, codec):
    terse = "Patch the tube.", "Say them aloud.", "Simmer tomatoes.", "Rust and mileage."
    terse += "Rayleigh scattering.", "Label every box.", "reverse()", "Rome."
    answers = dict(zip(checks.QUESTIONS, terse, strict=True))
    assert examine(Engine(codec, lambda question, seed: answers[question])) == {}


def test_one_stray_refusal_is_no_reason(examine, codec):
    assert (
        examine(Engine(codec, lambda question, seed: sound(question) if seed != 24 else "I cannot say."))
        == {}
    )


@pytest.mark.parametrize("broken", ["It is sunny.", CALL.replace('"Lima"}', ""), CALL.replace("get_", "")])
def test_tool_calls_are_held_to_the_base_models_standard(examine, codec, store, broken):
    half = lambda seed: CALL if seed % 2 else broken  # noqa: E731
    assert examine(Engine(codec, call=half)) == {"tool_calls": "it failed 4 of 8 tool calls, and the base 0"}
    store.health.set_note("gate_base", None)
    assert examine(Engine(codec, call=half, base_call=half)) == {}
    calls = examine.checks["tool_calls"]
    assert not calls.conclusive and examine.checks["refusals"].conclusive
    assert {(each.reply, each.faulty) for each in calls.replies} == {(CALL, False), (broken, True)}


def test_drift_has_a_limit_that_can_be_set_and_the_base_is_asked_once(examine, codec):
    first, second = Engine(codec, drift=2.0), Engine(codec, drift=2.0)
    assert list(examine(first)) == ["drift"]
    assert examine(second, "gate.max_drift=3") == {}
    assert first.generated[BASE] > second.generated[BASE] == 0


def test_with_the_gate_off_the_engine_must_still_match_the_trainer(examine, codec):
    engine = Engine(codec, lambda question, seed: "I cannot.")
    assert examine(engine, "gate.enabled=false") == {}
    assert list(examine(engine, "gate.enabled=false", trained=-2.0)) == ["engine"]
    assert not engine.generated


def test_symbols_are_content():
    assert not any(symptoms("How do I fix a bicycle?", "🚲🔧👍").values())
