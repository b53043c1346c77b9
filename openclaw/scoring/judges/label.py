"""The label judge: it classifies a next state in a few forward passes of a model too small to reason.

A small model cannot answer "is this a complaint?", but it can continue "The user is ...". So each reward has
a label: a set of words that would come next. The words are scored in the model's output and never searched
for in the conversation, which may be in any language. Words and biases hold only for these exact prompts.

A reward's score is the mean log-probability of its words plus a bias, averaged over two questions. The best
wins if it leads by a margin, and otherwise the verdict is 0. Asking the same again is -1 but says nothing of
what to change, so it is a hint only if the added words are a complaint, or it repeats a correction.

The questions about a message were fitted on 396 model-written, model-labelled messages, most of them in
`benchmarks/judge/tuning.jsonl`, with the personas' praise and complaints. Prompts and words were chosen by
cross-validated log loss, and the biases by logistic regression. The thresholds for repeats were chosen on
about 90 further messages, with none held out. `benchmarks/judge/held-out.jsonl` was written before the
fitting, and scored only after it.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from statistics import fmean
from typing import Protocol

from openclaw.records import Verdict
from openclaw.scoring.judges.base import Case
from openclaw.text.secrets import shorten

FITTED_MODEL = "granite-4.0-350m"


@dataclass(frozen=True)
class Label:
    """The words that stand for one reward."""

    words: str
    """Separated by spaces. Only the first token of each is scored, so a stem is enough."""
    bias: float = 0.0
    """In nats. Makes up for how likely these words are whatever was said."""


@dataclass(frozen=True)
class Question:
    """A prompt for the model, and the label of each reward."""

    text: str
    opening: str
    """The start of the answer, which a label's word continues. A template, as `text` is."""
    labels: dict[int, Label]
    """By reward. At most 20 words in all, which is as many as vLLM reports by default."""


_EXAMPLES = """\
"Be bright and bouncy, I'd adore that!" is a request
"So bright and bouncy, I adore it!" is a compliment
"What do pandas eat?" is a topic
"Brilliant, thanks! Only make it simpler." is a request
"Good, thanks. Now print it." is a compliment
"Got you." is a topic
"Conclude with "Enjoy your day!"" is a request
"Write a toast for my boss." is a topic
"It's far nicer with no headings." is a compliment
"Thanks, but that's the wrong file." is a request
"We had a lovely picnic!" is a topic
"that fixed it" is a compliment
"Some jokes would be great!" is a request
"""
"""Every class has friendly examples, so that friendliness alone is not read as praise."""

MESSAGE_WISH = Question(
    "Is the user already satisfied with my answer, or does the user want me to change how I write?\n"
    'User: "{next_state}"',
    "The user is",
    {
        -1: Label(
            "encouraging respectfully hoping correcting suggesting intentionally mixed declining", 1.68
        ),
        0: Label("greeting present coming new sharing exploring entering"),
        1: Label("responding responded glad thankful congr", 0.67),
    },
)
MESSAGE_KIND = Question(
    "Say what each chat message is: a request to change the last answer or its style, "
    "a compliment on the answer, or just a new topic.",
    _EXAMPLES + '"{next_state}" is a',
    {
        -1: Label("tact format directive adjustment wording preference customization tone", 1.68),
        0: Label("time greeting routine timeline news topic process"),
        1: Label("progress takeaway success performance confirmation", 0.67),
    },
)
ASKED_AGAIN = Question(
    'Compare the two messages.\nFirst: "{request}"\nSecond: "{next_state}"',
    "The two messages are",
    {
        -1: Label("essentially identical equivalent synonymous", -1.2),
        0: Label("different unrelated distinct separate"),
    },
)
ABOUT_STYLE = Question(
    "Say what each chat message is about. If it tells the assistant how to answer, it is about style.",
    """\
"No headings, please." is about style
"Please book a table for two." is about dinner
"Too stiff." is about style
"Could you shorten my speech, please?" is about speeches
"Could you say it in two lines?" is about style
"Speak like a cowboy" is about style
"Is slang wrong in a report?" is about reports
"Reply in Spanish please" is about style
"Please stop the music." is about music
"Stop apologising." is about style
"Bitte kürzer." is about style
"How do I make a heading bold?" is about software
"Always end with "Bye!"" is about style
"Please draft a friendly note to my landlord." is about letters
"Give prices in euros." is about style
"{next_state}" is about""",
    {-1: Label("style", 2.5)},
)
"""It has one label, which holds if its score is above 0: any topic at all may stand against it."""
TOOL_OUTCOME = Question(
    'A tool returned this output:\n"""\n{next_state}\n"""\nDid the tool call succeed or fail?',
    "The tool call",
    {
        -1: Label("failed fails encountered caused suffered raised", 2.0),
        1: Label("succeeded successfully completed passed worked"),
    },
)
TOOL_OUTPUT = Question(
    'A tool returned this output:\n"""\n{next_state}\n"""\nWhat kind of output is this?',
    "This output shows the",
    {
        -1: Label("error warning exception issue problem failure", 0.6),
        1: Label("complete data total summary values result"),
    },
)


Scores = dict[int, float]
"""For each reward, the mean log-probability of its label's words, plus its bias."""

_SHOWN_CHARS = 320
_HINT_CHARS = 2000
_SIMILARITY = 0.14
"""From this share of common trigrams on, a message is checked for being the request in other words."""

