import asyncio

import pytest

from openclaw.config import Config
from openclaw.records import NextState, Verdict
from openclaw.scoring import label_questions
from openclaw.scoring.case import Case
from openclaw.scoring.health import caveat
from openclaw.scoring.label import LabelJudge

QUESTIONS = [value for value in vars(label_questions).values() if isinstance(value, label_questions.Question)]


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


@pytest.mark.parametrize("question", QUESTIONS, ids=ending)
def test_a_question_has_no_more_words_than_vllm_reports(question):
    words = " ".join(label.words for label in question.labels.values()).split()
    assert len(set(words)) == len(words) <= 20


def test_another_model_comes_with_a_warning():
    def on(model):
        return caveat(Config(model={"name": model}, judge={"kind": "label"}))

    assert not on("ibm-granite/granite-4.0-350m")
    assert "openclaw-rl judge" in on("Qwen/Qwen3-0.6B")
