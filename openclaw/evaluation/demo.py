"""The demo: a simulated person holds short conversations with the loop until its replies please them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from openclaw.config import Config
from openclaw.evaluation.personas import load_persona
from openclaw.evaluation.problems import load_problems
from openclaw.evaluation.scenario import Conversation, Exchange, Scenario
from openclaw.evaluation.servers import Server, connect
from openclaw.evaluation.subjects import LearningLoop
from openclaw.records import Json

_SATISFIED_AFTER = 8
"""The person stops once this many first replies in a row have pleased them."""


@dataclass(frozen=True)
class Report:
    """The held-out replies before and after, the first reply of each conversation, and the last status."""

    before: list[Exchange]
    conversations: list[Exchange]
    after: list[Exchange]
    status: Json


class Demo:
    """Tests the model, teaches it one persona's preference, and tests it again."""

    def __init__(self, config: Config) -> None:
        self._config = config
        self.persona = load_persona(config.demo.persona)
        questions = self.persona.asks(load_problems(None, held_out=16))
        self._scenario = Scenario(self.persona, questions, config.demo.seed)

    async def run(self, gateway: Server, say: Callable[[str], None]) -> Report:
        scenario, limit = self._scenario, self._config.demo.conversations
        async with connect(gateway) as chat:
            subject = LearningLoop(chat)
            say("Before: the held-out questions, which are never trained on.")
            before = await scenario.examine(subject)
            say(f"{sum(each.passed for each in before)} of {len(before)} pass. Now the teaching begins.\n")
            held = []
            async for conversation in scenario.teach(
                subject, limit, until=_is_satisfied, at_once=self._config.train.batch_size or 1
            ):
                held.append(conversation.first)
                say(conversation.line)
            say("\nAfter: the held-out questions again.")
            return Report(before, held, await scenario.examine(subject), await subject.status())


def _is_satisfied(held: Sequence[Conversation]) -> bool:
    return len(held) >= _SATISFIED_AFTER and all(each.first.liked for each in held[-_SATISFIED_AFTER:])
