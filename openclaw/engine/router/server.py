"""The router, its HTTP routes, and the monitoring of its replicas.

The gateway calls `Router` directly, in the same process. The other stages call it over HTTP.
"""

import asyncio
import logging
import secrets
import time
from collections.abc import AsyncGenerator, Callable, Coroutine, Sequence
from contextlib import AsyncExitStack, aclosing, suppress
from functools import partial
from typing import Any, Self
from urllib.parse import urlsplit

from openclaw.config import Config
from openclaw.config.section import plain
from openclaw.engine.client import Chunk, EngineClient, EngineUnavailable
from openclaw.engine.http_server import LOOPBACK, Frames, Handler, bind, json_app, serve, url_of
from openclaw.engine.protocol import Priority, completion_body
from openclaw.engine.router.adapters import VersionRefused, Weights
from openclaw.engine.router.client import ENGINE, HUNG, PERSON, ROUTER, SPARE
from openclaw.engine.router.replica import Hung, Replica
from openclaw.engine.router.rotation import Rotation
from openclaw.engine.router.routing import Dispatcher
from openclaw.engine.router.warm_up import ActiveConversations
from openclaw.records import BASE, OWNER_NAME, Json, Sampling
from openclaw.store import STORE_ERRORS, Store
from openclaw.store.locks import Address

log = logging.getLogger(__name__)


TICK_S = 0.5
"""How often each replica is checked."""
_LAUNCH_S = 30
"""Stages start in any order, so the engine stage gets this long to take its lock before an alert."""


