"""Route a request: choose a replica, hold the caller while there is none, and retry what has not begun."""

import asyncio
import hashlib
import time
from collections.abc import AsyncGenerator, Callable, Sequence
from contextlib import aclosing
from typing import TypeVar

from openclaw.engine.client import EngineClient, EngineError, EngineUnavailable
from openclaw.engine.router.replica import Replica, State
from openclaw.records import BASE

_T = TypeVar("_T")
Call = Callable[[EngineClient, str], AsyncGenerator[_T, None]]
"""Asks a replica's client for something, given that replica's name for the version."""

_RETRIES = 2
_BACKOFF_S = 0.1


class Admission:
    def __init__(self, max_hold_s: float) -> None:
        self._max_hold_s = max_hold_s
        self._changed = asyncio.Event()

    def notify(self) -> None:
        """Let the callers that are held look again."""
        self._changed.set()
        self._changed.clear()

    async def hold_until(self, ready: Callable[[], object], since: float | None = None) -> None:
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
        version: str,
        call: Call[_T],
        prompt_tokens: int,
        session: str | None = None,
    ) -> AsyncGenerator[_T, None]:
        """What `call` yields, all of it from one replica and one version."""
        if not replicas[0].versions.exists(version):
            raise EngineError(f"There is no version {version}.", status=404)
        arrived = time.monotonic()
        failed: list[Replica] = []
        while True:
            await self.hold_until(lambda: any(replica.state is State.UP for replica in replicas), arrived)
            replica = _choose(replicas, session, failed)
            begun = False
            try:
                with replica.admit(version, prompt_tokens) as got_token:
                    await replica.versions.load(version)
                    async with aclosing(call(replica.client, replica.model_name(version))) as items:
                        async for item in items:
                            begun = True
                            got_token()
                            yield item
                return
            except EngineError as error:
                if error.status == 404:
                    replica.versions.forget(version)  # the engine has restarted, too quickly to be missed
                if begun or not _may_pass(error, version):
                    raise
                await replica.recheck()
                failed.append(replica)
                if len(failed) >= len(replicas) + _RETRIES or time.monotonic() - arrived > self._max_hold_s:
                    raise
                await asyncio.sleep(_BACKOFF_S * (failed.count(replica) - 1))


def _may_pass(error: EngineError, version: str) -> bool:
    """Whether the same request could succeed on a second try, or on another replica."""
    if error.status is None or error.status >= 500:
        return True
    return error.status in (401, 403, 408, 429) or (error.status == 404 and version != BASE)


def _choose(replicas: Sequence[Replica], session: str | None, failed: Sequence[Replica]) -> Replica:
    """A session keeps to one replica, which has its prefix. Only the sessions of a dead one move."""
    if len(replicas) == 1:
        return replicas[0]

    def rank(index: int) -> tuple[int, bool, int]:
        replica = replicas[index]
        if session is None:
            order = replica.versions.in_flight.total()
        else:
            order = int.from_bytes(hashlib.blake2b(f"{index}:{session!a}".encode(), digest_size=8).digest())
        return failed.count(replica), replica.is_troubled, order

    return replicas[min((i for i, replica in enumerate(replicas) if replica.state is State.UP), key=rank)]
