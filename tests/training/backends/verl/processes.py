"""Find Ray's processes among our descendants, and wait for them to end."""

import time
from contextlib import suppress

import psutil

from tests.support.loop import alive


def descendants(pid=None, title=""):
    found = []
    for process in psutil.Process(pid).children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            if title in " ".join(process.cmdline()):
                found.append(process)
    return found


def survivors(processes, wait_s=120):
    deadline = time.monotonic() + wait_s
    while (left := alive(processes)) and time.monotonic() < deadline:
        time.sleep(0.2)
    return left
