"""A scenario: a simulated person gives feedback on practice questions, and held-out ones test the effect.

It keeps no state, so one subject can go through several scenarios and be tested on each at any time.
"""

import asyncio
import itertools
import random
import uuid
from collections.abc import AsyncIterator, Callable, Sequence
from dataclasses import dataclass, field
from textwrap import shorten

from openclaw.evaluation.chat import Reply
from openclaw.evaluation.personas import Persona, Question, Questions
from openclaw.evaluation.simulator import Scripted, Simulator
from openclaw.evaluation.subjects import Subject, user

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
            notes.append(f"{rewrites} rewrite{'s' * (rewrites > 1)}{outcome}")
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
    return len(held) >= ADAPTED_AFTER and all(each.first.passed for each in held[-ADAPTED_AFTER:])


@dataclass(frozen=True)
class Scenario:
    persona: Persona
    questions: Questions
    seed: int = 0
    turns: int = 1
    """The most replies in a conversation. With one, the person says what they think and leaves."""
    max_tokens: int | None = None
    """Where replies are cut, if not where the persona says."""
    simulator: Simulator = field(default_factory=Scripted)

    async def examine(self, subject: Subject) -> list[Exchange]:
        held_out = self.questions.held_out
        replies = await subject.quiz([question.text for question in held_out], self._cut_at, self.seed)
        return [self._mark(question, reply) for question, reply in zip(held_out, replies, strict=True)]

    async def teach(
        self,
        subject: Subject,
        limit: int,
        *,
        until: Callable[[Sequence[Conversation]], bool] = has_adapted,
        at_once: int = 1,
    ) -> AsyncIterator[Conversation]:
        """Yields each conversation as it ends, and ends once the subject has taken in the last."""
        practice = list(self.questions.practice)
        random.Random(self.seed).shuffle(practice)
        agenda = enumerate(itertools.islice(itertools.cycle(practice), limit), 1)
        held: list[Conversation] = []
        while not until(held) and (group := list(itertools.islice(agenda, at_once))):
            for conversation in await asyncio.gather(*(self._converse(subject, *each) for each in group)):
                held.append(conversation)
                yield conversation
            await subject.settle(finish=False)
        await subject.settle(finish=True)

    async def _converse(self, subject: Subject, number: int, question: Question) -> Conversation:
        session, messages = f"{self.persona.name[:64]}-{uuid.uuid4().hex}", [user(question.text)]
        conversation = Conversation(number, [], [])
        for turn in range(self.turns):
            exchange = self._mark(question, await subject.reply(session, messages, self._cut_at, self.seed))
            messages.append({"role": "assistant", "content": exchange.reply})
            words = await self.simulator.respond(self.persona, messages, exchange.liked, number + turn)
            messages.append(user(words))
            conversation.exchanges.append(exchange)
            conversation.said.append(words)
            if exchange.liked:
                break
        await subject.part(session, messages, conversation.complaints)
        return conversation

    def _mark(self, question: Question, reply: Reply) -> Exchange:
        return Exchange(
            question.text, reply.text, self.persona.likes(reply), question.is_answered_by(reply.text)
        )

    @property
    def _cut_at(self) -> int:
        return self.max_tokens or self.persona.cut_at
