"""The engine stage: start a server, publish its address once it generates, and exit if it dies or hangs."""

import asyncio
import logging
import os
import secrets
import threading
from collections.abc import Awaitable, Callable, Coroutine
from concurrent.futures import Future
from contextlib import suppress
from typing import Any, TypeVar

from openclaw.config import Config
from openclaw.engine.client import EngineClient, EngineError, EngineUnavailable
from openclaw.engine.http_server import LOOPBACK, bind, json_app, serve, url_of
from openclaw.engine.plan import Plan, make_plan, visible_gpus
from openclaw.engine.router.client import ENGINE, GPU_LOCK, HUNG, SPARE
from openclaw.engine.router.replica import PROBE_AFTER_S
from openclaw.engine.vllm import VllmExited, private_address, run_vllm
from openclaw.engine.vllm_install import find_build
from openclaw.errors import UserError
from openclaw.model.hub import model_folder
from openclaw.runtime.concurrency import fulfil
from openclaw.store import STORE_ERRORS, Store
from openclaw.store.locks import Address
from openclaw.store.people import People

log = logging.getLogger(__name__)

_T = TypeVar("_T")
_POLL_S = 0.2


class EngineLost(Exception):
    """A working engine died or hung. The stage exits with this error, and is then restarted."""


async def run_engine(config: Config, role: str | None = None) -> None:
    """Serve the model of `role` until cancelled. The policy waits for a training step to free the GPU."""
    store = Store(config.data_dir)
    plan = make_plan(config, role, several_people=People(store).several())
    with store.processes.hold(plan.name):
        while _must_wait(plan, store):
            await asyncio.sleep(_POLL_S)
        log.info("Starting %s with %s.", plan.model.name, "vLLM" if plan.vllm else "the built-in engine")
        address, serving = await (_start_vllm if plan.vllm else _start_builtin)(config, plan)
        server = asyncio.create_task(serving)
        try:
            async with EngineClient(address, read_timeout_s=config.engine.timeout_s) as client:
                await _wait_for_first_token(server, client, config)
                if plan.serves_policy:
                    with suppress(*STORE_ERRORS):  # an earlier engine may have had the same port
                        store.health.set_note(HUNG, None)
                with store.processes.announce(plan.name, address):
                    log.info("The engine is ready at %s.", address.url)
                    if plan.serves_policy:
                        hang = _wait_for_reported_hang(store, address)
                    else:
                        hang = _wait_for_failed_probes(client)
                    await _first_of(asyncio.shield(server), hang)
                raise EngineLost("The engine has stopped generating.")
        except VllmExited as error:
            raise EngineLost(f"vLLM has died: {error}") from None
        finally:
            server.cancel()
            await asyncio.wait([server])


def _must_wait(plan: Plan, store: Store) -> bool:
    """For the trainer to free the GPU. vLLM measures it as it starts, so two do not start at once either."""
    is_second = plan.name == SPARE and plan.model.device == "cuda" and not store.processes.find(ENGINE)
    return is_second or (plan.serves_policy and store.processes.is_held(GPU_LOCK))


async def _start_builtin(config: Config, plan: Plan) -> tuple[Address, Coroutine[Any, Any, None]]:
    if plan.model.device == "cuda" and len(plan.gpus) > 1:
        raise UserError("The built-in engine uses one GPU. Name one, or install vLLM to use several.")
    os.environ.update(visible_gpus(plan.gpus))
    # Imported here, so that a stage that only watches vLLM does not hold PyTorch in memory.
    from openclaw.engine.builtin.engine import Engine, routes

    engine = await _in_daemon_thread(lambda: Engine.load(plan.model))
    sock = bind(LOOPBACK, 0)
    address = Address(url_of(sock), secrets.token_urlsafe())
    return address, _first_of(engine.run(), serve(json_app(routes(engine), address.key), sock))


async def _start_vllm(config: Config, plan: Plan) -> tuple[Address, Coroutine[Any, Any, None]]:
    build = await _in_daemon_thread(lambda: find_build(config))
    folder = await _in_daemon_thread(lambda: model_folder(plan.model.name, weights=True))
    address = private_address()
    return address, run_vllm(config, plan, build, folder.absolute(), address)


async def _wait_for_first_token(server: asyncio.Task[None], client: EngineClient, config: Config) -> None:
    async def first_token() -> None:
        while True:
            with suppress(EngineUnavailable):
                return await client.probe((await client.info()).model)
            await asyncio.sleep(_POLL_S)

    try:
        async with asyncio.timeout(config.engine.startup_s):
            await _first_of(asyncio.shield(server), first_token())
    except TimeoutError:
        raise UserError(
            f"The engine gave no token within {config.engine.startup_s:g} s. Raise engine.startup_s."
        ) from None
    except VllmExited as error:
        raise UserError(f"vLLM could not start: {error}") from None
    except EngineError as error:
        raise UserError(f"The engine started, but it cannot generate: {error}") from None


async def _wait_for_reported_hang(store: Store, address: Address) -> None:
    """Return when the router reports a hang. Only it probes the policy, as it knows when that sleeps."""
    while True:
        await asyncio.sleep(1)
        with suppress(*STORE_ERRORS):
            if store.health.note(HUNG) == address.url:
                return


async def _wait_for_failed_probes(client: EngineClient) -> None:
    """Return when two probes in a row have failed."""
    failures = 0
    while failures < 2:
        await asyncio.sleep(PROBE_AFTER_S)
        try:
            await client.probe((await client.info()).model)
            failures = 0
        except EngineError:
            failures += 1


async def _first_of(*works: Awaitable[None]) -> None:
    """Wait for the first of `works` to return or raise, and cancel the others."""
    tasks = [asyncio.ensure_future(work) for work in works]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        for task in done:
            task.result()
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)


async def _in_daemon_thread(work: Callable[[], _T]) -> _T:
    """Like `asyncio.to_thread`, but the process can exit without waiting for a long download."""
    future: Future[_T] = Future()
    threading.Thread(target=fulfil, args=(future, work), daemon=True).start()
    return await asyncio.wrap_future(future)
