"""Work off the event loop, on threads that all people share."""

import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Executor, Future
from typing import Any, TypeVar

from openclaw.runtime.concurrency import fulfil

_T = TypeVar("_T")


class SerialQueue:
    """Runs its jobs in order on at most one thread of a pool, so one that blocks holds up no other queue."""

    def __init__(self, pool: Executor) -> None:
        self._pool = pool
        self._jobs: deque[tuple[Future[Any], Callable[[], Any]]] = deque()
        self._lock = threading.Lock()

    def submit(self, work: Callable[[], _T]) -> Future[_T]:
        job: Future[_T] = Future()
        with self._lock:
            self._jobs.append((job, work))
            if len(self._jobs) == 1:
                self._pool.submit(self._drain)
        return job

    def _drain(self) -> None:
        while True:
            fulfil(*self._jobs[0])
            with self._lock:
                self._jobs.popleft()
                if not self._jobs:
                    return
