"""Run attempts of the stages, decide which failures deserve another, and stop them all in order."""

import threading
import time
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from openclaw.config import Config
from openclaw.errors import UserError
from openclaw.stage import EXIT_USER_ERROR, GRACE_S
from openclaw.store import STORE_ERRORS, Store
from openclaw.supervisor.child import POLL_S, Child, describe_exit, stop
from openclaw.supervisor.environment import stage_environment
from openclaw.supervisor.logs import Log
from openclaw.supervisor.prepare import prepare
from openclaw.supervisor.signals import uninterrupted
from openclaw.supervisor.stages import (
    CHAT,
    ENGINES,
    MODULES,
    crash_alert,
    failure_alert,
    is_serving,
    stages_for,
)

FLOW_GRACE_S = 3 * GRACE_S
"""How long a flow has to stop the gateway, then the engine, and then to tell Prefect."""


class StageEnded(Exception):
    """The message is safe for Prefect and for alerts; the log may not be."""

    def __init__(self, message: str, log: Log | None = None) -> None:
        super().__init__(message)
        self._log = log

    def with_log_tail(self) -> UserError:
        """The same for the terminal."""
        return UserError(f"{self}\n{self._log.tail()}" if self._log else str(self))


class StageCrashed(StageEnded):
    """An attempt ended, all its processes are gone, and another attempt may do better."""


class StageFailed(StageEnded, UserError):
    """No further attempt will help."""


@dataclass(frozen=True)
class Patience:
    """Only crashes in a row count, so a run of any length never uses its retries up."""

    crashes_at_startup: int = 3
    crashes_later: int = 8
    steady_s: float = 120
    """An attempt that lives this long, while chat is served, ends the row."""
    first_pause_s: float = 0.5
    longest_pause_s: float = 15

    def pause_s(self, crashes: int) -> float:
        return min(self.first_pause_s * 2.0 ** (crashes - 1), self.longest_pause_s) if crashes else 0


class Supervisor:
    """Each stage has a thread that calls `attempt`, and one thread calls `check` or `watch`, then `stop`."""

    def __init__(
        self,
        config: Config,
        store: Store,
        modules: Mapping[str, Sequence[str]] = MODULES,
        patience: Patience = Patience(),
    ) -> None:
        self._config = config
        self._store = store
        self._modules = modules
        self._patience = patience
        self._environment = stage_environment(config)
        self._children: dict[str, Child] = {}
        self._crashes: Counter[str] = Counter()
        self._starting = threading.Lock()
        self._stopping = threading.Event()
        self._has_served = False
        self._failure: StageFailed | None = None

    def attempt(self, name: str) -> None:
        """Run a stage until `stop`. If it ends before that, raise `StageCrashed` or `StageFailed`."""
        log = Log(self._config.data_dir, name)
        self._stopping.wait(self._patience.pause_s(self._crashes[name]))
        with self._starting:
            if self._stopping.is_set():
                return
            try:
                child = self._children[name] = Child(
                    self._modules[name], self._config, log, self._environment
                )
            except OSError as error:
                raise self._crashed(name, f"could not be started ({error.strerror})", log) from None
        status = self._watch(name, child)
        if self._stopping.is_set():
            return
        if status == EXIT_USER_ERROR and (message := log.user_error()):
            raise self._failed(name, StageFailed(f"The {name} cannot run. {message}"))
        raise self._crashed(name, describe_exit(status), log)

    def keep_running(self, name: str) -> None:
        """What a Prefect task with retries does, for those who run without Prefect."""
        with suppress(StageFailed):  # `check` or an alert reports it
            while not self._stopping.is_set():
                with suppress(StageCrashed):
                    self.attempt(name)

    def check(self) -> None:
        """Raise the failure that ends the run: any at start-up, and later only one that ends chat."""
        if self._failure:
            raise self._failure
        self._has_served = self._has_served or is_serving(self._config, self._store)

    def watch(self) -> None:
        """Block until a failure ends the run."""
        while True:
            self.check()
            time.sleep(POLL_S)

    def stop(self) -> None:
        """Engines go last, so that the replies in flight can end. Then what is final is sealed."""
        with self._starting:
            self._stopping.set()
        stop([child for name, child in self._children.items() if name not in ENGINES])
        stop([child for name, child in self._children.items() if name in ENGINES])
        with suppress(*STORE_ERRORS):  # the verdicts are safe in the ledger, and the next run seals them
            for name in self._children:
                self._store.health.clear(crash_alert(name))
            self._store.shards.seal()

    def _watch(self, name: str, child: Child) -> int:
        steady_at = time.monotonic() + self._patience.steady_s
        while (status := child.poll()) is None:
            if self._crashes[name] and self._has_served and time.monotonic() > steady_at:
                self._crashes[name] = 0
                with suppress(*STORE_ERRORS):
                    self._store.health.clear(crash_alert(name))
            time.sleep(POLL_S)
        return status

    def _crashed(self, name: str, how: str, log: Log) -> Exception:
        self._crashes[name] += 1
        limit = self._patience.crashes_later if self._has_served else self._patience.crashes_at_startup
        if self._crashes[name] >= limit:
            message = f"The {name} ended {limit} times in a row, and last {how}. Its log is {log.path}."
            return self._failed(name, StageFailed(message, log))
        message = f"The {name} {how}, and is restarted. Its log is {log.path}."
        with suppress(*STORE_ERRORS):
            self._store.health.alert(crash_alert(name), message)
        return StageCrashed(message)

    def _failed(self, name: str, failure: StageFailed) -> StageFailed:
        if name in CHAT or not self._has_served:
            self._failure = self._failure or failure
            return failure
        with suppress(*STORE_ERRORS):
            self._store.health.clear(crash_alert(name))
            self._store.health.alert(
                failure_alert(name), f"{failure} Chat goes on without it until a restart."
            )
        return failure


@contextmanager
def supervise(config: Config, names: Sequence[str]) -> Iterator[Supervisor]:
    """Take `data_dir` for these stages. No process outlives the block."""
    store = Store(config.data_dir)
    with store.runtime.hold("supervisor"):
        prepare(config, store, stages_for(config, names))
        supervisor = Supervisor(config, store)
        try:
            yield supervisor
        finally:
            with uninterrupted():
                supervisor.stop()
