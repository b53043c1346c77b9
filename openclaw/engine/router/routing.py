"""Route a request: wait for a replica, choose one, and retry if it fails before the first token."""

import asyncio
import hashlib
import time
from collections.abc import AsyncGenerator, Callable, Sequence
from contextlib import aclosing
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


class Dispatcher:
    """Sends requests to replicas. While none is up, it holds each caller for up to `max_hold_s`."""

    def __init__(self, max_hold_s: float) -> None:
        self._max_hold_s = max_hold_s
        self._changed = asyncio.Event()

    def notify(self) -> None:
        """Wake the held callers, because a replica's state has changed."""
        self._changed.set()
        self._changed.clear()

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
        if not replicas[0].adapters.exists(weights):
            raise EngineError(f"There is no version {weights.version}.", status=404)
        arrived = time.monotonic()
        failed: list[Replica] = []
        while True:
            await self.hold_until(lambda: any(replica.state is State.UP for replica in replicas), arrived)
            replica = _choose(replicas, session, failed)
            begun = False
            try:
                with replica.admit(prompt_tokens) as got_token:
                    model = replica.model_name(weights)
                    async with replica.adapters.use(weights), aclosing(call(replica.client, model)) as items:
                        async for item in items:
                            begun = True
                            got_token()
                            yield item
                return
            except EngineError as error:
                if error.status == 404:
                    replica.adapters.forget(weights)  # the engine restarted between two health checks
                if begun or not _is_retryable(error, weights.version):
                    raise
                await replica.recheck()
                failed.append(replica)
                if len(failed) >= len(replicas) + _RETRIES or time.monotonic() - arrived > self._max_hold_s:
                    raise
                await asyncio.sleep(_BACKOFF_S * (failed.count(replica) - 1))


def _is_retryable(error: EngineError, version: str) -> bool:
    """Whether the same request could succeed on a second try, or on another replica."""
    if error.status is None or error.status >= 500:
        return True
    return error.status in (401, 403, 408, 429) or (error.status == 404 and version != BASE)


def _choose(replicas: Sequence[Replica], session: str | None, failed: Sequence[Replica]) -> Replica:
    """Choose a replica that is up: by fewest failures, then health, then session or load.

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

    return replicas[min((i for i, replica in enumerate(replicas) if replica.state is State.UP), key=rank)]
