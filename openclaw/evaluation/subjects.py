"""What an evaluation talks to: a fixed version, the learning loop, or the prompt-memory baseline."""

import asyncio
import random
import time
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager

from openclaw.engine.client import EngineClient, EngineError, EngineUnavailable
from openclaw.errors import UserError
from openclaw.evaluation.problems import REPLY_TOKENS, Problem
from openclaw.evaluation.servers import RETRY_DELAYS_S, Chat, Reply
from openclaw.model.codec import Codec
from openclaw.records import BASE, Json, Message, Sampling
from openclaw.store.health import EVALUATION_ALERT

_LAST_REPLY_TOKENS = 8
"""The reply to a person's last words is cut short: that request only delivers their feedback."""
_STALL_TIMEOUT_S = 120
"""How long to wait on a loop that shows an alert and does nothing."""
_HARMLESS_ALERTS = {"trainer_rejections", EVALUATION_ALERT}
"""Alerts that stay up while the loop works normally, and so are no reason to give up."""
_PAUSED = "Teaching cannot go on while learning is paused. Run `openclaw-rl resume`."
_NOTES = 12
"""How many complaints the prompt-memory baseline keeps."""


class Subject:
    """A version's weights alone, or by default what is served with its notes. Side turns teach it nothing."""

    def __init__(self, gateway: Chat, version: str | None = None) -> None:
        self._gateway = gateway
        self._model = f"openclaw-rl@{version}" if version else "openclaw-rl"
        self._answers: dict[tuple[str, int, int], Reply] = {}

    async def ask_each(self, prompts: Sequence[str], max_tokens: int, seed: int) -> list[Reply]:
        """One reply to each prompt, never learned from. Replies are cached until `wait_for_learning`."""

        async def answer(prompt: str) -> Reply:
            if (key := (prompt, max_tokens, seed)) not in self._answers:
                self._answers[key] = await self._say([user(prompt)], max_tokens, seed)
            return self._answers[key]

        return await asyncio.gather(*map(answer, prompts))

    async def solves(self, problems: Sequence[Problem], max_tokens: int | None, seed: int) -> list[bool]:
        """Whether each problem is solved. No scenario trains this, and none should harm it."""
        replies = await self.ask_each([each.question for each in problems], max_tokens or REPLY_TOKENS, seed)
        return [problem.is_solved_by(reply.text) for problem, reply in zip(problems, replies, strict=True)]

    async def reply(self, session: str, messages: list[Message], max_tokens: int, seed: int) -> Reply:
        """The next reply in a practice conversation."""
        return await self._say(messages, max_tokens, seed)

    async def end_conversation(self, session: str, messages: list[Message], complaints: list[str]) -> None:
        """Deliver the person's last words, with which `messages` ends."""

    async def wait_for_learning(self, *, finish: bool) -> None:
        """Wait until the feedback so far has taken effect. Only `finish` waits for a partial batch."""
        self._answers.clear()

    async def _say(self, messages: list[Message], max_tokens: int, seed: int, **fields: object) -> Reply:
        seed = random.Random(f"{seed} {messages[0]['content']}").getrandbits(31)
        body = {"model": self._model, "turn_type": "side", "messages": [*self._preamble(), *messages]}
        return await self._complete(body | {"max_tokens": max_tokens, "seed": seed} | fields)

    async def _complete(self, body: Json) -> Reply:
        return await self._gateway.complete(body)

    def _preamble(self) -> list[Message]:
        return []


