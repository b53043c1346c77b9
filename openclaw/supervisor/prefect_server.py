"""A Prefect server of our own: on loopback, under `data_dir`, and restarted if it dies."""

import pkgutil
import socket
import sys
import time
from contextlib import suppress
from pathlib import Path

import httpx

from openclaw.config import Config
from openclaw.stage import supervised
from openclaw.store import Store
from openclaw.supervisor.arguments import HIDDEN_VARIABLE
from openclaw.supervisor.child import POLL_S, Child, describe_exit, stop
from openclaw.supervisor.environment import quiet_environment
from openclaw.supervisor.logs import Log

_GRACE_S = 3
_UNUSED_SERVICES = ("CLEANUP_RECONCILER", "PAUSE_EXPIRATIONS", "REPOSSESSOR", "TRIGGERS")
_UNFINISHED = {"state": {"type": {"any_": ["PENDING", "RUNNING", "CANCELLING"]}}}


def home_of(config: Config) -> Path:
    return config.data_dir / "prefect"


def client_environment(config: Config, ui_url: str | None) -> dict[str, str]:
    """Ours, without the user's settings for some other Prefect."""
    environment = {
        name: value
        for name, value in quiet_environment().items()
        if not name.startswith("PREFECT_") and name != HIDDEN_VARIABLE
    }
    return environment | {
        "PREFECT_HOME": str(home_of(config)),
        "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
        **({"PREFECT_API_URL": f"{ui_url}/api"} if ui_url else {}),
    }


class PrefectServer:
    def __init__(self, config: Config, listener: socket.socket) -> None:
        self._config = config
        self._home = home_of(config)
        self._home.mkdir(mode=0o700, exist_ok=True)
        self._has_started_once = self._home / "started-once"
        if not self._has_started_once.exists():  # a first start that was cut short leaves half a schema
            for path in self._home.glob("prefect.db*"):
                path.unlink()
        self._log = Log(config.data_dir, "prefect")
        self._socket = listener
        self.ui_url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        self._api = httpx.Client(base_url=f"{self.ui_url}/api", trust_env=False, timeout=30)
        self._has_started = False
        self._pause_s = 0.5
        self._restart_at: float | None = None
        self._start()

    def has_started(self) -> bool:
        """Whether it answers yet. One that ends before that is not worth another try."""
        if (status := self._child.poll()) is not None:
            raise SystemExit(f"The server {describe_exit(status)}.")
        with suppress(httpx.TransportError):
            self._has_started = self._api.get("/health", timeout=2).is_success
        if self._has_started:
            self._has_started_once.touch()
        return self._has_started

    def restart_if_dead(self) -> None:
        if self._child.poll() is None:
            return
        if self._restart_at is None:
            self._pause_s = 1.0 if time.monotonic() - self._started_at > 120 else min(2 * self._pause_s, 15)
            self._restart_at = time.monotonic() + self._pause_s
        elif time.monotonic() > self._restart_at:
            self._restart_at = None
            with suppress(OSError):
                self._start()

    def close_dead_runs(self) -> None:
        """Nobody has used this server yet, so a run that is not over was killed before it could say so."""
        crashed = {"state": {"type": "CRASHED", "message": "Its process was killed."}, "force": True}
        with suppress(httpx.HTTPError):
            for kind in ("task_runs", "flow_runs"):
                for run in (
                    self._api.post(f"/{kind}/filter", json={kind: _UNFINISHED}).raise_for_status().json()
                ):
                    self._api.post(f"/{kind}/{run['id']}/set_state", json=crashed)

    def stop(self) -> None:
        if self._has_started:
            self._let_it_record()
        stop([self._child], _GRACE_S)

    def _start(self) -> None:
        environment = client_environment(self._config, self.ui_url) | {
            "PREFECT_SERVER_UI_API_URL": "/api",
            "PREFECT_SERVER_UI_STATIC_DIRECTORY": str(self._home / "ui"),  # site-packages may be read-only
            "PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT": "false",
            "PREFECT_SERVER_CORS_ALLOWED_ORIGINS": self.ui_url,
            "PREFECT_SERVER_REGISTER_BLOCKS_ON_START": "false",
            "PREFECT_SERVER_SERVICES_TASK_RUN_RECORDER_FLUSH_INTERVAL": "1",
            # One run ahead: a laptop that sleeps for a week wakes to one evaluation, not to several at once.
            "PREFECT_SERVER_SERVICES_SCHEDULER_MIN_RUNS": "1",
            **{f"PREFECT_SERVER_SERVICES_{name}_ENABLED": "false" for name in _UNUSED_SERVICES},
        }
        descriptor = self._socket.fileno()
        module = ["openclaw.supervisor.prefect_server", str(descriptor)]
        self._started_at = time.monotonic()
        # Prefect reads .env and prefect.toml in the working directory, so that is not the user's.
        self._child = Child(
            module, self._config, self._log, environment, cwd=self._home, pass_fds=[descriptor]
        )

    def _let_it_record(self) -> None:
        """The server writes the states of tasks in batches, and would lose the last one."""
        deadline = time.monotonic() + 5
        with suppress(httpx.HTTPError):
            while time.monotonic() < deadline:
                unfinished = self._api.post("/task_runs/count", json={"task_runs": _UNFINISHED}, timeout=3)
                if not unfinished.raise_for_status().json():
                    return
                time.sleep(POLL_S)


def _serve(descriptor: int) -> None:
    import uvicorn
    from starlette.middleware.trustedhost import TrustedHostMiddleware

    with supervised(_GRACE_S) as config, Store(config.data_dir).runtime.hold("prefect-server", wait_s=10):
        app = pkgutil.resolve_name("prefect.server.api.server:create_app")()
        # It has no key and its worker runs commands, so no web page may reach it under a name of its own.
        app = TrustedHostMiddleware(app, allowed_hosts=["127.0.0.1", "localhost"])
        settings = uvicorn.Config(app, log_level="warning", timeout_graceful_shutdown=1)
        uvicorn.Server(settings).run([socket.socket(fileno=descriptor)])


if __name__ == "__main__":
    _serve(int(sys.argv[1]))
