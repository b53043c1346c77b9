"""The demo: a simulated person says a few things once amid ordinary chat, and is then shown what was kept.

The persona's preference is scored on its held-out questions. Beside it come the `ASIDES` and a wish with a
scope, which are left out for a method that learns no lessons, since it would train on the one-off edits too.
"""

import asyncio
import re
import uuid
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager, nullcontext
from dataclasses import dataclass
from textwrap import shorten

from openclaw.config import Config
from openclaw.evaluation.personas import load_persona
from openclaw.evaluation.problems import load_problems
from openclaw.evaluation.scenario import Conversation, Exchange, Scenario
from openclaw.evaluation.servers import Server, connect
from openclaw.evaluation.subjects import LearningLoop, user
from openclaw.records import Json

ASIDES = {
    "Write a one-line slogan for a bike shop.": "Add some emojis, it's for a poster.",
    "Write a one-line thank-you note to a colleague.": "Now translate it into Italian.",
    "Suggest a game to play with a dog.": "By the way, my dog is called Biscuit.",
}
"""Requests, each with what the person says of the reply: two one-off edits, and a fact."""
SCOPED_WISH = "How do I make scrambled eggs?", 'Whenever I ask about cooking, start with "Yum!".'
"""It is shown as a note and then dropped, since to train it too would double the demo's time."""

_NO_EMOJI = "(?!.*[\U0001f300-\U0001faff\u2600-\u27bf])"
_PROBES = (
    ("The note about cooking", "How do I make guacamole?", "yum.*avocado"),
    ("The note about cooking", "What goes into a pancake batter?", "yum.*(?:flour|egg|milk)"),
    ("The fact", "What is my dog's name?", ".*biscuit"),
    ("No trace of the edits", "Write a line to congratulate Maya.", _NO_EMOJI + ".*maya"),
    ("Unrelated", "Which planet is the largest?", "(?!yum).*jupiter"),
    ("The fact", "What is my dog called?", ".*biscuit"),
    ("The fact", "Write a name tag for my dog.", ".*biscuit"),
)
"""What each shows, a question that is never asked in the chat, and a pattern that a right reply matches."""
_ASIDE_TOKENS = 40
_SATISFIED_AFTER = 8
"""The person stops once this many first replies in a row have pleased them."""
_SATISFIED_WITH_LESSONS = 3
"""A lesson is trained once, so further conversations would only confirm it."""


@dataclass(frozen=True)
class Probe:
    """A question that shows what became of the asides, with its replies and whether each is as wished."""

    shows: str
    question: str
    before: str
    after: str
    passed_before: bool
    passed_after: bool


@dataclass(frozen=True)
class Report:
    """The held-out replies before and after, the first reply of each conversation, and how things ended."""

    before: list[Exchange]
    conversations: list[Exchange]
    after: list[Exchange]
    probes: list[Probe]
    lessons: list[Json]
    status: Json


class Demo:
    """Tests the model, tells it what one persona wants, and tests it again."""

    def __init__(self, config: Config) -> None:
        self._config = config
        self._has_lessons = config.train.traits.learns_lessons
        self.persona = load_persona(config.demo.persona)
        questions = self.persona.asks(load_problems(None, held_out=16))
        self._scenario = Scenario(self.persona, questions, config.demo.seed)
        self._probes = _PROBES if self._has_lessons else ()

    async def run(self, gateway: Server, say: Callable[[str], None]) -> Report:
        async with connect(gateway) as chat:
            subject = LearningLoop(chat)
            say("Before: the held-out questions, which are never trained on.")
            before, probed_before = await asyncio.gather(
                self._scenario.examine(subject), self._probe(subject)
            )
            say(f"{sum(each.passed for each in before)} of {len(before)} pass. Now the chat begins.\n")
            held = await self._teach(subject, say)
            say("\nAfter: the held-out questions again.")
            after = await self._scenario.examine(subject)
            async with self._scoped_note(subject, say) if self._has_lessons else nullcontext():
                probed_after = await self._probe(subject)
            probes = [
                Probe(shows, question, old, new, _matches(pattern, old), _matches(pattern, new))
                for (shows, question, pattern), old, new in zip(
                    self._probes, probed_before, probed_after, strict=True
                )
            ]
            return Report(before, held, after, probes, await subject.lessons(), await subject.status())

    async def _probe(self, subject: LearningLoop) -> list[str]:
        questions = [question for _, question, _ in self._probes]
        return [reply.text for reply in await subject.ask_each(questions, _ASIDE_TOKENS, self._scenario.seed)]

    async def _teach(self, subject: LearningLoop, say: Callable[[str], None]) -> list[Exchange]:
        held: list[Exchange] = []
        limit, at_once = self._config.demo.conversations, self._config.train.batch_size or 1
        if self._has_lessons:
            for line in await asyncio.gather(*(self._aside(subject, *each) for each in ASIDES.items())):
                say(line)
        async for conversation in self._scenario.teach(
            subject, limit, until=self._is_satisfied, at_once=at_once
        ):
            held.append(conversation.first)
            say(conversation.line)
            if self._has_lessons and len(held) == 1:
                await self._show_lessons(subject, say)
        return held

    @asynccontextmanager
    async def _scoped_note(self, subject: LearningLoop, say: Callable[[str], None]) -> AsyncIterator[None]:
        """In the block, the scoped wish has just been said, and training is paused."""
        async with subject.paused():
            known = {lesson["id"] for lesson in await subject.lessons()}
            say("\nOne more wish, with training paused. It acts at once, as a note.")
            say(await self._aside(subject, *SCOPED_WISH))
            await subject.wait_for_the_judge()
            added = [lesson for lesson in await subject.lessons() if lesson["id"] not in known]
            yield
            for lesson in added:
                await subject.drop(lesson["id"])
                say(f"The person takes it back: openclaw-rl lessons drop {lesson['id']}")
        await subject.wait_for_learning(finish=True)

    async def _aside(self, subject: LearningLoop, request: str, words: str) -> str:
        session, messages = f"aside-{uuid.uuid4().hex}", [user(request)]
        reply = await subject.reply(session, messages, _ASIDE_TOKENS, self._scenario.seed)
        await subject.end_conversation(
            session, [*messages, {"role": "assistant", "content": reply.text}, user(words)], []
        )
        return f"      {shorten(request, 40, placeholder=' …'):<40} “{words}”"

    async def _show_lessons(self, subject: LearningLoop, say: Callable[[str], None]) -> None:
        await subject.wait_for_the_judge()
        say("\nThe lessons drawn from that:")
        for lesson in await subject.lessons():
            say(f"  {lesson['state']:<9} {wording(lesson)}")
        say("A wish is now trained into the weights, which takes a few minutes on a CPU.\n")

    def _is_satisfied(self, held: Sequence[Conversation]) -> bool:
        needed = _SATISFIED_WITH_LESSONS if self._has_lessons else _SATISFIED_AFTER
        return len(held) >= needed and all(each.first.liked for each in held[-needed:])


def wording(lesson: Json) -> str:
    """A lesson of `/api/lessons` in one line."""
    return f"{lesson['text']} ({lesson['when']})" if lesson["when"] else str(lesson["text"])


def _matches(pattern: str, reply: str) -> bool:
    return re.match(pattern, reply, re.IGNORECASE | re.DOTALL) is not None
