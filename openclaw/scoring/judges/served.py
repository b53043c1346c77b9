"""A model on one of our own engines, as a judge uses it: the frozen base, or a launched judge."""

import asyncio
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from openclaw.config.learning import JudgeConfig
from openclaw.engine.client import EngineClient, EngineError, EngineInfo, EngineUnavailable
from openclaw.model.codec import Codec
from openclaw.records import Sampling
from openclaw.scoring.judges.base import JudgeDown, JudgeError, JudgeStarting, PromptRejected

_SHORTEST_ANSWER = 256
"""Tokens that a prompt must leave free for the reasoning."""


class ServedModel:
    """`name` is the model to ask for. Without one, it is whichever the engine serves."""

    def __init__(self, client: EngineClient, codec: Codec, config: JudgeConfig, name: str | None) -> None:
        self._client = client
        self._codec = codec
        self._config = config
        self._name = name
        self._info: EngineInfo | None = None

    async def word_logprobs(self, question: str, opening: str, words: Sequence[str]) -> list[float]:
        """How likely each word is to come next in an answer that starts with `opening`. One forward pass."""
        prompt = self._codec.encode_prompt([{"role": "user", "content": question}], prefill=opening)
        position = len(self._codec.encode_text(opening))
        first_ids = [self._codec.encode_text(f"{opening} {word}")[position] for word in words]
        with self._as_judge_errors():
            model, _ = await self._fit(prompt, spare=1)
            return await self._client.next_logprobs(model, prompt, first_ids)

    async def answers(self, question: str, count: int) -> list[str]:
        prompt = self._codec.encode_prompt([{"role": "user", "content": question}])
        with self._as_judge_errors():
            model, room = await self._fit(prompt, spare=min(_SHORTEST_ANSWER, self._config.max_tokens))
            sampling = Sampling(min(room, self._config.max_tokens), self._config.temperature)
            samples = [asyncio.create_task(self._answer(model, prompt, sampling)) for _ in range(count)]
            try:
                return await asyncio.gather(*samples)
            finally:
                for sample in samples:
                    sample.cancel()

    async def _answer(self, model: str, prompt: list[int], sampling: Sampling) -> str:
        chunk = await self._client.generate(model, prompt, sampling, stop_ids=self._codec.stop_ids)
        if chunk.finish_reason != "stop":
            return ""
        parser = self._codec.reply_parser(prompt)
        parser.feed(chunk.ids)
        parser.finish()
        return parser.message["content"]

    async def _fit(self, prompt: list[int], spare: int) -> tuple[str, int]:
        """The model's name, and the tokens that its window has left after the prompt."""
        self._info = self._info or await self._client.info()
        if (room := self._info.max_context - len(prompt)) < spare:
            raise PromptRejected("The judge's window is too small for its prompt. Raise model.max_context.")
        return self._name or self._info.model, room

    @contextmanager
    def _as_judge_errors(self) -> Iterator[None]:
        try:
            yield
        except EngineUnavailable as error:
            kind = JudgeDown if self._info else JudgeStarting
            raise kind("The engine that the judge runs on does not answer.") from error
        except EngineError as error:
            raise JudgeError(f"The judge's engine failed ({error.status or error.drop}).") from error
