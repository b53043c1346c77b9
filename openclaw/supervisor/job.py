"""A supervised process that ends by itself, and sends its progress and its result to the parent."""

import json
import os
import select
from collections.abc import Callable, Iterator, Mapping, Sequence

from openclaw.config import Config
from openclaw.records import Json
from openclaw.stage import ANSWER_VARIABLE, GRACE_S, answer
from openclaw.store import Store
from openclaw.supervisor.child import POLL_S, Child, describe_exit, stop
from openclaw.supervisor.environment import stage_environment
from openclaw.supervisor.logs import Log
from openclaw.supervisor.signals import uninterrupted
from openclaw.supervisor.supervisor import StageCrashed, StageFailed

OnProgress = Callable[[Json], None]


def run_job(config: Config, name: str, module: Sequence[str], on_progress: OnProgress) -> Json:
    """Run `python -m <module…>`, which calls `openclaw.stage.run_job`, and return its result.

    Raises `StageFailed` for its `UserError`, and `StageCrashed` for any other end. However this call ends,
    the process and all that it started are gone by then. It takes no lock, so it runs beside a live loop.
    """
    Store(config.data_dir)
    return run_to_end(config, name, module, on_progress, stage_environment(config))


def tell_command(progress: Json) -> None:
    """From inside a flow, reach the command that runs it. Under a worker there is none."""
    answer(progress=progress)


def run_to_end(
    config: Config,
    name: str,
    module: Sequence[str],
    on_progress: OnProgress,
    environment: Mapping[str, str],
    *,
    grace_s: float = GRACE_S,
    pass_fds: Sequence[int] = (),
) -> Json:
    log = Log(config.data_dir, name)
    ours, theirs = os.pipe()
    outcome: Json = {}
    try:
        environment = {**environment, ANSWER_VARIABLE: str(theirs)}
        child = Child(module, config, log, environment, pass_fds=[theirs, *pass_fds])
        try:
            for message in _messages(child, ours):
                if "progress" in message:
                    on_progress(message["progress"])
                else:
                    outcome = message
        finally:
            with uninterrupted():
                stop([child], grace_s)
    finally:
        os.close(ours)
        os.close(theirs)
    if "error" in outcome:
        raise StageFailed(outcome["error"])
    if "result" not in outcome:
        status = child.wait()
        how = describe_exit(status) if status else "was stopped from outside"
        raise StageCrashed(f"The {name} {how}. Its log is {log.path}.", log)
    result: Json = outcome["result"]
    return result


def _messages(child: Child, pipe: int) -> Iterator[Json]:
    unfinished = b""
    while True:
        has_ended = child.poll() is not None
        if select.select([pipe], [], [], 0 if has_ended else POLL_S)[0]:
            *lines, unfinished = (unfinished + os.read(pipe, 2**16)).split(b"\n")
            yield from map(json.loads, lines)
        elif has_ended:
            return
