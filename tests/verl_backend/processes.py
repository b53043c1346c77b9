"""Find Ray's processes among our descendants, and wait for them to end."""

import time
from contextlib import suppress

import psutil


def descendants(pid=None, title=""):
    found = []
    for process in psutil.Process(pid).children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            if title in " ".join(process.cmdline()):
                found.append(process)
    return found


def survivors(processes, wait_s=120):
    deadline = time.monotonic() + wait_s
    while (alive := [process for process in processes if _is_alive(process)]) and time.monotonic() < deadline:
        time.sleep(0.2)
    return alive


def _is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False
