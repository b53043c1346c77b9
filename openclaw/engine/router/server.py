"""The router: every request for the engine passes it, and it knows which replicas can serve.

It lives in the gateway's process. The gateway calls it directly, and the other stages over HTTP.
"""

import asyncio
import logging
import secrets
from collections.abc import AsyncGenerator, Callable, Coroutine, Sequence
from contextlib import AsyncExitStack, aclosing, suppress
from functools import partial
from typing import Any, Self

from openclaw.config import Config
from openclaw.config.section import plain
from openclaw.engine.client import Chunk, EngineClient, EngineUnavailable
from openclaw.engine.http_server import LOOPBACK, Frames, Handler, bind, json_app, serve, url_of
from openclaw.engine.router.client import ENGINE, ROUTER
from openclaw.engine.router.health import watch
from openclaw.engine.router.replica import Replica, State
from openclaw.engine.router.routing import Admission
from openclaw.records import BASE, Json, Sampling
from openclaw.store import STORE_ERRORS, Store
from openclaw.store.locks import Address

log = logging.getLogger(__name__)


class Router:
    """Use it with `async with`, which returns at once: callers are held until an engine is ready."""

    def __init__(self, config: Config, store: Store) -> None:
        self._store = store
        self._launched = not config.engine.url
        self._admission = Admission(config.engine.max_hold_s)
        self._replicas = [
            Replica(find, config, store, self._admission.notify) for find in _finders(config, store)
        ]
        self._tasks: list[asyncio.Task[None]] = []
        self._cleanup = AsyncExitStack()

    async def __aenter__(self) -> Self:
        async with AsyncExitStack() as stack:
            sock = stack.enter_context(bind(LOOPBACK, 0))
            address = Address(url_of(sock), secrets.token_urlsafe())
            for replica in self._replicas:
                await stack.enter_async_context(replica.client)
            stack.push_async_callback(self._stop_tasks)
            stack.enter_context(self._store.runtime.announce(ROUTER, address))
            self._start(serve(json_app(_routes(self._replicas, self._admission), address.key), sock))
            self._clear_earlier_alerts()
            for number, replica in enumerate(self._replicas, 1):
                alert = "engine" if number == 1 else f"engine-{number}"
                self._start(watch(replica, self._store, alert, launched=self._launched))
            self._cleanup = stack.pop_all()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._cleanup.aclose()

    @property
    def healthy(self) -> bool:
        """A request would be served, or held through a planned sleep."""
        serving = any(r.state is not State.DOWN and not r.is_troubled for r in self._replicas)
        return serving and not any(task.done() for task in self._tasks)

    async def max_context(self) -> int:
        """The smallest window among the live replicas."""
        await self._admission.hold_until(self._windows)
        return min(self._windows())

    def stream(
        self,
        version: str,
        prompt_ids: Sequence[int],
        sampling: Sampling,
        *,
        stop_ids: Sequence[int] = (),
        session: str | None = None,
    ) -> AsyncGenerator[Chunk, None]:
        def call(client: EngineClient, model: str) -> AsyncGenerator[Chunk, None]:
            return client.stream(model, prompt_ids, sampling, stop_ids=stop_ids)

        return self._admission.run(self._replicas, version, call, len(prompt_ids), session)

    def _clear_earlier_alerts(self) -> None:
        """An earlier run may have had more replicas, and nobody watches those now."""
        with suppress(*STORE_ERRORS):
            for alert in self._store.health.alerts():
                if alert.startswith("engine-"):
                    self._store.health.clear(alert)

    def _windows(self) -> list[int]:
        return [replica.info.max_context for replica in self._replicas if replica.state is not State.DOWN]

    def _start(self, work: Coroutine[Any, Any, None]) -> None:
        task = asyncio.create_task(work)
        task.add_done_callback(_report_crash)
        self._tasks.append(task)

    async def _stop_tasks(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)


def _finders(config: Config, store: Store) -> list[Callable[[], Address | None]]:
    if not config.engine.url:
        return [partial(store.runtime.find, ENGINE)]
    return [partial(Address, url, plain(config.engine.api_key)) for url in config.engine.url]


def _report_crash(task: asyncio.Task[None]) -> None:
    if not task.cancelled():
        log.error("A part of the router has stopped.", exc_info=task.exception())


def _routes(replicas: Sequence[Replica], admission: Admission) -> dict[str, Handler]:
    """To the other stages, the router looks like an engine whose models are the versions."""

    def live(among: Sequence[Replica]) -> list[Replica]:
        return [replica for replica in among if replica.state is not State.DOWN]

    async def completions(among: Sequence[Replica], body: Json) -> Json | Frames:
        def streamed(client: EngineClient, model: str) -> AsyncGenerator[Chunk, None]:
            return client.stream_body(body | {"model": model})

        async def plain(client: EngineClient, model: str) -> Frames:
            yield await client.complete(body | {"model": model})

        version, prompt = str(body.get("model")), body.get("prompt")
        prompt_tokens = len(prompt) if isinstance(prompt, list) else 0
        if body.get("stream"):
            return _frames(admission.run(among, version, streamed, prompt_tokens))
        (answer,) = [answer async for answer in admission.run(among, version, plain, prompt_tokens)]
        return answer

    async def models(among: Sequence[Replica], _: Json) -> Json:
        await admission.hold_until(lambda: live(among))
        window = min(replica.info.max_context for replica in live(among))
        return {"data": [{"id": BASE, "max_model_len": window}]}

    async def health(_: Json) -> Json:
        if not live(replicas):
            raise EngineUnavailable("The engine is down.")
        return {}

    async def live_paths(_: Json) -> Json:
        await admission.hold_until(lambda: live(replicas))
        return {"paths": [path for path, replica in paths.items() if replica.state is not State.DOWN]}

    async def sleep(body: Json) -> Json:
        await health(body)
        # Shielded: were the caller to die now, the engine could fall asleep after we had found it awake.
        await asyncio.shield(asyncio.gather(*(replica.sleep() for replica in live(replicas))))
        return {}

    async def wake(_: Json) -> Json:
        await asyncio.shield(asyncio.gather(*(replica.tend() for replica in live(replicas))))
        return {}

    paths = {f"/replicas/{index}": replica for index, replica in enumerate(replicas)}
    routes: dict[str, Handler] = {
        "GET /health": health,
        "GET /replicas": live_paths,
        "POST /sleep": sleep,
        "POST /wake_up": wake,
    }
    for path, among in [("", replicas), *((path, [replica]) for path, replica in paths.items())]:
        routes[f"POST {path}/v1/completions"] = partial(completions, among)
        routes[f"GET {path}/v1/models"] = partial(models, among)
    return routes


async def _frames(chunks: AsyncGenerator[Chunk, None]) -> Frames:
    async with aclosing(chunks):
        async for chunk in chunks:
            choice = {"token_ids": chunk.ids, "logprobs": {"token_logprobs": chunk.logprobs}}
            yield {"choices": [choice | {"finish_reason": chunk.finish_reason}]}