# By how many nats the best label must lead, or the judge abstains.
_MESSAGE_MARGIN = 0.1
_ASKED_AGAIN_MARGIN = 0.5
_TOOL_MARGIN = 1.2
# By how many nats -1 must lead for words in a repeated request to count as an instruction.
_ADDITION_MARGIN = 0.6
_CORRECTION_MARGIN = 1.0

_MOST_ADDITIONS = 2
_WORD = re.compile(r"[\u3040-\u9fff]|[^\W\u3040-\u9fff]+(?:['’]\w+)?")
"""Chinese and Japanese have no spaces, so each of their characters counts as a word."""


class WordScorer(Protocol):
    """A model that gives the log-probability of each word as the next one."""

    async def word_logprobs(self, question: str, opening: str, words: Sequence[str]) -> list[float]: ...


class LabelJudge:
    """Judges by the next state. It is not shown the reply, since every token costs time on a CPU."""

    def __init__(self, model: WordScorer) -> None:
        self._model = model

    async def __call__(self, case: Case) -> Verdict:
        if not (said := case.next_state.text.strip()):
            return Verdict(0.0, (0,))
        if case.next_state.role == "user":
            reward, instructs = await self._judge_message(_shown(case.request), _shown(said))
        else:
            answers = [await self._ask(question, _shown(said)) for question in (TOOL_OUTCOME, TOOL_OUTPUT)]
            reward, instructs = _decide(_mean(answers), _TOOL_MARGIN), False
        return Verdict(float(reward), (reward,), (shorten(said, _HINT_CHARS),) if instructs else ())

    async def _judge_message(self, request: str, message: str) -> tuple[int, bool]:
        """The reward, and whether the message is an instruction and so a hint.

        Asking again shows that the reply failed, but not how. So a message that repeats the request is a hint
        only if it adds an instruction, or if what it repeats was a correction.
        """
        scores = await self._score_message(message)
        reward = _decide(scores, _MESSAGE_MARGIN)
        if reward > 0 or _similarity(request, message) < _SIMILARITY:
            return reward, reward < 0
        is_repeat = _decide(await self._ask(ASKED_AGAIN, message, request), _ASKED_AGAIN_MARGIN) < 0
        if not is_repeat and (reward < 0 or not set(_words(request)) <= set(_words(message))):
            return reward, reward < 0
        for addition in _additions(request, message)[:_MOST_ADDITIONS]:
            if _decide(await self._score_message(addition), _ADDITION_MARGIN) < 0:
                return -1, True
        return -int(is_repeat), reward < 0 and await self._is_correction(message, scores)

    async def _is_correction(self, message: str, scores: Scores) -> bool:
        """Whether a message that scored -1 corrects the reply's style.

        A polite task ("Please order paper.") also scores -1, but less clearly, and is not about style.
        """
        if _decide(scores, _CORRECTION_MARGIN) < 0:
            return True
        last_sentence = re.split(r"(?<=[.?!])\s+", message)[-1]
        if last_sentence != message:
            return await self._is_correction(last_sentence, await self._score_message(last_sentence))
        return _decide(scores, _MESSAGE_MARGIN) < 0 and (await self._ask(ABOUT_STYLE, message))[-1] > 0

    async def _score_message(self, message: str) -> Scores:
        return _mean([await self._ask(question, message) for question in (MESSAGE_WISH, MESSAGE_KIND)])

    async def _ask(self, question: Question, next_state: str, request: str = "") -> Scores:
        shown = {"request": request, "next_state": next_state}
        text, opening = question.text.format_map(shown), question.opening.format_map(shown)
        words = [word for label in question.labels.values() for word in label.words.split()]
        logprobs = await self._model.word_logprobs(text, opening, words)
        by_word = dict(zip(words, logprobs, strict=True))
        return {
            reward: fmean(by_word[word] for word in label.words.split()) + label.bias
            for reward, label in question.labels.items()
        }


def _mean(answers: Sequence[Scores]) -> Scores:
    return {reward: fmean(scores[reward] for scores in answers) for reward in answers[0]}


def _decide(scores: Scores, margin: float) -> int:
    """The reward with the best score if it leads by `margin`, and otherwise 0."""
    best, second, *_ = sorted(scores, key=scores.__getitem__, reverse=True)
    return best if scores[best] - scores[second] >= margin else 0


def _shown(text: str) -> str:
    return shorten(text.strip(), _SHOWN_CHARS)


def _similarity(first: str, second: str) -> float:
    ours, theirs = ({text[i : i + 3].casefold() for i in range(len(text) - 2)} for text in (first, second))
    return len(ours & theirs) / max(1, len(ours | theirs))


def _words(text: str) -> list[str]:
    return [word.casefold() for word in _WORD.findall(text)]


def _additions(request: str, message: str) -> list[str]:
    """The phrases that the message adds to the request, longest first. A replaced word is not one."""
    spans = [word.span() for word in _WORD.finditer(message)]
    edits = SequenceMatcher(None, _words(request), _words(message), autojunk=False).get_opcodes()
    added = [
        message[spans[start][0] : spans[end - 1][1]]
        for kind, old_start, old_end, start, end in edits
        if kind == "insert" or end - start >= old_end - old_start + 2
    ]
    return sorted(added, key=len, reverse=True)
