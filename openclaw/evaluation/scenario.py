"""A scenario: a simulated person gives feedback on practice questions, and held-out ones test the effect.

The persona's rules decide whether the person is satisfied. Their words come from a script or from a model.
A scenario keeps no state, so one subject can go through several and be tested on each at any time.
"""

import asyncio
import itertools
import random
import re
import uuid
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from textwrap import shorten

from openclaw.errors import UserError
from openclaw.evaluation.personas import Persona, Question, Questions
from openclaw.evaluation.servers import Chat, Refused, Reply
from openclaw.evaluation.subjects import Subject, user
from openclaw.records import Json, Message
from openclaw.text.counting import counted

PRAISE = ("Perfect, thanks!", "Great, that's just how I like it.", "Thank you, that helps.")

_ATTEMPTS = 3
_MAX_TOKENS = 1024
"""Room for a model that thinks before its two sentences."""
_PROMPT = """\
You are playing a person who is chatting with an AI assistant. This person wants {wants}.

The person asked:
{question}

The assistant's latest reply:
{reply}

{instruction}

Write one or two casual sentences in the person's own voice, and nothing else. Do not do the task yourself.\
"""
_THANK = "That reply is just as the person likes it. Write the message in which they thank the assistant."
_COMPLAIN = (
    "That reply is not written as the person likes it. Write the message in which they say what is wrong and "
    "how they want it rewritten. Something that they once said is: {example}"
)


def scripted_message(persona: Persona, liked: bool, nth: int) -> str:
    """The person's next message when no model writes it: their complaints in turn, or praise."""
    lines = PRAISE if liked else persona.complaints
    return lines[nth % len(lines)]


class Simulator:
    """A model that writes the person's messages. The URL of `chat` ends before `/chat/completions`."""

    def __init__(self, chat: Chat, model: str | None, seed: int) -> None:
        self._chat = chat
        self._model = model
        self._seed = seed
        self._takes_options = True

    async def respond(self, persona: Persona, messages: list[Message], liked: bool, nth: int) -> str:
        """The person's next message. `nth` varies the wording."""
        example = scripted_message(persona, liked, nth)
        prompt = _PROMPT.format(
            wants=persona.wants,
            question=messages[0]["content"],
            reply=messages[-1]["content"],
            instruction=_THANK if liked else _COMPLAIN.format(example=f"“{example}”"),
        )
        for attempt in range(_ATTEMPTS):
            text = await self._complete(prompt, seed=abs(hash((self._seed, nth, attempt))) % 2**31)
            if words := re.sub(r"(?s).*</think>|<think>.*", "", text).strip().strip('"“”'):
                return words
        raise UserError(
            f"The simulator said nothing {_ATTEMPTS} times in a row. Try another eval.simulator_model."
        )

    async def _complete(self, prompt: str, seed: int) -> str:
        """Ask with a seed and a length limit, or without them once the server has refused those."""
        self._model = self._model or await self._first_model()
        body: Json = {"model": self._model, "messages": [user(prompt)]}
        if self._takes_options:
            try:
                options = {"max_tokens": _MAX_TOKENS, "seed": seed}
                return (await self._chat.complete(body | options, "/chat/completions")).text
            except Refused as refusal:
                if refusal.status not in (400, 422):
                    raise
                self._takes_options = False
        return (await self._chat.complete(body, "/chat/completions")).text

    async def _first_model(self) -> str:
        """The first model listed. Some servers list none, and serve their one model under any name."""
        with suppress(Refused, LookupError, TypeError):
            return str((await self._chat.call("GET", "/models"))["data"][0]["id"])
        return "default"


ADAPTED_AFTER = 3
"""A subject has adapted once this many first replies in a row pass."""


@dataclass(frozen=True)
class Exchange:
    """A question and its reply: whether the persona liked it, and whether it answered the question."""

    question: str
    reply: str
    liked: bool
    answered: bool

    @property
    def passed(self) -> bool:
        return self.liked and self.answered


