"""The engine's state: its requests, its adapters, and whether it is awake."""

import asyncio
import logging
from collections.abc import AsyncGenerator, Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Self, TypeVar

from tokenizers import Tokenizer
from transformers import PreTrainedModel

from openclaw.config.serving import ModelConfig
from openclaw.engine.builtin.adapters import Adapter
from openclaw.engine.builtin.batcher import Batcher, Limits
from openclaw.engine.builtin.job import Job, Token
from openclaw.engine.builtin.packed import PackedModel
from openclaw.engine.builtin.request import Completion
from openclaw.engine.plan import context_window
from openclaw.engine.protocol import EngineError, EngineInfo
from openclaw.model.hub import model_folder
from openclaw.model.loading import load_model
from openclaw.records import Drop

log = logging.getLogger(__name__)

_T = TypeVar("_T")


class Engine:
    """Lives on the event loop. What touches the model or the prefix cache goes to one thread, in order."""

    def __init__(
        self,
        model: PreTrainedModel,
        decode: Callable[[Sequence[int]], str],
        info: EngineInfo,
        limits: Limits,
    ) -> None:
        self.info = info
        self.adapters: dict[str, Adapter] = {}
        self.asleep = False
        self.jobs: list[Job] = []
        self._decode = decode
        end_ids = model.generation_config.eos_token_id
        self._end_ids: list[int] = [end_ids] if isinstance(end_ids, int) else end_ids or []
        self._model = PackedModel(model)
        self._batcher = Batcher(self._model, limits)
        self._thread = ThreadPoolExecutor(1, "model")
        self._has_jobs = asyncio.Event()

    @classmethod
    def load(cls, config: ModelConfig) -> Self:
        model = load_model(config)
        tokenizer = Tokenizer.from_file(str(model_folder(config.name, weights=False) / "tokenizer.json"))
        info = EngineInfo(config.name, context_window(config))
        return cls(model, partial(tokenizer.decode, skip_special_tokens=False), info, Limits())

    async def run(self) -> None:
        """Compute until cancelled."""
        try:
            while True:
                await self._has_jobs.wait()
                await self._step()
        finally:
            self._abort_all()
            self._thread.shutdown(wait=False, cancel_futures=True)

    def accept(self, request: Completion) -> Job:
        if request.model != self.info.model and request.model not in self.adapters:
            raise EngineError(f"The model `{request.model}` does not exist.", status=404)
        if len(request.prompt) + request.max_tokens > self.info.max_context:
            raise EngineError(
                f"This model's maximum context length is {self.info.max_context} tokens. The prompt has "
                f"{len(request.prompt)}, and max_tokens is {request.max_tokens}.",
                status=400,
            )
        if max(request.prompt + request.logprob_token_ids) >= self._model.vocab_size:
            raise EngineError("A token id is out of vocabulary.", status=400)
        if request.stream and request.prompt_logprobs is not None:
            raise EngineError("prompt_logprobs cannot be streamed.", status=400)
        return Job(request, self.adapters.get(request.model), self._end_ids, self._decode)

    async def generate(self, job: Job) -> AsyncGenerator[Token, None]:
        """Closing it takes the job out of the batch."""
        self._require_awake()
        self.jobs.append(job)
        self._has_jobs.set()
        try:
            while True:
                result = await job.results.get()
                if isinstance(result, EngineError):
                    raise result
                yield result
                if result.finish_reason:
                    return
        finally:
            job.ended = True

    async def load_adapter(self, name: str, folder: Path) -> None:
        self._require_awake()
        adapter = await asyncio.to_thread(self._model.adapted.read, folder)
        if name in self.adapters or name == self.info.model:
            raise EngineError(f"The lora adapter '{name}' has already been loaded.", status=400)
        self.adapters[name] = adapter

    def unload_adapter(self, name: str) -> None:
        """Requests in flight keep their adapter until they end."""
        if name not in self.adapters:
            raise EngineError(f"The lora adapter '{name}' cannot be found.", status=404)
        self._thread.submit(self._batcher.cache.forget, self.adapters.pop(name))

    async def sleep(self) -> None:
        self.asleep = True
        self._abort_all()
        self._thread.submit(self._batcher.cache.clear)
        await self._on_thread(self._model.leave_device)

    async def wake(self) -> None:
        await self._on_thread(self._model.return_to_device)
        self.asleep = False

    async def _step(self) -> None:
        if jobs := [job for job in self.jobs if not job.ended]:
            for job, result in await self._on_thread(partial(self._batcher.step, jobs)):
                job.results.put_nowait(result)
                job.ended |= isinstance(result, EngineError) or result.finish_reason is not None
        for job in [job for job in self.jobs if job.ended]:
            job.kv = None
            self.jobs.remove(job)
        if not self.jobs:
            self._has_jobs.clear()

    def _abort_all(self) -> None:
        for job in self.jobs:
            job.ended = True
            job.results.put_nowait(EngineError("The engine stopped during the reply.", drop=Drop.ABORTED))

    def _require_awake(self) -> None:
        if self.asleep:  # This would crash vLLM, so it gets a status that nobody retries.
            log.error("A request reached the engine while it was asleep.")
            raise EngineError("The engine is asleep.", status=409)

    async def _on_thread(self, work: Callable[[], _T]) -> _T:
        return await asyncio.wrap_future(self._thread.submit(work))
