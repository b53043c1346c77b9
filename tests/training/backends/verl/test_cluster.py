"""The embedded Ray is quiet and goes with its trainer, and a cluster that cannot serve is reported."""

import os
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest
from pydantic import ValidationError

from openclaw.config.learning import RayConfig
from openclaw.errors import UserError
from openclaw.training.backends.verl.cluster import connection, own_cluster
from openclaw.training.backends.verl.driver import VerlBackend
from tests.training.backends.verl.parity import make_config
from tests.training.backends.verl.processes import descendants, survivors

TRAINER = """
import asyncio, contextlib, os, signal, time
import ray
from openclaw.training.backends.verl.cluster import connection, own_cluster

@ray.remote
class Busy:
    def work(self, seconds):
        import tabnanny
        time.sleep(seconds)

def start(stack):
    cluster = stack.enter_context(own_cluster(cpus=1))
    stack.enter_context(connection(cluster.address, cluster.credentials, {}))
    worker = Busy.remote()
    ray.get(worker.work.remote(0))
    return worker, worker.work.remote(3600)

async def main(stack):
    stopped = asyncio.Event()
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, stopped.set)
    busy = await asyncio.to_thread(start, stack)
    print("ready", flush=True)
    await stopped.wait()
    os._exit(7)

asyncio.run(main(contextlib.ExitStack()))
"""


@pytest.fixture
def closed_port():
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{reserved.getsockname()[1]}"


@pytest.mark.parametrize("address", ["auto", "local", "", "ray://head:10001", "head", "head:0", "head:70000"])
def test_an_address_is_a_host_and_a_port(address):
    with pytest.raises(ValidationError, match="host and port"):
        RayConfig(address=address)


def test_a_cluster_that_is_not_there_is_reported(closed_port):
    with pytest.raises(UserError, match=f"Cannot reach the Ray cluster at {closed_port}"):
        VerlBackend(make_config("model", address=closed_port))


@pytest.mark.slow
@pytest.mark.parametrize(("number", "status"), [(signal.SIGTERM, 7), (signal.SIGKILL, -9)])
def test_ray_is_quiet_and_ends_with_the_trainer(tmp_path, closed_port, number, status):
    home = tmp_path / ("h" * 150)
    home.mkdir()
    (tmp_path / "tabnanny.py").write_text("raise SystemExit('a file of the user hid a module')")
    environment = os.environ | {
        "HOME": str(home),
        "TMPDIR": str(home),
        "HF_HOME": str(tmp_path / "hub"),
        "RAY_ADDRESS": closed_port,
        "RAY_AUTH_MODE": "disabled",
    }
    with subprocess.Popen(
        [sys.executable, "-P", "-c", TRAINER],
        env=environment,
        cwd=tmp_path,
        stdout=subprocess.PIPE,
        text=True,
        start_new_session=True,
    ) as trainer:
        try:
            assert "ready\n" in trainer.stdout
            processes = descendants(trainer.pid)
            [raylet] = descendants(trainer.pid, "raylet --raylet_socket_name")
            command, seen = raylet.cmdline(), raylet.environ()
            private = Path(seen["HOME"])
            assert (private / "ray_bootstrap_config.yaml").exists()
            # However many cores the machine has, Ray starts no worker ahead of need, and one at a time.
            assert {"--maximum_startup_concurrency=1", "--num_prestart_python_workers=1"} <= set(command)
            assert seen["RAY_enable_worker_prestart"] == "0"
            assert "--node_ip_address=127.0.0.1" in command
            assert (seen["RAY_USAGE_STATS_ENABLED"], seen["RAY_AUTH_MODE"]) == ("0", "token")
            assert seen["HF_HOME"] == str(tmp_path / "hub")

            os.killpg(trainer.pid, number)
            assert trainer.wait(120) == status
        finally:
            trainer.kill()
    assert survivors(processes) == []
    assert not private.exists()
    assert list(home.iterdir()) == []


@pytest.mark.slow
def test_a_cluster_that_refuses_us_or_has_no_room_is_reported_and_left_running(monkeypatch):
    with own_cluster(cpus=1) as cluster:
        config = make_config("/no/such/model", address=cluster.address, workers=3, wait_s=1)
        monkeypatch.setenv("RAY_AUTH_MODE", "token")
        monkeypatch.setenv("RAY_AUTH_TOKEN", "mistyped")
        with pytest.raises(UserError, match="Set RAY_AUTH_TOKEN"):
            VerlBackend(config)

        monkeypatch.setenv("RAY_AUTH_TOKEN", cluster.credentials["RAY_AUTH_TOKEN"])
        with pytest.raises(UserError, match=r"needs 3 CPUs, but .* has 1 CPUs"):
            VerlBackend(config)

        with pytest.raises(UserError, match="/no/such/model is not a folder"):
            VerlBackend(make_config("/no/such/model", address=cluster.address))

        with connection(cluster.address, {}, {}):
            pass
