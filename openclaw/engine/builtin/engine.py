"""The built-in engine, and vLLM's routes over it. Replies are token ids, and their `text` is empty."""

import asyncio
import gc
import logging
import threading
from collections.abc import AsyncGenerator, Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import aclosing
from functools import partial
from pathlib import Path
from typing import Self, TypeVar

from safetensors import SafetensorError
from tokenizers import Tokenizer
from transformers import PreTrainedModel

from openclaw.config.serving import ModelConfig
from openclaw.engine.builtin.grammar import Grammars
from openclaw.engine.builtin.job import (
    AdapterName,
    AdapterSource,
    Completion,
    Job,
    Reload,
    Token,
    WeightsLabel,
    parse,
)
from openclaw.engine.builtin.lora import Adapter
from openclaw.engine.builtin.packed import PackedModel
from openclaw.engine.builtin.scheduler import Limits, Scheduler
from openclaw.engine.http_server import Frames, Handler
from openclaw.engine.plan import context_window
from openclaw.engine.protocol import EngineError, EngineInfo
from openclaw.errors import UserError
from openclaw.model.hub import model_folder
from openclaw.model.loading import load_model
from openclaw.records import Drop, Json

log = logging.getLogger(__name__)

_T = TypeVar("_T")


class Engine:
    """Holds the requests in flight and the loaded adapters, and runs forward passes while there is work.

    Its methods run on the event loop. All work on the model and the prefix cache goes to a single thread.
    """

    def __init__(
        self,
        model: PreTrainedModel,
        decode: Callable[[Sequence[int]], str],
        info: EngineInfo,
        limits: Limits,
        grammars: Grammars | None = None,
    ) -> None:
        self.info = info
        self.adapters: dict[str, Adapter] = {}
        self.asleep = False
        self.weights_label = "default"
        self.jobs: list[Job] = []
        self._limits = limits
        self._decode = decode
        self._grammars = grammars
        self._end_ids = _end_ids(model)
        self._model = PackedModel(model)
        self._scheduler = Scheduler(self._model, limits)
        self._thread = ThreadPoolExecutor(1, "model")
        self._has_jobs = asyncio.Event()
        self._chat_arrived = threading.Event()

    @classmethod
    def load(cls, config: ModelConfig) -> Self:
        model = load_model(config, may_compact=True)
        tokenizer_file = model_folder(config.name, weights=False) / "tokenizer.json"
        decode = partial(Tokenizer.from_file(str(tokenizer_file)).decode, skip_special_tokens=False)
        info = EngineInfo(config.name, context_window(config))
        return cls(model, decode, info, Limits(), Grammars(tokenizer_file, _end_ids(model)))

    async def run(self) -> None:
        """Run forward passes until cancelled."""
        try:
            while True:
                await self._has_jobs.wait()
                await self._step()
        finally:
            self._abort_all()
            self._thread.shutdown(wait=False, cancel_futures=True)

    def accept(self, request: Completion) -> Job:
        """Validate a request against the model, and make the job to pass to `generate`."""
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
        """Queue the job and yield its tokens. Closing the generator aborts the job."""
        if structured := job.request.structured_outputs:
            if self._grammars is None:
                raise EngineError("This engine has no tokenizer to enforce a grammar with.", status=400)
            job.constraint = await asyncio.to_thread(self._grammars.compile, structured.grammar)
        self._require_awake()
        self.jobs.append(job)
        self._has_jobs.set()
        if job.is_urgent:
            self._chat_arrived.set()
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
        self._chat_arrived.set()  # one may be waiting for it
        # On another thread it would start a second team of OpenMP's threads, which slows the first for good.
        adapter = await self._on_thread(partial(self._model.lora.read, folder))
        if name in self.adapters or name == self.info.model:
            raise EngineError(f"The lora adapter '{name}' has already been loaded.", status=400)
        self.adapters[name] = adapter

    def unload_adapter(self, name: str) -> None:
        """Remove the adapter and its cached prefixes. Requests in flight keep it until they end."""
        if name not in self.adapters:
            raise EngineError(f"The lora adapter '{name}' cannot be found.", status=404)
        self._thread.submit(self._scheduler.cache.forget, self.adapters.pop(name))

    async def reload_weights(self, source: str) -> None:
        """Serve another checkpoint of the model, with no adapter. If it cannot be loaded, nothing changes."""
        self._require_awake()
        try:
            model = await self._on_thread(partial(self._model.twin, source))
        except (UserError, RuntimeError, SafetensorError) as error:
            raise EngineError(f"The weights cannot be reloaded: {error}") from error
        self._abort_all()
        self._model, self._scheduler = model, Scheduler(model, self._limits)
        self.adapters.clear()
        await self._on_thread(gc.collect)  # the layers' hooks hold the old model in a cycle

    async def sleep(self) -> None:
        """Abort all requests, clear the prefix cache, and move the weights to main memory."""
        self.asleep = True
        self._abort_all()
        self._thread.submit(self._scheduler.cache.clear)
        await self._on_thread(self._model.offload)

    async def wake(self) -> None:
        await self._on_thread(self._model.reload)
        self.asleep = False

    async def _step(self) -> None:
        if jobs := [job for job in self.jobs if not job.ended]:
            self._chat_arrived.clear()
            for job, result in await self._on_thread(partial(self._scheduler.step, jobs, self._chat_arrived)):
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
        if self.asleep:  # Such a request would crash vLLM, so it gets a status that is never retried.
            log.error("A request reached the engine while it was asleep.")
            raise EngineError("The engine is asleep.", status=409)

    async def _on_thread(self, work: Callable[[], _T]) -> _T:
        return await asyncio.wrap_future(self._thread.submit(work))


