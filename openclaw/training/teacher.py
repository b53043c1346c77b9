"""The teacher: a model that is shown a hint. It is the frozen base, unless the settings name a served one."""

import asyncio
from dataclasses import replace
from functools import cache

from openclaw.config import Config
from openclaw.config.section import plain
from openclaw.config.serving import ModelConfig
from openclaw.engine.client import EngineClient
from openclaw.engine.router.client import router_client
from openclaw.errors import UserError
from openclaw.lessons.teacher import Model
from openclaw.model.codec import Codec
from openclaw.records import BASE, Sample, ServedTeacher
from openclaw.runtime.concurrency import gather_all
from openclaw.store import Store
from openclaw.store.locks import Address


class TeacherClient:
    """The client of a served teacher's engine. Without one, the backend computes the base's scores itself."""

    def __init__(self, config: Config, store: Store, codec: Codec) -> None:
        self._router = router_client(store)
        self._settings = settings = config.teacher
        self._codec = codec
        if settings.url:
            self._engine = EngineClient(Address(settings.url, plain(settings.api_key))).salted(
                store.person_id
            )
        elif settings.launch:
            self._engine = EngineClient(lambda: store.processes.find("teacher-engine")).salted(
                store.person_id
            )
        else:
            self._engine = self._router
        self._model = BASE
        launched = settings.launch and settings.model
        self._launched_fingerprint = _fingerprint(launched) if launched else None
        self._slots = asyncio.Semaphore(settings.concurrency)

    async def connect(self) -> None:
        """Find and check a served teacher's model. It may have been replaced since the last step."""
        if not self._settings.served:
            return
        self._model = (self._settings.url and self._settings.model) or (await self._engine.info()).model
        if not await self._shares_tokenizer():
            raise UserError(
                f"The teacher {self._model} has another tokenizer than the served model. "
                "Choose one from the same model series."
            )

    async def close(self) -> None:
        await self._engine.close()
        await self._router.close()

    def models(self, root: str) -> tuple[Model, Model]:
        """For lessons' examples: the root, and the model that writes under notes. Call `connect` first."""
        plain = Model(self._router, root)
        return plain, Model(self._engine, self._model) if self._settings.served else plain

    async def annotate(self, samples: list[Sample]) -> list[Sample]:
        """Add a served teacher's scores of each reply, under each hint. Without one, change nothing."""
        if not self._settings.served:
            return samples

        async def annotated(sample: Sample) -> Sample:
            scores = (self._score(prompt, sample.response_ids) for prompt in sample.teacher_prompts)
            return replace(sample, served_teachers=tuple(await gather_all(scores)))

        return await gather_all(map(annotated, samples))

    async def _score(self, prompt_ids: list[int], reply_ids: list[int]) -> ServedTeacher:
        async with self._slots:
            scores = await self._engine.score(
                self._model, prompt_ids + reply_ids, len(prompt_ids), self._settings.top_k
            )
        return ServedTeacher([score.logprob for score in scores], [score.top for score in scores])

    async def _shares_tokenizer(self) -> bool:
        """Whether the teacher has our vocabulary. With another it would score our ids and raise no error.

        A teacher at a URL is tested by whether its generated ids decode, with our tokenizer, to its own text.
        """
        if self._launched_fingerprint:
            return self._launched_fingerprint == self._codec.fingerprint
        body = {
            "model": self._model,
            "prompt": self._codec.encode_text("One, two, three, four,"),
            "max_tokens": 4,
            "temperature": 0,
            "return_token_ids": True,
        }
        choice = (await self._engine.complete(body))["choices"][0]
        return choice["text"].strip() in self._codec.decode(choice["token_ids"])


@cache
def _fingerprint(model: str) -> str:
    return Codec.load(ModelConfig(name=model)).fingerprint
