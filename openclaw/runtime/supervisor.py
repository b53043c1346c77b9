"""What Prefect cannot do for a stage: own its process, count its consecutive crashes, and stop it in order.

Retrying is the caller's job. Under `up` a Prefect task does it (`tasks/online.py`). For the commands that run
without Prefect, `Supervisor.keep_running` does, with the same delays and the same condition.
"""

import socket
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from openclaw.config import Config
from openclaw.runtime.environment import stage_environment
from openclaw.runtime.preparing import prepare
from openclaw.runtime.processes import POLL_S, Child, Log, StageCrashed, StageFailed, describe_exit, stop
from openclaw.runtime.signals import uninterrupted
from openclaw.runtime.stage_process import EXIT_USER_ERROR, GRACE_S
from openclaw.runtime.stages import (
    CHAT,
    ENGINES,
    MODULES,
    crash_alert,
    failure_alert,
    is_serving,
    local_url,
    stages_for,
)
from openclaw.store import STORE_ERRORS, Store

FLOW_GRACE_S = 3 * GRACE_S
"""How long a flow has to stop the gateway, then the engine, and then to tell Prefect."""

RETRY_DELAYS_S = [0.5, 1, 2, 4, 8, 15, 15]
"""The wait before each retry, by the number of consecutive crashes. After the last retry the stage fails."""

ATTEMPTS_AT_STARTUP = 3

STEADY_S = 120.0
"""A retry that runs this long, once chat has been served, resets the count of consecutive crashes."""


class CrashedAtStartup(StageCrashed):
    """A crash before chat was first served. It gets fewer retries, since its cause is unlikely to pass."""


def should_retry(error: object, attempts: int) -> bool:
    """Whether a stage whose latest of `attempts` raised `error` is worth another."""
    if isinstance(error, CrashedAtStartup):
        return attempts < ATTEMPTS_AT_STARTUP
    return isinstance(error, StageCrashed)


