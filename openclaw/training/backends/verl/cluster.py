"""Start a private Ray cluster that sends nothing off this machine, or connect to the user's.

`own_cluster` runs this file as the cluster's head process.
"""

import json
import logging
import os
import secrets
import shutil
import site
import socket
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, chdir, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import psutil
import ray
from huggingface_hub import constants as hub
from ray import _raylet
from ray._private import ray_constants
from ray.exceptions import AuthenticationError

import openclaw
from openclaw.errors import UserError

_OBJECT_STORE_BYTES = 512 * 2**20

_DRIVER_CONSTANTS = {
    "ENABLE_RAY_CLUSTER": False,  # take a loopback address as given, and look for no route to the outside
    "RAY_DISABLE_FAILURE_SIGNAL_HANDLER": True,  # or Ray's C++ takes SIGTERM from the trainer
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": False,  # or `uv run` makes Ray upload the current directory
    "NUM_REDIS_GET_RETRIES": 2,  # or a port where something else listens is tried for minutes
}
"""Ray reads these from the environment when it is imported, which verl has done by now."""


@dataclass(frozen=True)
class OwnCluster:
    """A running Ray cluster that we started."""

    address: str
    folder: Path
    """Private, and removed with the cluster."""
    credentials: Mapping[str, str] = field(repr=False)
    """The environment variables that let a process in."""


@contextmanager
def own_cluster(cpus: int, gpus: int = 0) -> Iterator[OwnCluster]:
    """A one-node Ray on loopback, which lasts as long as the block and never outlives this process."""
    folder = Path(tempfile.mkdtemp(prefix="openclaw-ray-", dir="/tmp"))  # socket paths must be short
    # Without this file in its home, a head asks the clouds' metadata addresses where it is running.
    (folder / "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
    credentials = {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": secrets.token_hex(32)}
    options = {
        "num_cpus": cpus,
        "num_gpus": gpus,
        "resources": {"TPU": 0},  # Ray describes a TPU by asking a metadata address
        "object_store_memory": _OBJECT_STORE_BYTES,
        "logging_level": logging.ERROR,
    }
    with subprocess.Popen(
        [sys.executable, "-P", "-m", __name__, folder, json.dumps(options)],
        env=node_environment(folder) | credentials,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
        start_new_session=True,  # so that it is still there to clean up when the trainer's group is killed
    ) as head:
        assert head.stdout
        if not (address := head.stdout.readline().strip()):
            raise RuntimeError("Ray did not start. Its error is above.")
        yield OwnCluster(address, folder, credentials)


def node_environment(home: Path) -> dict[str, str]:
    """The environment of a node that we start, without the `RAY_` variables of any other cluster."""
    loopback = "lo0" if sys.platform == "darwin" else "lo"
    return {name: value for name, value in os.environ.items() if not name.startswith("RAY_")} | {
        "HOME": str(home),
        "HF_HOME": hub.HF_HOME,
        "HF_HUB_CACHE": hub.HF_HUB_CACHE,
        "PYTHONUSERBASE": site.getuserbase(),
        "DO_NOT_TRACK": "1",
        "HF_HUB_DISABLE_TELEMETRY": "1",
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # on any system, this makes loopback the node's address
        "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
        "GLOO_SOCKET_IFNAME": loopback,
        "NCCL_SOCKET_IFNAME": loopback,
        "RAY_enable_worker_prestart": "0",
        "RAY_prestart_worker_first_driver": "0",
        "RAY_worker_niceness": "0",
        "RAY_worker_register_timeout_seconds": "600",
    }


@contextmanager
def connection(address: str, credentials: Mapping[str, str], runtime_env: dict[str, Any]) -> Iterator[None]:
    """Connect to that cluster as a Ray driver. Leaving the block ends our workers and nothing else there."""
    _require_listening(address)
    with ExitStack() as stack:
        stack.enter_context(_overridden(vars(ray_constants), _DRIVER_CONSTANTS))
        stack.enter_context(_overridden(os.environ, {"RAY_USAGE_STATS_ENABLED": "0", **credentials}))
        _raylet.Config.initialize("")  # Ray keeps the first credentials that it saw
        _raylet.AuthenticationTokenLoader.instance().reset_cache()
        try:
            # Ray puts our directory first on the workers' path, where a user's files would hide modules.
            with chdir(Path(openclaw.__file__).parents[1]):
                ray.init(address, runtime_env=runtime_env, logging_level=logging.ERROR)
        except AuthenticationError as error:
            raise UserError(
                f"The Ray cluster at {address} did not let us in. Set RAY_AUTH_TOKEN to its token, "
                "or RAY_AUTH_MODE=disabled if it has none."
            ) from error
        except (ConnectionError, RuntimeError) as error:
            ray.shutdown()
            raise UserError(
                f"Cannot join the Ray cluster at {address}: {str(error).splitlines()[0].rstrip('.')}. "
                "This machine must be one of its nodes, with the same versions of Ray and Python."
            ) from error
        stack.callback(ray.shutdown)
        yield


def _require_listening(address: str) -> None:
    """Fail quickly if nothing listens at the address. Ray itself is slow to give up."""
    host, _, port = address.rpartition(":")
    try:
        socket.create_connection((host.strip("[]"), int(port)), timeout=10).close()
    except OSError as error:
        raise UserError(
            f"Cannot reach the Ray cluster at {address} ({error}). Start it, or unset ray.address."
        ) from error


@contextmanager
def _overridden(values: Any, changes: Mapping[str, object]) -> Iterator[None]:
    """Change entries of a mapping for the length of the block."""
    before = {name: values[name] for name in changes if name in values}
    values.update(changes)
    try:
        yield
    finally:
        for name in changes.keys() - before.keys():
            del values[name]
        values.update(before)


def _run_head(folder: str, options: str) -> None:
    """Start Ray, print its address, and stop it when standard input closes, as it does if the trainer dies.

    Only `own_cluster` may run this, since its environment is what keeps Ray off the network.
    """
    to_trainer = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # Ray's processes must neither write to that pipe nor hold it open
    try:
        context: Any = ray.init("local", include_dashboard=False, _temp_dir=folder, **json.loads(options))
        with suppress(BrokenPipeError), to_trainer:
            print(context.address_info["gcs_address"], file=to_trainer)
        sys.stdin.read()
    finally:
        _kill_descendants()
        shutil.rmtree(folder, ignore_errors=True)
    os._exit(0)  # Ray's own exit would wait for the processes that are gone


def _kill_descendants() -> None:
    """Nothing in the cluster is worth saving, and Ray's own shutdown lets its agents and workers linger."""
    descendants = psutil.Process().children(recursive=True)
    for process in descendants:
        with suppress(psutil.NoSuchProcess):
            process.kill()
    psutil.wait_procs(descendants, timeout=5)


if __name__ == "__main__":
    _run_head(*sys.argv[1:])