class PersonsVersion(Subject):
    """Another person's version. It is asked at the gateway's router, since only they have their key."""

    def __init__(
        self, gateway: Chat, version: str, router: EngineClient, codec: Codec, temperature: float
    ) -> None:
        super().__init__(gateway, version)
        self._version = version
        self._router = router
        self._codec = codec
        self._temperature = temperature

    async def _complete(self, body: Json) -> Reply:
        codec, delays = self._codec, iter(RETRY_DELAYS_S)
        prompt = codec.encode_prompt(body["messages"])
        sampling = Sampling(body["max_tokens"], self._temperature, seed=body["seed"])
        while True:
            self._gateway.server.check()
            try:
                chunk = await self._router.generate(self._version, prompt, sampling, stop_ids=codec.stop_ids)
                break
            except EngineError as error:
                if not isinstance(error, EngineUnavailable) or (delay_s := next(delays, None)) is None:
                    raise UserError(f"{self._version} could not be examined. {error}") from error
                await asyncio.sleep(delay_s)
        text = codec.read_reply(prompt, chunk.ids)["content"]
        return Reply(text, len(chunk.ids), chunk.finish_reason == "length")


class PromptMemory(Subject):
    """The baseline: no training, but the person's latest complaints are in the system prompt."""

    def __init__(self, gateway: Chat) -> None:
        super().__init__(gateway, BASE)
        self._notes: list[str] = []

    async def end_conversation(self, session: str, messages: list[Message], complaints: list[str]) -> None:
        self._notes = [*dict.fromkeys([*self._notes, *complaints])][-_NOTES:]

    def _preamble(self) -> list[Message]:
        notes = "".join(f"\n“{note}”" for note in self._notes)
        text = f"You are a helpful assistant. Follow what this user said about your earlier replies:{notes}"
        return [{"role": "system", "content": text}] if notes else []


class LearningLoop(Subject):
    """The learning loop: its conversations are captured, judged and trained on."""

    async def reply(self, session: str, messages: list[Message], max_tokens: int, seed: int) -> Reply:
        return await self._say(messages, max_tokens, seed, turn_type="main", session_id=session)

    async def end_conversation(self, session: str, messages: list[Message], complaints: list[str]) -> None:
        await self._say(
            messages, _LAST_REPLY_TOKENS, 0, turn_type="main", session_id=session, session_done=True
        )

    async def status(self) -> Json:
        return await self._gateway.call("GET", "/api/status")

    async def lessons(self) -> list[Json]:
        return list((await self._gateway.call("GET", "/api/lessons"))["lessons"])

    async def drop(self, lesson_id: str) -> None:
        await self._gateway.call("DELETE", f"/api/lessons/{lesson_id}")

    @asynccontextmanager
    async def paused(self) -> AsyncIterator[None]:
        """Hold training back. Lessons are still drawn and noted meanwhile."""
        if (await self.status())["paused"]:
            raise UserError(_PAUSED)
        await self._gateway.call("POST", "/api/pause")
        try:
            yield
        finally:
            await self._gateway.call("POST", "/api/resume")

    async def wait_for_the_judge(self) -> None:
        """Wait until all that was said has been read, and its lessons are noted."""
        await self._wait_until(_is_all_read)

    async def wait_for_learning(self, *, finish: bool) -> None:
        await self._wait_until(lambda status: _has_caught_up(status, finish))

    async def _wait_until(self, is_over: Callable[[Json], bool]) -> None:
        seen, since = None, time.monotonic()
        while not is_over(status := await self.status()):
            alerts = [text for name, text in status["alerts"].items() if name not in _HARMLESS_ALERTS]
            if status["turns"] != seen or not alerts:
                seen, since = status["turns"], time.monotonic()
            if status["paused"] and _is_all_read(status):
                raise UserError(_PAUSED)
            if status["trainer"]["phase"] == "halted" or time.monotonic() - since > _STALL_TIMEOUT_S:
                raise UserError("Teaching cannot go on. " + " ".join(alerts))
            await asyncio.sleep(0.5)
        self._answers.clear()


def _is_all_read(status: Json) -> bool:
    return not (status["turns"]["waiting_for_verdict"] or status["lessons"]["waiting_to_be_drawn"])


def _has_caught_up(status: Json, finish: bool) -> bool:
    turns, trainer = status["turns"], status["trainer"]
    partial_may_wait = not finish and trainer["phase"] == "idle"
    return _is_all_read(status) and not (trainer["busy"] or (turns["ready"] and not partial_may_wait))


def user(content: str) -> Message:
    return {"role": "user", "content": content}
