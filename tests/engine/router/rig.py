"""Real built-in servers, some of whose routes are watched or broken, and a router in front of them."""

import asyncio
import shutil
import time
from contextlib import ExitStack, asynccontextmanager
from urllib.parse import urlsplit

from openclaw.engine.client import EngineError
from openclaw.engine.router.server import Router
from openclaw.records import BASE, Sampling, Version
from tests.engine.small import engine_on
from tests.support.engines import engine_config, serving
from tests.support.waiting import until

PROMPT = [5, 6, 7]
SHORT = Sampling(max_tokens=4, temperature=0)
COMPLETIONS = "POST /v1/completions"
LOAD = "POST /v1/load_lora_adapter"


class Server:
    """A built-in engine that can be restarted on its port. `before[route]` runs ahead of that route."""

    def __init__(self, model, key=None, routes=None):
        self.before = {}
        self.calls = []
        self.reached_asleep = 0
        self._model, self._key, self._routes = model, key, routes
        self._running = ExitStack()
        self.url = None
        self.start()

    def start(self):
        self.engine = engine_on(self._model)
        port = urlsplit(self.url).port if self.url else 0
        self.url = self._running.enter_context(
            serving(self.engine, port=port, key=self._key, wrap=self._wrap)
        )

    def stop(self):
        self._running.close()

    def chats(self):
        return [body for route, body in self.calls if route == COMPLETIONS and body["prompt"] == PROMPT]

    def _wrap(self, routes):
        def watched(route):
            async def handler(body):
                self.calls.append((route, body))
                self.reached_asleep += self.engine.asleep and route in (COMPLETIONS, LOAD)
                if route in self.before:
                    await self.before[route](body)
                return await routes[route](body)

            return handler

        return {route: watched(route) for route in self._routes or routes}


def router_to(store, *servers, **engine):
    return Router(engine_config(store.data_dir, "base", url=[s.url for s in servers], **engine), store)


def write_candidate(store, adapter):
    with store.versions.write_candidate(store.versions.current()) as (name, folder):
        shutil.copytree(adapter, folder, dirs_exist_ok=True)
    return name


def publish(store, adapter):
    name = write_candidate(store, adapter)
    store.versions.publish(Version(name, store.versions.current(), 1, time.time(), "rl", 0, {}), [])
    return name


def failing(times, status=500):
    async def fail(body):
        nonlocal times
        if body.get("prompt", PROMPT) == PROMPT and times:
            times -= 1
            raise EngineError("Broken on purpose.", status=status)

    return fail


async def ask(router, version=BASE, **options):
    """The reply's ids and log-probabilities."""
    chunks = [chunk async for chunk in router.stream(version, PROMPT, SHORT, **options)]
    return [id_ for c in chunks for id_ in c.ids], [logprob for c in chunks for logprob in c.logprobs]


@asynccontextmanager
async def under_load(*askers):
    """Call each of `askers` over and over, and collect the answers. One failure fails the test."""
    answers, stopping = [], False

    async def repeat(asker):
        while not stopping:
            answers.append(await asker())

    async with asyncio.TaskGroup() as group:
        for asker in askers:
            group.create_task(repeat(asker))
        yield answers
        stopping = True


async def more(answers, count):
    target = len(answers) + count
    await until(lambda: len(answers) >= target)
