"""Servers beside a test that is not asynchronous."""

import asyncio
import threading
from contextlib import contextmanager
from time import monotonic


@contextmanager
def in_background(work):
    """Run a coroutine on a thread of its own, and cancel it on the way out."""
    loop = asyncio.new_event_loop()
    loop.time = monotonic  # it may outlive a test that patches the clock, and would then sleep for days
    task = loop.create_task(work)
    thread = threading.Thread(target=loop.run_until_complete, args=[asyncio.wait([task])])
    thread.start()
    try:
        yield task
    finally:
        loop.call_soon_threadsafe(task.cancel)
        thread.join()
        loop.run_until_complete(loop.shutdown_default_executor())
        loop.close()
        if not task.cancelled():
            task.result()
