"""Starts what a command needs, and stops it when the command ends: a flow, a worker, or bare stages."""

import json
import shlex
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from openclaw.cli.common import console
from openclaw.config import Config
from openclaw.config.hardware import shortfall
from openclaw.config.machine import Machine
from openclaw.errors import UserError
from openclaw.records import Json
from openclaw.runtime.environment import hide
from openclaw.runtime.event_log import EventLog
from openclaw.runtime.prefect_server import PrefectServer, prefect_server
from openclaw.runtime.preparing import prepare
from openclaw.runtime.processes import (
    POLL_S,
    Child,
    Log,
    OnProgress,
    StageCrashed,
    StageEnded,
    describe_exit,
    disk_error,
    run_to_end,
    stop,
)
from openclaw.runtime.signals import uninterrupted
from openclaw.runtime.stage_process import EXIT_USER_ERROR
from openclaw.runtime.stages import LOOP, MODULES, stages_for, wait_until_gone
from openclaw.runtime.supervisor import FLOW_GRACE_S, serving, wait_until_serving
from openclaw.store import STORE_ERRORS, Store

_STYLES = {"version": "green", "warning": "yellow", "resolved": "dim"}


class StoppedFromOutside(UserError):
    """Somebody has cancelled the run in Prefect, or signalled its process."""


@dataclass(frozen=True)
class Running:
    """What a command gets once its processes are up."""

    url: str
    """The gateway, without `/v1`. For a worker, Prefect's API."""
    prefect: PrefectServer | None
    check: Callable[[], None]
    """Raises `UserError` if the run has ended. A trainer or scorer that ends alone is only an alert."""
    print_events: Callable[[], None]
    """Prints the versions and alerts that are new since the last call."""

    def print_prefect_ui(self) -> None:
        """Print the UI's address and how to log in, but never the key itself."""
        if self.prefect:
            console.print(f"Prefect UI: {self.prefect.ui_url}", markup=False)
        if self.prefect and self.prefect.key_file:
            command = shlex.join(["cat", str(self.prefect.key_file)])
            console.print(f"            Log in with the output of: {command}", markup=False)


@contextmanager
def online_flow(arguments: list[str], config: Config) -> Iterator[Running]:
    """Run the flow `openclaw-rl`, which loads `config` again from `arguments`. Enters once chat is served."""
    with _starting(config) as store, store.processes.hold("openclaw-rl"):
        wait_until_gone(store, ["flow"], FLOW_GRACE_S)
        wait_until_gone(store, ["supervisor"], 0)
        prepare(config, store, stages_for(config, LOOP))
        shown, hidden = hide(arguments)
        module = ["flows.foreground", "flows.online:online", json.dumps({"arguments": shown}), "flow"]
        try:
            with (
                prefect_server(config) as prefect,
                _flow_process("flow", module, config, prefect, hidden) as check,
            ):
                print_events = _announce_start(config, store)
                yield Running(wait_until_serving(config, check, print_events), prefect, check, print_events)
        finally:
            with uninterrupted():
                wait_until_gone(store, MODULES)
                with suppress(*STORE_ERRORS):  # a flow that was killed has not done it
                    store.shards.seal()


@contextmanager
def worker(arguments: list[str], config: Config) -> Iterator[Running]:
    """Register the deployments and run a worker for them. Enters once they can be run."""
    with _starting(config) as store, store.processes.hold("deploy"):
        wait_until_gone(store, ["worker"], FLOW_GRACE_S)
        shown, hidden = hide(arguments)
        with (
            prefect_server(config) as prefect,
            _flow_process(
                "worker", ["flows.worker", prefect.api_url, *shown], config, prefect, hidden
            ) as check,
        ):
            console.print(f"Registering. Logs are in {config.data_dir / 'logs'}.", markup=False)
            while not store.processes.find("worker"):
                check()
                time.sleep(POLL_S)
            yield Running(prefect.api_url, prefect, check, _event_printer(store))


def finite_flow(
    entry_point: str, arguments: Sequence[str], config: Config, on_progress: OnProgress, **parameters: object
) -> Json:
    """Run a flow that ends by itself, such as `flows.replay:offline`, and return its result.

    The flow loads `config` again from `arguments`, and what it gives to `tell_command` reaches `on_progress`.
    Prefect stores and shows `parameters`. Raises `UserError` if the flow fails or is cancelled.
    """
    shown, hidden = hide(arguments)
    module = ["flows.foreground", entry_point, json.dumps({"arguments": shown} | parameters, default=str)]
    name = entry_point.partition(":")[0].rpartition(".")[2] + "-flow"
    with _starting(config), prefect_server(config) as prefect:
        return run_to_end(
            config,
            name,
            module,
            on_progress,
            environment=prefect.environment | hidden,
            grace_s=FLOW_GRACE_S,
            pass_fds=prefect.descriptors,
        )


@contextmanager
def stages(config: Config, names: Sequence[str]) -> Iterator[Running]:
    """Run these stages and the engines that they need, without Prefect. Enters once chat is served."""
    with _starting(config) as store, store.processes.hold("openclaw-rl"):
        wait_until_gone(store, ["supervisor"], 0)
        prepare(config, store, stages_for(config, names))
        print_events = _announce_start(config, store)
        with serving(config, names, print_events) as (url, check):
            yield Running(url, None, check, print_events)


@contextmanager
def _starting(config: Config) -> Iterator[Store]:
    """Opens the store. In the block, a process that ends or a disk that is full becomes a `UserError`."""
    if notice := shortfall(config, Machine.find()):
        console.print(notice, style="yellow", markup=False)
    try:
        store = Store(config.data_dir)
        if error := disk_error(config.data_dir):
            raise error
        yield store
    except StageEnded as failure:
        raise failure.with_log_tail() from None
    except STORE_ERRORS:
        if error := disk_error(config.data_dir):
            raise error from None
        raise


@contextmanager
def _flow_process(
    name: str, module: Sequence[str], config: Config, prefect: PrefectServer, hidden: dict[str, str]
) -> Iterator[Callable[[], None]]:
    """Run a module of `flows/`. Yields a check that raises once its process has ended."""
    log = Log(config.data_dir, name)
    child = Child(module, config, log, prefect.environment | hidden, pass_fds=prefect.descriptors)

    def check() -> None:
        if (status := child.poll()) is not None:
            raise _why_it_ended(name, status, log)
        prefect.restart_if_killed()

    try:
        yield check
    finally:
        with uninterrupted():
            stop([child], FLOW_GRACE_S)


def _why_it_ended(name: str, status: int, log: Log) -> UserError:
    if status == EXIT_USER_ERROR and (message := log.user_error()):
        return UserError(message)
    if status == 0:
        return StoppedFromOutside(f"The {name} was stopped from outside.")
    return StageCrashed(f"The {name} {describe_exit(status)}. Its log is {log.path}.", log).with_log_tail()


def _announce_start(config: Config, store: Store) -> Callable[[], None]:
    console.print(f"Starting {config.model.name}. Logs are in {config.data_dir / 'logs'}.", markup=False)
    return _event_printer(store)


def _event_printer(store: Store) -> Callable[[], None]:
    events = EventLog(store)

    def print_events() -> None:
        with suppress(*STORE_ERRORS):  # a failing disk must not end the command, and chat with it
            for kind, text in events.since_last_call():
                console.print(f"{time.strftime('%H:%M:%S')} {text}", style=_STYLES[kind], markup=False)

    return print_events
