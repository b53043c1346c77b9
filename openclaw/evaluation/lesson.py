"""Teach one preference through the gateway, and measure it on held-out questions before and after."""

import asyncio
import itertools
import random
import time
from collections.abc import Callable
from dataclasses import dataclass

import httpx

from openclaw.config import Config
from openclaw.errors import UserError
from openclaw.evaluation.personas import load_persona, load_questions
from openclaw.evaluation.simulator import Exchange, Simulator
from openclaw.records import Json

_CONTENT_AFTER = 8
"""The person stops once this many first replies in a row have pleased them."""
_PATIENCE_S = 120
"""How long the lesson waits on a loop that shows an alert and does nothing."""


@dataclass(frozen=True)
class Report:
    before: list[Exchange]
    conversations: list[Exchange]
    after: list[Exchange]
    status: Json


class Lesson:
    """`say` gets a line of progress. `check` is called while waiting, and raises if the loop has ended."""

    def __init__(self, config: Config, say: Callable[[str], None], check: Callable[[], None]) -> None:
        self._config = config
        self._say = say
        self._check = check

    async def teach(self, url: str) -> Report:
        key = self._config.gateway.api_key
        headers = {"Authorization": f"Bearer {key.get_secret_value()}"} if key else {}
        async with httpx.AsyncClient(base_url=url, headers=headers, timeout=None, trust_env=False) as gateway:
            try:
                return await self._teach(gateway)
            except httpx.TransportError as error:
                self._check()
                raise UserError(f"The gateway stopped answering ({type(error).__name__}).") from error

    async def _teach(self, gateway: httpx.AsyncClient) -> Report:
        demo = self._config.demo
        simulator = Simulator(gateway, load_persona(demo.persona), demo.seed)
        practice, held_out = load_questions()
        random.Random(demo.seed).shuffle(practice)
        questions = enumerate(itertools.islice(itertools.cycle(practice), demo.conversations), 1)

        self._say(f"Asking {len(held_out)} held-out questions, before.")
        before = await simulator.examine(held_out)
        held: list[Exchange] = []
        while not _content(held) and (
            group := list(itertools.islice(questions, self._config.train.batch_size))
        ):
            results = await asyncio.gather(
                *(simulator.converse(question, number) for number, question in group)
            )
            for (number, _), (exchange, answer) in zip(group, results, strict=True):
                self._say(f"{number:>3}. {exchange.question}  {'✓' if exchange.liked else '✗'} “{answer}”")
                held.append(exchange)
            await self._settle(gateway, drain=False)
        await self._settle(gateway, drain=True)
        self._say("Asking the held-out questions again, after.")
        after = await simulator.examine(held_out)
        return Report(before, held, after, await self._settle(gateway, drain=True))

    async def _settle(self, gateway: httpx.AsyncClient, *, drain: bool) -> Json:
        """Wait for the judge and for any step that is due; with `drain`, for a partial batch too."""
        seen, since = None, time.monotonic()
        while True:
            self._check()
            status: Json = (await gateway.get("/api/status")).json()
            turns, trainer = status["turns"], status["trainer"]
            partial_may_wait = not drain and trainer["phase"] == "idle"
            if (
                not turns["waiting_for_verdict"]
                and not trainer["busy"]
                and (partial_may_wait or not turns["ready"])
            ):
                return status
            if turns != seen or not status["alerts"]:
                seen, since = turns, time.monotonic()
            if trainer["phase"] == "halted" or time.monotonic() - since > _PATIENCE_S:
                raise UserError("The demo cannot go on. " + " ".join(status["alerts"].values()))
            await asyncio.sleep(0.5)


def _content(held: list[Exchange]) -> bool:
    return len(held) >= _CONTENT_AFTER and all(exchange.liked for exchange in held[-_CONTENT_AFTER:])