class Supervisor:
    """Owns the stages' processes.

    Each stage has a thread that calls `attempt`. The main thread polls `check`, and finally calls `stop`.
    """

    def __init__(self, config: Config, store: Store, modules: Mapping[str, Sequence[str]] = MODULES) -> None:
        self._config = config
        self._store = store
        self._modules = modules
        self._environment = stage_environment(config)
        self._children: dict[str, Child] = {}
        self._recovered: set[str] = set()
        self._crashes: defaultdict[str, list[str]] = defaultdict(list)  # how each consecutive crash ended
        self._starting = threading.Lock()
        self._stopping = threading.Event()
        self._has_served = False
        self._failure: StageFailed | None = None

    def attempt(self, name: str) -> bool:
        """Run a stage until `stop` (returns False), or until it has recovered from crashes (True).

        A stage that has recovered runs on, and the next call watches the same process. If the process ends,
        this raises `StageCrashed`, or `StageFailed` for something that only the user can fix.
        """
        with self._starting:
            if self._stopping.is_set():
                return False
            child = self._children[name] if name in self._recovered else self._start(name)
            self._recovered.discard(name)
        steady_at = time.monotonic() + STEADY_S
        while (status := child.poll()) is None:
            if self._crashes[name] and self._has_served and time.monotonic() > steady_at:
                self._crashes[name].clear()
                self._recovered.add(name)
                self._set_alert(crash_alert(name), None)
                return True
            time.sleep(POLL_S)
        if self._stopping.is_set():
            return False
        if status == EXIT_USER_ERROR and (message := child.log.user_error()):
            raise StageFailed(f"The {name} cannot run. {message}")
        raise self._crashed(name, describe_exit(status), child.log)

    def record_failure(self, name: str, error: object) -> None:
        """Note that a stage's retries are over. It ends the run at start-up or if chat needs the stage."""
        failure = StageFailed(str(error))
        if isinstance(error, StageCrashed) and error.log:
            crashes = self._crashes[name]
            how = f"ended {len(crashes)} times in a row, and last {crashes[-1]}"
            failure = StageFailed(f"The {name} {how}. Its log is {error.log.path}.", error.log)
        if name in CHAT or not self._has_served:
            self._failure = self._failure or failure
        else:
            self._set_alert(crash_alert(name), None)
            self._set_alert(failure_alert(name), f"{failure} Chat goes on without it until a restart.")

    def keep_running(self, name: str) -> None:
        """What a stage's Prefect task does, for the commands that run without Prefect."""
        while not self._stopping.is_set():
            try:
                self.attempt(name)
            except (StageCrashed, StageFailed) as error:
                attempts = len(self._crashes[name])
                if attempts > len(RETRY_DELAYS_S) or not should_retry(error, attempts):
                    self.record_failure(name, error)
                    return
                self._stopping.wait(RETRY_DELAYS_S[attempts - 1])

    def check(self) -> None:
        """Raise the failure that ends the run, if there is one, and notice when start-up is over."""
        if self._failure:
            raise self._failure
        self._has_served = self._has_served or is_serving(self._config, self._store)

    def stop(self) -> None:
        """Stop every stage, engines last so that replies in flight can finish. Then seal judged turns."""
        with self._starting:
            self._stopping.set()
        stop([child for name, child in self._children.items() if name not in ENGINES])
        stop([child for name, child in self._children.items() if name in ENGINES])
        for name in self._modules:
            self._set_alert(crash_alert(name), None)
        with suppress(*STORE_ERRORS):  # the verdicts are safe in the ledger, and the next run seals them
            self._store.shards.seal()

    def _start(self, name: str) -> Child:
        log = Log(self._config.data_dir, name)
        if crashes := self._crashes[name]:
            message = f"The {name} {crashes[-1]}, and is restarted. Its log is {log.path}."
            self._set_alert(crash_alert(name), message)
        try:
            self._children[name] = Child(self._modules[name], self._config, log, self._environment)
        except OSError as error:
            raise self._crashed(name, f"could not be started ({error.strerror})", log) from None
        return self._children[name]

    def _crashed(self, name: str, how: str, log: Log) -> StageCrashed:
        self._crashes[name].append(how)
        kind = StageCrashed if self._has_served else CrashedAtStartup
        return kind(f"The {name} {how}. Its log is {log.path}.", log)

    def _set_alert(self, alert: str, message: str | None) -> None:
        with suppress(*STORE_ERRORS):  # a full disk must not keep a stage from restarting
            self._store.health.show(alert, message)


@contextmanager
def supervise(config: Config, names: Sequence[str]) -> Iterator[Supervisor]:
    """Lock `data_dir`, prepare it for these stages, and yield a supervisor. No process outlives it."""
    store = Store(config.data_dir)
    with store.processes.hold("supervisor"):
        prepare(config, store, stages_for(config, names))
        supervisor = Supervisor(config, store)
        try:
            yield supervisor
        finally:
            with uninterrupted():
                supervisor.stop()


@contextmanager
def serving(
    config: Config, names: Sequence[str], while_starting: Callable[[], None] = lambda: None
) -> Iterator[tuple[str, Callable[[], None]]]:
    """Run these stages and the engines that they need, without Prefect. Enters once chat is served.

    Yields the gateway's URL, without `/v1`, and a check that raises `StageFailed` if the run has ended.
    """
    with supervise(config, names) as supervisor:
        Store(config.data_dir).health.set_note("flow_run", None)
        for name in stages_for(config, names):
            threading.Thread(target=supervisor.keep_running, args=(name,), daemon=True).start()
        yield wait_until_serving(config, supervisor.check, while_starting), supervisor.check


def wait_until_serving(config: Config, check: Callable[[], None], meanwhile: Callable[[], None]) -> str:
    """Call `check` and `meanwhile` until the gateway serves, and return its URL."""
    store = Store(config.data_dir)
    while not is_serving(config, store):
        check()
        meanwhile()
        time.sleep(POLL_S)
    check()
    return local_url(config.gateway.host, config.gateway.port)


def isolated_config(config: Config, data_dir: Path) -> Config:
    """Settings for stages that run beside a live loop: in another `data_dir`, on a free loopback port."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        gateway = config.gateway.model_copy(update={"host": "127.0.0.1", "port": probe.getsockname()[1]})
    return config.model_copy(update={"data_dir": data_dir, "gateway": gateway})
