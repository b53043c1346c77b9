"""SIGINT, SIGTERM and SIGHUP all mean the same: stop cleanly."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from types import FrameType

_Handler = Callable[[int, FrameType | None], object]


def interruptible() -> AbstractContextManager[None]:
    """In this block, all three signals raise `KeyboardInterrupt`."""
    return _handled_by(signal.default_int_handler)


def uninterrupted() -> AbstractContextManager[None]:
    """In this block all three are ignored, so that a second Ctrl-C cannot cut a clean-up short."""
    return _handled_by(lambda number, frame: None)


@contextmanager
def _handled_by(handler: _Handler) -> Iterator[None]:
    numbers = [signal.SIGINT, signal.SIGTERM]
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # under nohup it stays ignored
        numbers.append(signal.SIGHUP)
    in_main_thread = threading.current_thread() is threading.main_thread()
    previous = {number: signal.signal(number, handler) for number in numbers if in_main_thread}
    try:
        yield
    finally:
        for number, old in previous.items():
            signal.signal(number, old)