def _end_ids(model: PreTrainedModel) -> list[int]:
    listed = model.generation_config.eos_token_id
    return [listed] if isinstance(listed, int) else listed or []


def routes(engine: Engine) -> dict[str, Handler]:
    """The handlers to pass to `json_app`."""

    async def completions(body: Json) -> Json | Frames:
        job = engine.accept(parse(Completion, body))
        if job.request.stream:
            return frames(job)
        async with aclosing(engine.generate(job)) as tokens:
            return _completion(job, [token async for token in tokens], first=True)

    async def frames(job: Job) -> Frames:
        first = True
        async with aclosing(engine.generate(job)) as tokens:
            async for token in tokens:
                yield _completion(job, [token], first=first)
                first = False

    async def health(_: Json) -> Json:
        return {"requests": len(engine.jobs)}

    async def models(_: Json) -> Json:
        base = engine.info.model
        entries = [
            {
                "id": base,
                "root": engine.info.root or base,
                "parent": None,
                "max_model_len": engine.info.max_context,
            }
        ]
        entries += [
            {"id": name, "root": str(each.folder), "parent": base} for name, each in engine.adapters.items()
        ]
        return {"object": "list", "data": [entry | {"object": "model"} for entry in entries]}

    async def load(body: Json) -> Json:
        source = parse(AdapterSource, body)
        await engine.load_adapter(source.lora_name, Path(source.lora_path))
        return {}

    async def unload(body: Json) -> Json:
        engine.unload_adapter(parse(AdapterName, body).lora_name)
        return {}

    async def pause(_: Json) -> Json:
        while engine.jobs:
            await asyncio.sleep(0.01)
        return {}

    async def reload(body: Json) -> Json:
        await engine.reload_weights(parse(Reload, body).kwargs.weights_path)
        return {}

    async def done_by_reload(_: Json) -> Json:
        return {"success": True}

    async def label(body: Json) -> Json:
        engine.weights_label = parse(WeightsLabel, body).new_version
        return {}

    async def weight_info(_: Json) -> Json:
        return {"weight_version": engine.weights_label}

    async def sleep(_: Json) -> Json:
        await engine.sleep()
        return {}

    async def wake(_: Json) -> Json:
        await engine.wake()
        return {}

    async def is_sleeping(_: Json) -> Json:
        return {"is_sleeping": engine.asleep}

    return {
        "POST /v1/completions": completions,
        "GET /health": health,
        "GET /v1/models": models,
        "POST /v1/load_lora_adapter": load,
        "POST /v1/unload_lora_adapter": unload,
        "POST /pause": pause,
        "POST /collective_rpc": reload,
        "POST /reset_prefix_cache": done_by_reload,
        "POST /resume": done_by_reload,
        "POST /update_weight_version": label,
        "GET /weight_info": weight_info,
        "POST /sleep": sleep,
        "POST /wake_up": wake,
        "GET /is_sleeping": is_sleeping,
    }


def _completion(job: Job, tokens: Sequence[Token], *, first: bool) -> Json:
    """A response, or one frame of a stream, in vLLM's shape. The first one repeats the prompt."""
    request = job.request
    choice: Json = {
        "index": 0,
        "text": "",
        "token_ids": [token.id for token in tokens],
        "prompt_token_ids": request.prompt if first else None,
        "finish_reason": tokens[-1].finish_reason,
        "logprobs": None,
    }
    if request.logprobs is not None:
        choice["logprobs"] = {
            "token_logprobs": [token.logprobs[token.id] for token in tokens],
            "top_logprobs": [{f"token_id:{id_}": p for id_, p in token.logprobs.items()} for token in tokens],
        }
    if request.prompt_logprobs is not None:
        entries = [{str(id_): {"logprob": p} for id_, p in entry.items()} for entry in job.prompt_logprobs]
        choice["prompt_logprobs"] = [None, *entries]
    answer: Json = {"object": "text_completion", "model": request.model, "choices": [choice]}
    if tokens[-1].finish_reason:
        answer["usage"] = {
            "prompt_tokens": len(request.prompt),
            "completion_tokens": job.reply_length,
            "total_tokens": len(job.ids),
            "prompt_tokens_details": {"cached_tokens": job.reused},
        }
    return answer
