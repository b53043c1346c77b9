"""The teacher sees a turn's own messages with the hint added, and scores the reply's stored ids."""

import asyncio
from dataclasses import replace

from openclaw.codec import Codec
from openclaw.concurrency import together
from openclaw.config import Config
from openclaw.config.model import ModelConfig
from openclaw.config.section import plain
from openclaw.config.train import TeacherConfig
from openclaw.engine.client import EngineClient
from openclaw.errors import UserError
from openclaw.records import Message, Sample, ServedTeacher, Turn
from openclaw.redact import redact
from openclaw.store import Store
from openclaw.store.runtime import Address

# A hint is often a complaint about a reply that the teacher has not seen. Unframed, it draws an apology.
_AFTER_REQUEST = "Write a helpful answer that follows this instruction: {}"
_AFTER_SYSTEM = "In every answer, do what this feedback from the user asks: {}"
_SYSTEM = "You are a helpful assistant."
_SHORT_PROMPT = 2048
"""In a longer prompt, a hint near the start would leave the teachers of a batch no prefix to share."""


def hinted_prompt(codec: Codec, turn: Turn, hint: str, config: TeacherConfig) -> list[int]:
    messages, hint = list(turn.messages), redact(hint)
    place = config.hint_in
    if place == "system" or (place == "auto" and len(turn.prompt_ids) <= _SHORT_PROMPT):
        if messages[0]["role"] == "system":
            messages[0] = _extended(messages[0], _AFTER_SYSTEM.format(hint))
        else:
            messages.insert(0, {"role": "system", "content": f"{_SYSTEM} {_AFTER_SYSTEM.format(hint)}"})
    elif turn.request_index is None:
        messages.append({"role": "user", "content": _AFTER_REQUEST.format(hint)})
    else:
        messages[turn.request_index] = _extended(messages[turn.request_index], _AFTER_REQUEST.format(hint))
    return codec.encode_prompt(messages, turn.tools, template_args=turn.template_args)


def teacher_limit(config: Config) -> int:
    """The most tokens of prompt and reply that the teacher reads."""
    return config.teacher.max_tokens if config.teacher.served else config.train.max_tokens


def _extended(message: Message, text: str) -> Message:
    return {**message, "content": f"{message['content']}\n\n{text}"}


class TeacherClient:
    """A teacher that is served by an engine of its own."""

    def __init__(self, config: TeacherConfig, store: Store, codec: Codec) -> None:
        key = plain(config.api_key)
        self.engine = EngineClient(
            Address(config.url, key) if config.url else lambda: store.runtime.find("teacher-engine")
        )
        self._config = config
        self._codec = codec
        launched = config.launch and config.model
        self._launched_fingerprint = Codec.load(ModelConfig(name=launched)).fingerprint if launched else None
        self._slots = asyncio.Semaphore(config.concurrency)

    async def annotate(self, samples: list[Sample], known_model: str | None = None) -> list[Sample]:
        """The samples with the teacher's scores under each hint. `known_model` is what `model()` gave."""
        if not any(sample.teacher_prompts for sample in samples):
            return samples
        model = known_model or await self.model()

        async def annotated(sample: Sample) -> Sample:
            scores = (self._score(model, prompt, sample.response_ids) for prompt in sample.teacher_prompts)
            return replace(sample, served_teachers=tuple(await together(scores)))

        return await together(map(annotated, samples))

    async def model(self) -> str:
        model = (self._config.url and self._config.model) or (await self.engine.info()).model
        if not await self._shares_tokenizer(model):
            raise UserError(
                f"The teacher {model} has another tokenizer than the served model. Choose one of its family."
            )
        return model

    async def _score(self, model: str, prompt_ids: list[int], reply_ids: list[int]) -> ServedTeacher:
        async with self._slots:
            scores = await self.engine.score(
                model, prompt_ids + reply_ids, len(prompt_ids), self._config.top_k
            )
        return ServedTeacher([score.logprob for score in scores], [score.top for score in scores])

    async def _shares_tokenizer(self, model: str) -> bool:
        """Another vocabulary would score the ids all the same. At a URL, see how it spells its own ids."""
        if self._launched_fingerprint:
            return self._launched_fingerprint == self._codec.fingerprint
        prompt = self._codec.encode_text("One, two, three, four,")
        body = {"model": model, "prompt": prompt, "max_tokens": 4, "temperature": 0, "return_token_ids": True}
        choice = (await self.engine.complete(body))["choices"][0]
        return choice["text"].strip() in self._codec.decode(choice["token_ids"])
