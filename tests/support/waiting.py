"""Wait for what another thread, task or process will bring about."""

import asyncio
import time

PATIENCE_S = 600


def eventually(condition, timeout_s=PATIENCE_S, explain=lambda: ""):
    """The first true value of `condition()`, which is asked less often as the wait grows."""
    started = time.monotonic()
    while not (value := condition()):
        waited_s = time.monotonic() - started
        assert waited_s < timeout_s, f"Still false after {timeout_s} s. {explain()}"
        time.sleep(min(0.01 + waited_s / 100, 0.1))
    return value


async def until(condition, seconds=120):
    async with asyncio.timeout(seconds):
        while not condition():
            await asyncio.sleep(0.02)
