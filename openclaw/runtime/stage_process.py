"""The child's side of a supervised process: `python -m openclaw.<stage>` calls `run_stage`.

The parent writes the settings as one line of JSON to the child's standard input, which keeps keys out of
arguments and files, and holds that pipe open. The pipe closes however the parent dies, and the child then
exits too. A job is a stage that ends by itself, and sends its progress and result through a second pipe.
"""

import asyncio
import json
import logging
import os
import signal
import sys
import textwrap
import threading
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import TextIO

from pydantic import SecretStr

from openclaw.config import Config
from openclaw.errors import UserError
from openclaw.records import Json

EXIT_USER_ERROR = 78
"""The exit status of a stage that a retry cannot help. Its log ends with the message."""

GRACE_S = 10.0
"""How long a stage has to stop by itself."""

StageMain = Callable[[Config], Awaitable[None]]
"""Runs until it is cancelled, and cleans up in `finally`."""

JobMain = Callable[[Config, Callable[[Json], None]], Awaitable[Json]]
"""Reports its progress to the callable, and returns its result."""

ANSWER_VARIABLE = "OPENCLAW_RL_ANSWER_FD"
"""Names the descriptor of a job's second pipe."""

_answering = threading.Lock()


def encode_config(config: Config) -> bytes:
    """The line that a child reads from its standard input. It holds the keys in clear."""
    return json.dumps(_plain(config.model_dump())).encode() + b"\n"


def expand_home(text: str) -> str:
    """Expand a leading `~/`. The parent must do it, because a stage has a `HOME` of its own."""
    return str(Path(text).expanduser()) if text.startswith("~/") else text


def _plain(value: object) -> object:
    match value:
        case dict():
            return {key: _plain(item) for key, item in value.items()}
        case list() | tuple():
            return [_plain(item) for item in value]
        case SecretStr():
            return value.get_secret_value()
        case str() | Path():
            return expand_home(str(value))
    return value


def run_stage(main: StageMain, new_loop: Callable[[], asyncio.AbstractEventLoop] | None = None) -> None:
    """A stage's entry point: run `main` until a signal arrives or the parent dies."""
    with supervised() as config, asyncio.Runner(loop_factory=new_loop) as runner:
        runner.run(_until_signal(main, config))


def run_job(main: JobMain) -> None:
    """A job's entry point: run `main`, and send its progress and result to `processes.run_to_end`."""

    async def run(config: Config) -> None:
        answer(result=await main(config, lambda progress: answer(progress=progress)))

    run_stage(run)


def tell_command(progress: Json) -> None:
    """From inside a flow, send progress to the command that runs it. Under a worker there is none."""
    answer(progress=progress)


def answer(**message: object) -> None:
    """Send a line of JSON to the parent, if it listens."""
    if pipe := _answer_pipe():
        with _answering, suppress(BrokenPipeError):  # the parent is gone, and we are about to exit
            print(json.dumps(message, default=str), file=pipe, flush=True)


@cache
def _answer_pipe() -> TextIO | None:
    if not (descriptor := int(os.environ.pop(ANSWER_VARIABLE, 0))):
        return None
    os.set_inheritable(descriptor, False)
    return os.fdopen(descriptor, "w")


@contextmanager
def supervised(grace_s: float = GRACE_S) -> Iterator[Config]:
    """Yield the settings, tie this process's life to its parent's, and report a `UserError` to it."""
    config = Config.model_validate_json(sys.stdin.buffer.readline())
    logging.basicConfig(level=logging.WARNING, format="%(asctime)s %(levelname)s %(name)s: %(message)s")
    logging.getLogger("openclaw").setLevel(logging.INFO)
    _answer_pipe()  # before we start any process that would inherit it
    if os.getsid(0) == os.getpid():
        _kill_group_on_exit()
    threading.Thread(target=_exit_with_parent, args=(grace_s,), daemon=True).start()
    try:
        yield config
    except UserError as error:
        answer(error=str(error))  # first, since the log may be on a full disk
        # The indent tells the rest of the message from whatever libraries print on their way out.
        print("\nerror: " + textwrap.indent(str(error), "  ").lstrip(), file=sys.stderr, flush=True)
        sys.exit(EXIT_USER_ERROR)


async def _until_signal(main: StageMain, config: Config) -> None:
    task = asyncio.ensure_future(main(config))
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, lambda: task.cancelling() or task.cancel())
    with suppress(asyncio.CancelledError):
        await task


def _exit_with_parent(grace_s: float) -> None:
    while os.read(0, 4096):
        pass
    os.kill(os.getpid(), signal.SIGTERM)
    time.sleep(grace_s)
    os._exit(1)


def _kill_group_on_exit() -> None:
    """Start a shell that kills our process group when we end, so that even SIGKILL leaves no vLLM."""
    read_end, _held_until_exit = os.pipe()
    script = "trap '' INT TERM HUP; read _; kill -s KILL 0"
    actions = [(os.POSIX_SPAWN_DUP2, read_end, 0)]
    os.posix_spawn("/bin/sh", ["sh", "-c", script], {}, file_actions=actions)
    os.close(read_end)
