import asyncio

import pytest

from openclaw.config import Config
from openclaw.records import NextState, Verdict
from openclaw.scoring.judges import label as label_judge
from openclaw.scoring.judges.base import Case
from openclaw.scoring.judges.factory import open_judge, untested_model_warning
from openclaw.scoring.judges.label import LabelJudge
from openclaw.store.locks import Address
from tests.support.engines import builtin_engine
from tests.support.models import GRANITE

QUESTIONS = [value for value in vars(label_judge).values() if isinstance(value, label_judge.Question)]


def ending(question):
    return question.opening.rpartition("}")[2]


class Leaning:
    """A model that, bias aside, prefers the words of one reward by `lead` nats."""

    def __init__(self, reward, lead=3.0):
        self.reward, self.lead = reward, lead
        self.asked = []

    async def word_logprobs(self, question, opening, words):
        self.asked.append(question + opening)
        labels = next(known.labels for known in QUESTIONS if opening.endswith(ending(known)))
        return [
            -9 - label.bias + self.lead * (reward == self.reward)
            for reward, label in labels.items()
            for _ in label.words.split()
        ]


def judge(reader, said, role="user", request="Why is the sky blue?"):
    return asyncio.run(LabelJudge(reader)(Case(request, "Scattering.", NextState(role, said))))


@pytest.mark.parametrize(
    ("role", "reward", "hints"),
    [("user", -1, ("Use {braces}.",)), ("user", 0, ()), ("user", 1, ()), ("tool", -1, ()), ("tool", 1, ())],
)
def test_the_model_decides_and_only_a_persons_complaint_is_a_hint(role, reward, hints):
    assert judge(Leaning(reward), " Use {braces}.\n", role) == Verdict(reward, (reward,), hints)


@pytest.mark.parametrize("role", ["user", "tool"])
def test_it_abstains_when_unsure_or_told_nothing(role):
    assert judge(Leaning(-1, lead=0.1), "Hm.", role) == Verdict(0, (0,))
    assert judge(Leaning(-1), " \n", role) == Verdict(0, (0,))


@pytest.mark.parametrize(
    ("role", "request_", "reward", "passes"),
    [("user", "Hi", 0, 2), ("tool", "Hi", 0, 2), ("user", "word word", 1, 2), ("user", "word " * 9999, 0, 3)],
    ids=["message", "tool", "praise like the request", "perhaps asked again"],
)
def test_a_verdict_costs_two_short_passes_or_three_if_it_may_be_asked_again(role, request_, reward, passes):
    reader = Leaning(reward)
    judge(reader, "word " * 9999, role, request_)
    assert len(reader.asked) == passes
    assert max(map(len, reader.asked)) < 1200


EGG = "How do I boil an egg?"
FOLLOW_UPS = [
    (EGG, EGG, False),
    (EGG, "How can I boil an egg?", False),
    ("怎么煮鸡蛋？", "怎么煮鸡蛋？", False),
    ("Please order more printer paper.", "Please order more printer paper.", False),
    ("No lists, please.", "No lists, please.", True),
    ("Too long.", "Too long.", True),
    (EGG, f"{EGG} No lists this time.", True),
    (EGG, "Without lists: how do I boil an egg?", True),
]


@pytest.mark.slow
def test_on_granite_a_repeat_is_a_hint_only_if_it_holds_an_instruction(store):
    async def verdicts():
        config = Config(judge={"kind": "label", "launch": True, "model": GRANITE})
        async with open_judge(config, store, hints=True) as judge:
            cases = [Case(request, "", NextState("user", said)) for request, said, _ in FOLLOW_UPS]
            return await asyncio.gather(*map(judge, cases))

    with builtin_engine(GRANITE) as url, store.processes.announce("judge-engine", Address(url)):
        repeats = asyncio.run(verdicts())
    assert repeats == [Verdict(-1, (-1,), (said,) * is_hint) for _, said, is_hint in FOLLOW_UPS]


class SeesRepeats:
    """A model that finds any two messages the same, and a complaint only where it reads "lists"."""

    async def word_logprobs(self, question, opening, words):
        complains = opening == label_judge.ASKED_AGAIN.opening or "lists" in question + opening
        return await Leaning(-1 if complains else 0).word_logprobs(question, opening, words)


@pytest.mark.parametrize(("request_", "said", "is_hint"), [*FOLLOW_UPS[:5], *FOLLOW_UPS[6:]])
def test_asking_again_is_a_complaint_but_no_instruction(request_, said, is_hint):
    assert judge(SeesRepeats(), said, request=request_) == Verdict(-1, (-1,), (said,) * is_hint)


@pytest.mark.parametrize("question", QUESTIONS, ids=ending)
def test_a_question_has_no_more_words_than_vllm_reports(question):
    words = " ".join(label.words for label in question.labels.values()).split()
    assert len(set(words)) == len(words) <= 20


def test_another_model_comes_with_a_warning():
    def on(model):
        return untested_model_warning(Config(model={"name": model}, judge={"kind": "label"}))

    assert not on("ibm-granite/granite-4.0-350m")
    assert "openclaw-rl judge" in on("Qwen/Qwen3-0.6B")
