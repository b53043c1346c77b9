"""Work that runs side by side, in coroutines or on threads."""

import asyncio
from collections.abc import Callable, Coroutine, Iterable
from concurrent.futures import Future
from typing import Any, TypeVar

_T = TypeVar("_T")


async def gather_all(calls: Iterable[Coroutine[Any, Any, _T]]) -> list[_T]:
    """Like `asyncio.gather`, but it waits for every call to end before it raises the first error."""
    tasks = [asyncio.create_task(call) for call in calls]
    await asyncio.gather(*tasks, return_exceptions=True)
    return [task.result() for task in tasks]


def fulfil(job: Future[_T], work: Callable[[], _T]) -> None:
    """Give `job` the outcome of `work`, unless it has been cancelled."""
    if job.set_running_or_notify_cancel():
        try:
            job.set_result(work())
        except BaseException as error:  # noqa: BLE001 (the caller gets it)
            job.set_exception(error)
