"""Run the real `openclaw-rl` command."""

import json
import os
import signal
import socket
import subprocess
import sys
from contextlib import contextmanager, suppress

import httpx
import psutil

from tests.support.models import tiny_model
from tests.support.waiting import PATIENCE_S, eventually

COMMAND = [sys.executable, "-P", "-m", "openclaw"]


def cli(*arguments, cwd=None, env=None, timeout_s=PATIENCE_S):
    """Run a command that ends by itself."""
    return subprocess.run(
        [*COMMAND, *map(str, arguments)],
        cwd=cwd,
        env=os.environ | (env or {}),
        capture_output=True,
        text=True,
        timeout=timeout_s,
    )


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def alive(processes):
    found = []
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            if process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                found.append(process)
    return found


class Loop:
    """`up`, `capture` or `deploy` in `folder`, on a free port, with the tiny model unless told otherwise."""

    def __init__(self, command, folder, overrides, env=None):
        self.data_dir = folder / "data"
        self.arguments = [f"data_dir={self.data_dir}", f"gateway.port={free_port()}", *overrides]
        if not any(override.startswith("model.name=") for override in overrides):
            self.arguments.append(f"model.name={tiny_model()}")
        environment = os.environ | (env or {})
        settings = dict(argument.partition("=")[::2] for argument in self.arguments)
        key = settings.get("gateway.api_key") or environment.get("OPENCLAW_RL_API_KEY")
        self.url = f"http://127.0.0.1:{settings['gateway.port']}"
        self.http = httpx.Client(
            base_url=self.url,
            headers={"Authorization": f"Bearer {key}"} if key else {},
            timeout=PATIENCE_S,
            trust_env=False,
        )
        self._stdout, self._stderr = folder / f"{command}.stdout", folder / f"{command}.stderr"
        with self._stdout.open("w") as stdout, self._stderr.open("w") as stderr:
            self.process = subprocess.Popen(
                [*COMMAND, command, "--json", *self.arguments],
                cwd=folder,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=stdout,
                stderr=stderr,
                start_new_session=True,
            )
        self._seen = set()

    def wait_until_ready(self):
        self.while_running(lambda: self._stdout.read_text().endswith("}\n"), PATIENCE_S)
        assert "error" not in self.document(), self.report()

    def document(self):
        """What `--json` printed."""
        return json.loads(self._stdout.read_text())

    def output(self):
        """What a person would have seen."""
        return self._stderr.read_text()

    def status(self):
        return self.http.get("/api/status").raise_for_status().json()

    def wait_for(self, predicate, timeout_s=PATIENCE_S):
        """The first status for which `predicate(status)` holds. It waits for a gateway that restarts."""

        def satisfying_status():
            with suppress(httpx.TransportError):
                return predicate(status := self.status()) and status

        return self.while_running(satisfying_status, timeout_s)

    def chat(self, messages, **fields):
        """The reply, as a message to append to `messages`."""
        body = {"model": "openclaw-rl", "messages": messages, "max_tokens": 8} | fields
        return (
            self.http.post("/v1/chat/completions", json=body)
            .raise_for_status()
            .json()["choices"][0]["message"]
        )

    def processes(self):
        """All that the command has been seen to start, and that still live."""
        if self.process.poll() is None:
            with suppress(psutil.NoSuchProcess):
                self._seen.update(psutil.Process(self.process.pid).children(recursive=True))
        return alive(self._seen)

    def process_of(self, module):
        """The live `python -m <module>` of this command, if there is one."""
        for process in self.processes():
            with suppress(psutil.NoSuchProcess):
                if process.cmdline()[3:4] == [module]:
                    return process
        return None

    def stop(self, number=signal.SIGINT):
        """Signal the command, and return its exit status."""
        self.processes()
        self.process.send_signal(number)
        return self.process.wait(PATIENCE_S)

    def report(self):
        logs = [self._stderr, *sorted(self.data_dir.glob("logs/*.log"))]
        return "".join(f"\n--- {log.name}\n{log.read_text(errors='replace')[-3000:]}" for log in logs)

    def while_running(self, condition, timeout_s=PATIENCE_S):
        """Like `eventually`, but it fails at once if the command ends."""

        def checked():
            assert self.process.poll() is None, f"The command ended.{self.report()}"
            return condition()

        return eventually(checked, timeout_s, self.report)


@contextmanager
def started(command, tmp_path, *overrides, env=None):
    """Like `running`, without waiting for it to serve."""
    loop = Loop(command, tmp_path, overrides, env)
    try:
        yield loop
    finally:
        try:
            loop.stop(signal.SIGTERM)
        finally:
            loop.process.kill()
            loop.http.close()
            for process in loop.processes():
                with suppress(psutil.NoSuchProcess):
                    process.kill()


@contextmanager
def running(command, tmp_path, *overrides, env=None):
    """A `Loop` that serves. A second one in the same `tmp_path` resumes the first one's `data_dir`."""
    with started(command, tmp_path, *overrides, env=env) as loop:
        loop.wait_until_ready()
        yield loop
