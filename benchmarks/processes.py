"""Keep one measurement from inheriting another's memory, threads or warm caches."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor


def apart(function, *arguments):
    """Call it in a new process. That starts with its caller's peak memory, so keep the caller small."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()