class Router:
    """The single entry point to the engine's replicas.

    Enter it with `async with`. That does not wait for an engine: requests are held until one is ready.
    """

    def __init__(self, config: Config, store: Store) -> None:
        self._store = store
        self._launched = not config.engine.url
        self._is_full = config.train.is_full
        self._has_priorities = config.engine.kind == "builtin"
        self.conversations = ActiveConversations()
        self._dispatcher = Dispatcher(config.engine.max_hold_s)
        self._replicas = [
            Replica(find, config, store, self._dispatcher.notify) for find in _address_finders(config, store)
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
            stack.enter_context(self._store.processes.announce(ROUTER, address))
            background = self._with_priority(Priority.BACKGROUND)
            routes = _routes(self._replicas, self._dispatcher, background, is_full=self._is_full)
            self._start(serve(json_app(routes | {"POST /warm_up": self._warm_up}, address.key), sock))
            if self._is_full:
                self._start(Rotation(self._replicas, self._dispatcher, self._store).run())
            self._clear_earlier_alerts()
            for number, replica in enumerate(self._replicas, 1):
                alert = "engine" if number == 1 else f"engine-{number}"
                self._start(_monitor(replica, self._store, alert, launched=self._launched))
            self._cleanup = stack.pop_all()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._cleanup.aclose()

    @property
    def healthy(self) -> bool:
        """Whether a request would be served, now or when a training step frees the GPU."""
        serving = any(not replica.is_degraded for replica in _live(self._replicas))
        return serving and not any(task.done() for task in self._tasks)

    async def max_context(self) -> int:
        """The smallest context window among the live replicas. Waits until there is one."""
        return await _max_context(self._replicas, self._dispatcher)

    def stream(
        self,
        version: str,
        prompt_ids: Sequence[int],
        sampling: Sampling,
        *,
        stop_ids: Sequence[int] = (),
        grammar: str | None = None,
        session: str | None = None,
        person_id: str = "",
        priority: Priority = Priority.CHAT,
    ) -> AsyncGenerator[Chunk, None]:
        """Stream a reply from a person's `version`. Requests with the same `session` go to the same replica.

        A prefix that it caches is found again only for that person. The owner's chat has a salt too, since
        a `judge.url` on the same engine reads everybody's words with none.
        """

        def call(client: EngineClient, model: str) -> AsyncGenerator[Chunk, None]:
            body = completion_body(model, prompt_ids, sampling, stop_ids, grammar)
            return client.stream_body(
                body | self._with_priority(priority) | {"cache_salt": person_id or OWNER_NAME}
            )

        weights = Weights(person_id, version)
        return self._dispatcher.run(self._replicas, weights, call, len(prompt_ids), session)

    async def _warm_up(self, body: Json) -> Json:
        version, person_id, window = body["model"], body[PERSON], await self.max_context()

        async def read(session: str, ids: Sequence[int]) -> None:
            options = {"session": session, "person_id": person_id, "priority": Priority.WARM_UP}
            async for _ in self.stream(version, ids[: window - 1], Sampling(1, 0.0), **options):
                pass

        await self.conversations.warm_up(person_id, body["forget_count"], read)
        return {}

    def _with_priority(self, priority: Priority) -> Json:
        """vLLM takes one only if it was started for that, and on a GPU a larger batch costs chat little."""
        return {"priority": priority} if self._has_priorities and priority else {}

    def _clear_earlier_alerts(self) -> None:
        """Clear the alerts of further replicas, which an earlier run may have had and this one lacks."""
        with suppress(*STORE_ERRORS):
            for alert in self._store.health.alerts():
                if alert.startswith("engine-"):
                    self._store.health.clear(alert)

    def _start(self, work: Coroutine[Any, Any, None]) -> None:
        task = asyncio.create_task(work)
        task.add_done_callback(_report_crash)
        self._tasks.append(task)

    async def _stop_tasks(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)


def _address_finders(config: Config, store: Store) -> list[Callable[[], Address | None]]:
    if not config.engine.url:
        return [partial(store.processes.find, name) for name in [ENGINE, *[SPARE] * config.train.is_full]]
    return [partial(Address, url, plain(config.engine.api_key)) for url in config.engine.url]


def _live(replicas: Sequence[Replica]) -> list[Replica]:
    return [replica for replica in replicas if replica.is_live]


async def _max_context(replicas: Sequence[Replica], dispatcher: Dispatcher) -> int:
    await dispatcher.hold_until(lambda: _live(replicas))
    return min(replica.info.max_context for replica in _live(replicas))


def _report_crash(task: asyncio.Task[None]) -> None:
    if not task.cancelled():
        log.error("A part of the router has stopped.", exc_info=task.exception())


def _routes(
    replicas: Sequence[Replica], dispatcher: Dispatcher, fields: Json, *, is_full: bool
) -> dict[str, Handler]:
    """The router's HTTP API: an engine's, with versions as its models. `fields` are added to completions.

    Under `/replicas/N`, the same routes reach one replica only. With full weights the gate is not told of
    those: it must not reload the one that serves, and each reload is checked anyway.
    """

    async def completions(among: Sequence[Replica], body: Json) -> Json | Frames:
        def streamed(client: EngineClient, model: str) -> AsyncGenerator[Chunk, None]:
            return client.stream_body(body | fields | {"model": model})

        async def whole(client: EngineClient, model: str) -> Frames:
            yield await client.complete(body | fields | {"model": model})

        weights, prompt = Weights(str(body.pop(PERSON, "")), str(body.get("model"))), body.get("prompt")
        if weights.person_id:
            body["cache_salt"] = weights.person_id
        prompt_tokens = len(prompt) if isinstance(prompt, list) else 0
        if body.get("stream"):
            return _frames(dispatcher.run(among, weights, streamed, prompt_tokens))
        (answer,) = [answer async for answer in dispatcher.run(among, weights, whole, prompt_tokens)]
        return answer

    async def models(among: Sequence[Replica], _: Json) -> Json:
        return {"data": [{"id": BASE, "max_model_len": await _max_context(among, dispatcher)}]}

    async def health(_: Json) -> Json:
        if not _live(replicas):
            raise EngineUnavailable("The engine is down.")
        return {}

    async def live_paths(_: Json) -> Json:
        await dispatcher.hold_until(lambda: _live(replicas))
        return {"paths": [""] if is_full else [path for path, replica in paths.items() if replica.is_live]}

    async def sleep(body: Json) -> Json:
        await health(body)
        if is_full:  # a spare that has only just started has its memory, and is not yet known to be live
            await asyncio.gather(*(replica.reconcile() for replica in replicas if not replica.is_live))
        # Shielded: if the caller died now, the engine could fall asleep after a check had found it awake.
        await asyncio.shield(asyncio.gather(*(replica.sleep() for replica in _live(replicas))))
        return {}

    async def wake(_: Json) -> Json:
        await asyncio.shield(asyncio.gather(*(replica.reconcile() for replica in _live(replicas))))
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


async def _monitor(replica: Replica, store: Store, alert: str, *, launched: bool) -> None:
    """Check the replica and update its alert, in separate loops because a check blocks on a hung engine."""
    async with asyncio.TaskGroup() as group:
        group.create_task(_keep_reconciling(replica))
        group.create_task(_keep_reporting(replica, store, alert, launched))


async def _keep_reconciling(replica: Replica) -> None:
    while True:
        await replica.reconcile()
        await asyncio.sleep(TICK_S)


async def _keep_reporting(replica: Replica, store: Store, alert: str, launched: bool) -> None:
    began = time.monotonic()
    seen = not launched
    shown: str | None = ""  # equal to no result, so the first round clears an earlier run's alert
    while True:
        seen = seen or replica.address is not None
        starting = not seen and (time.monotonic() - began < _LAUNCH_S or store.processes.is_held(ENGINE))
        text = None if starting else _alert_text(replica, launched)
        with suppress(*STORE_ERRORS):  # chat goes on, and the next round tries again
            if text != shown:
                await asyncio.to_thread(store.health.show, alert, text)
                shown = text
            if launched and replica.address and isinstance(replica.failure, Hung):
                await asyncio.to_thread(store.health.set_note, HUNG, replica.address.url)
        await asyncio.sleep(TICK_S)


def _alert_text(replica: Replica, launched: bool) -> str | None:
    """What is wrong with the replica and what to do about it, or None if it is healthy."""
    stall = Hung("The engine has stopped giving tokens, for longer than its prompts explain.")
    failure = replica.failure or (stall if replica.watchdog.stalled else None)
    if failure is None:
        return None
    if launched or replica.address is None:
        return f"{failure} Its log is under logs/ in data_dir."
    where = urlsplit(replica.address.url).netloc.rpartition("@")[2]
    if failure.status in (401, 403):
        return f"The engine at {where} refuses our key. Set engine.api_key, or OPENCLAW_RL_ENGINE_API_KEY."
    if isinstance(failure, VersionRefused):
        return (
            f"{failure} The engine at {where} must allow versions to be loaded while it runs, "
            "and see <data_dir>/versions at engine.versions_path."
        )
    return f"The engine at {where} is out of service: {failure}"