@dataclass(frozen=True)
class Conversation:
    """One practice question, with the replies to it and what the person said of each."""

    number: int
    exchanges: list[Exchange]
    """The first reply, then the rewrites."""
    said: list[str]
    """The person's answer to each."""

    @property
    def first(self) -> Exchange:
        return self.exchanges[0]

    @property
    def line(self) -> str:
        """For a terminal: how the first reply fared, the question, and what the person said to it."""
        mark, rewrites = "✓" if self.first.passed else "✗", len(self.exchanges) - 1
        notes = ["no answer"] * (not self.first.answered)
        if rewrites:
            outcome = "" if self.exchanges[-1].liked else " in vain"
            notes.append(f"{counted(rewrites, 'rewrite')}{outcome}")
        question = shorten(self.first.question, 40, placeholder=" …")
        said = shorten(self.said[0], 72, placeholder=" …")
        return f"{self.number:>3} {mark} {question:<40} “{said}”" + (
            f" ({', '.join(notes)})" if notes else ""
        )

    @property
    def complaints(self) -> list[str]:
        return [
            words for words, exchange in zip(self.said, self.exchanges, strict=True) if not exchange.liked
        ]


def has_adapted(held: Sequence[Conversation]) -> bool:
    """Whether the first reply passed in each of the last `ADAPTED_AFTER` conversations."""
    return len(held) >= ADAPTED_AFTER and all(each.first.passed for each in held[-ADAPTED_AFTER:])


@dataclass(frozen=True)
class Scenario:
    """One persona with its questions, ready to teach a subject and to test it."""

    persona: Persona
    questions: Questions
    seed: int = 0
    turns: int = 1
    """The most replies in a conversation. With one, the person says what they think and leaves."""
    max_tokens: int | None = None
    """Where replies are cut, if not where the persona says."""
    simulator: Simulator | None = None
    """Without one, the person's messages are scripted."""

    async def examine(self, subject: Subject) -> list[Exchange]:
        """Ask the held-out questions, and mark the replies. The subject learns nothing from this."""
        held_out = self.questions.held_out
        replies = await subject.ask_each([question.text for question in held_out], self._cut_at, self.seed)
        return [self._mark(question, reply) for question, reply in zip(held_out, replies, strict=True)]

    async def teach(
        self,
        subject: Subject,
        limit: int,
        *,
        until: Callable[[Sequence[Conversation]], bool] = has_adapted,
        at_once: int = 1,
    ) -> AsyncIterator[Conversation]:
        """Hold up to `limit` conversations, `at_once` at a time, and yield each as it ends.

        The subject learns from each group before the next one starts.
        """
        practice = list(self.questions.practice)
        random.Random(self.seed).shuffle(practice)
        numbered = enumerate(itertools.islice(itertools.cycle(practice), limit), 1)
        held: list[Conversation] = []
        while not until(held) and (group := list(itertools.islice(numbered, at_once))):
            for conversation in await asyncio.gather(*(self._converse(subject, *each) for each in group)):
                held.append(conversation)
                yield conversation
            await subject.wait_for_learning(finish=False)
        await subject.wait_for_learning(finish=True)

    async def _converse(self, subject: Subject, number: int, question: Question) -> Conversation:
        session, messages = f"{self.persona.name[:64]}-{uuid.uuid4().hex}", [user(question.text)]
        conversation = Conversation(number, [], [])
        for turn in range(self.turns):
            exchange = self._mark(question, await subject.reply(session, messages, self._cut_at, self.seed))
            messages.append({"role": "assistant", "content": exchange.reply})
            if self.simulator:
                words = await self.simulator.respond(self.persona, messages, exchange.liked, number + turn)
            else:
                words = scripted_message(self.persona, exchange.liked, number + turn)
            messages.append(user(words))
            conversation.exchanges.append(exchange)
            conversation.said.append(words)
            if exchange.liked:
                break
        await subject.end_conversation(session, messages, conversation.complaints)
        return conversation

    def _mark(self, question: Question, reply: Reply) -> Exchange:
        return Exchange(
            question.text, reply.text, self.persona.likes(reply), question.is_answered_by(reply.text)
        )

    @property
    def _cut_at(self) -> int:
        return self.max_tokens or self.persona.cut_at
