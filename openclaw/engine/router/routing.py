"""Route a request: wait for a replica, choose one, and retry if it fails before the first token."""

import asyncio
import hashlib
import time
from collections.abc import AsyncGenerator, Callable, Sequence
from contextlib import aclosing
from dataclasses import dataclass
from typing import TypeVar

from openclaw.engine.client import EngineClient, EngineError, EngineUnavailable
from openclaw.engine.router.adapters import Weights
from openclaw.engine.router.replica import Replica, State
from openclaw.records import BASE

_T = TypeVar("_T")
Call = Callable[[EngineClient, str], AsyncGenerator[_T, None]]
"""One request, as a function of a replica's client and that replica's model name for the version."""

_RETRIES = 2
_BACKOFF_S = 0.1


@dataclass(eq=False)
class _Caller:
    weights: Weights
    refusal: EngineError | None = None


class Dispatcher:
    """Sends requests to replicas. While none is up, it holds each caller for up to `max_hold_s`."""

    def __init__(self, max_hold_s: float) -> None:
        self._max_hold_s = max_hold_s
        self._changed = asyncio.Event()
        self._held: list[_Caller] = []

    def notify(self) -> None:
        """Wake the held callers, because a replica's state has changed."""
        self._changed.set()
        self._changed.clear()

    def awaited(self) -> list[Weights]:
        """What the held callers want, in order of arrival."""
        return [caller.weights for caller in self._held]

    def refuse(self, weights: Weights, error: EngineError) -> None:
        """Fail the callers that are held for these weights, which could not be loaded."""
        for caller in self._held:
            if caller.weights == weights:
                caller.refusal = error
        self.notify()

    async def hold_until(self, ready: Callable[[], object], since: float | None = None) -> None:
        """Wait until `ready()` is true. The time limit counts from `since`, or from now."""
        if ready():
            return
        waited = 0 if since is None else time.monotonic() - since
        try:
            async with asyncio.timeout(self._max_hold_s - waited):
                while not ready():
                    await self._changed.wait()
        except TimeoutError:
            raise EngineUnavailable(f"The engine was not ready within {self._max_hold_s:g} s.") from None

    async def run(
        self,
        replicas: Sequence[Replica],
        weights: Weights,
        call: Call[_T],
        prompt_tokens: int,
        session: str | None = None,
    ) -> AsyncGenerator[_T, None]:
        """Yield what `call` yields, all from one replica and version. A begun reply is never retried."""
        if not any(replica.holding.exists(weights) for replica in replicas):
            raise EngineError(f"There is no version {weights.version}.", status=404)
        arrived = time.monotonic()
        failed: list[Replica] = []
        while True:
            await self._hold_for(replicas, weights, arrived)
            replica = _choose(replicas, weights, session, failed)
            begun = False
            try:
                with replica.admit(prompt_tokens) as got_token:
                    model = replica.model_name(weights)
                    async with replica.holding.use(weights), aclosing(call(replica.client, model)) as items:
                        async for item in items:
                            begun = True
                            got_token()
                            yield item
                return
            except EngineError as error:
                if error.status == 404:
                    replica.holding.forget(weights)  # the engine restarted between two health checks
                if begun or not _is_retryable(error, weights.version):
                    raise
                await replica.recheck()
                failed.append(replica)
                if len(failed) >= len(replicas) + _RETRIES or time.monotonic() - arrived > self._max_hold_s:
                    raise
                await asyncio.sleep(_BACKOFF_S * (failed.count(replica) - 1))

    async def _hold_for(self, replicas: Sequence[Replica], weights: Weights, arrived: float) -> None:
        """Wait for a replica that can take the request. A reload that fails gets a few more tries."""
        self._held.append(caller := _Caller(weights))
        try:
            for tries_left in reversed(range(1 + _RETRIES)):
                await self.hold_until(lambda: caller.refusal or _ready(replicas, weights), arrived)
                if not caller.refusal or _ready(replicas, weights):
                    return
                if not tries_left:
                    raise caller.refusal
                caller.refusal = None
        finally:
            self._held.remove(caller)


def _ready(replicas: Sequence[Replica], weights: Weights) -> list[int]:
    return [
        at
        for at, each in enumerate(replicas)
        if each.state is State.UP and each.holding.is_ready_for(weights)
    ]


def _is_retryable(error: EngineError, version: str) -> bool:
    """Whether the same request could succeed on a second try, or on another replica."""
    if error.status is None or error.status >= 500:
        return True
    return error.status in (401, 403, 408, 429) or (error.status == 404 and version != BASE)


def _choose(
    replicas: Sequence[Replica], weights: Weights, session: str | None, failed: Sequence[Replica]
) -> Replica:
    """Choose a replica that is ready: by fewest failures, then health, then session or load.

    Rendezvous hashing keeps a session on the replica that has its prefix cached, and moves only the sessions
    of a replica that goes down.
    """
    if len(replicas) == 1:
        return replicas[0]

    def rank(index: int) -> tuple[int, bool, int]:
        replica = replicas[index]
        if session is None:
            order = replica.in_flight
        else:
            order = int.from_bytes(hashlib.blake2b(f"{index}:{session!a}".encode(), digest_size=8).digest())
        return failed.count(replica), replica.is_degraded, order

    return replicas[min(_ready(replicas, weights), key=rank)]
