"""A Prefect server of our own: on loopback, under `data_dir`, and restarted if it dies."""

import socket
import sys
import threading
import time
from contextlib import suppress

import httpx

from openclaw.config import Config
from openclaw.errors import UserError
from openclaw.stage import supervised
from openclaw.store import Store
from openclaw.supervisor.child import POLL_S, Child, describe_exit, stop
from openclaw.supervisor.environment import quiet_environment
from openclaw.supervisor.logs import Log

NAME = "prefect-server"
USUAL_PORT = 4200

_GRACE_S = 3
_SERVICES_FOR_DEPLOYMENTS = (
    "CANCELLATION_CLEANUP",
    "CLEANUP_RECONCILER",
    "FOREMAN",
    "LATE_RUNS",
    "PAUSE_EXPIRATIONS",
    "REPOSSESSOR",
    "SCHEDULER",
    "TRIGGERS",
)
_UNFINISHED = {"state": {"type": {"any_": ["PENDING", "RUNNING", "CANCELLING"]}}}


class PrefectServer:
    """We hold its listening socket, so its address is known at once and stays ours across a restart."""

    def __init__(self, config: Config) -> None:
        self._config = config
        self._home = config.data_dir / "prefect"
        self._home.mkdir(mode=0o700, exist_ok=True)
        self._has_started_once = self._home / "started-once"
        if not self._has_started_once.exists():  # a first start that was cut short leaves half a schema
            for path in self._home.glob("prefect.db*"):
                path.unlink()
        self._log = Log(config.data_dir, NAME)
        self._socket = _listen()
        self.ui_url = f"http://127.0.0.1:{self._socket.getsockname()[1]}"
        self._api = httpx.Client(base_url=f"{self.ui_url}/api", trust_env=False, timeout=30)
        self._restarting = threading.Lock()
        self._stopping = threading.Event()
        self._child = self._start()
        self._is_ready = False

    def client_environment(self) -> dict[str, str]:
        """Ours, without the user's settings for some other Prefect."""
        environment = {k: v for k, v in quiet_environment().items() if not k.startswith("PREFECT_")}
        return environment | {
            "PREFECT_HOME": str(self._home),
            "PREFECT_API_URL": f"{self.ui_url}/api",
            "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
            "PREFECT_CLIENT_MAX_RETRIES": "2",
        }

    def wait_until_ready(self) -> None:
        while not self._answers():
            if (status := self._child.poll()) is not None:
                raise UserError(
                    f"The Prefect server {describe_exit(status)}. {self._home} holds only the history of "
                    f"runs, and can be deleted. Its log is {self._log.path}.\n{self._log.tail()}"
                )
        self._is_ready = True
        self._has_started_once.touch()
        threading.Thread(target=self._keep_running, daemon=True).start()
        self._close_dead_runs()

    def stop(self) -> None:
        if self._is_ready:
            self._let_it_record()
        with self._restarting:
            self._stopping.set()
        stop([self._child], _GRACE_S)
        self._socket.close()

    def _start(self) -> Child:
        environment = self.client_environment() | {
            "PREFECT_SERVER_UI_API_URL": "/api",
            "PREFECT_SERVER_UI_STATIC_DIRECTORY": str(self._home / "ui"),  # site-packages may be read-only
            "PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT": "false",
            "PREFECT_SERVER_CORS_ALLOWED_ORIGINS": self.ui_url,
            "PREFECT_SERVER_REGISTER_BLOCKS_ON_START": "false",
            "PREFECT_SERVER_SERVICES_TASK_RUN_RECORDER_FLUSH_INTERVAL": "1",
            **{f"PREFECT_SERVER_SERVICES_{name}_ENABLED": "false" for name in _SERVICES_FOR_DEPLOYMENTS},
        }
        descriptor = self._socket.fileno()
        module = ["openclaw.supervisor.prefect_server", str(descriptor)]
        # Prefect reads .env and prefect.toml in the working directory, so that is not the user's.
        return Child(module, self._config, self._log, environment, cwd=self._home, pass_fds=[descriptor])

    def _keep_running(self) -> None:
        pause_s = 1.0
        while True:
            started = time.monotonic()
            self._child.wait()
            pause_s = 1.0 if time.monotonic() - started > 120 else min(2 * pause_s, 60)
            self._stopping.wait(pause_s)
            with self._restarting, suppress(OSError):
                if self._stopping.is_set():
                    return
                self._child = self._start()

    def _answers(self) -> bool:
        try:
            return self._api.get("/health", timeout=2).is_success
        except httpx.TransportError:
            time.sleep(POLL_S)
            return False

    def _close_dead_runs(self) -> None:
        """We hold the lock on `data_dir`, so a run that is not over was killed before it could say so."""
        crashed = {"state": {"type": "CRASHED", "message": "Its process was killed."}, "force": True}
        with suppress(httpx.HTTPError):
            for kind in ("task_runs", "flow_runs"):
                for run in (
                    self._api.post(f"/{kind}/filter", json={kind: _UNFINISHED}).raise_for_status().json()
                ):
                    self._api.post(f"/{kind}/{run['id']}/set_state", json=crashed)

    def _let_it_record(self) -> None:
        """The server writes the states of tasks in batches, and would lose the last one."""
        deadline = time.monotonic() + 5
        with suppress(httpx.HTTPError):
            while time.monotonic() < deadline:
                unfinished = self._api.post("/task_runs/count", json={"task_runs": _UNFINISHED}, timeout=3)
                if not unfinished.raise_for_status().json():
                    return
                time.sleep(POLL_S)


def _listen() -> socket.socket:
    try:
        return socket.create_server(("127.0.0.1", USUAL_PORT))
    except OSError:
        return socket.create_server(("127.0.0.1", 0))


def _serve(descriptor: int) -> None:
    import uvicorn

    with supervised(_GRACE_S) as config, Store(config.data_dir).runtime.hold(NAME):
        settings = uvicorn.Config(
            "prefect.server.api.server:create_app",
            factory=True,
            log_level="warning",
            timeout_graceful_shutdown=1,
        )
        uvicorn.Server(settings).run([socket.socket(fileno=descriptor)])


if __name__ == "__main__":
    _serve(int(sys.argv[1]))
