"""Run stages for the length of a block, with threads in place of Prefect's tasks."""

import socket
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from openclaw.config import Config
from openclaw.store import Store
from openclaw.supervisor.child import POLL_S
from openclaw.supervisor.stages import is_serving, stages_for
from openclaw.supervisor.supervisor import supervise
from openclaw.supervisor.urls import local_url


@contextmanager
def serving(
    config: Config, names: Sequence[str], while_starting: Callable[[], None] = lambda: None
) -> Iterator[tuple[str, Callable[[], None]]]:
    """Run these stages and the engines that they ask. Enters once chat is served.

    Gives the gateway's URL, without `/v1`, and a check that raises `StageFailed` if the run has ended.
    """
    with supervise(config, names) as supervisor:
        Store(config.data_dir).health.set_note("flow_run", None)
        for name in stages_for(config, names):
            threading.Thread(target=supervisor.keep_running, args=(name,), daemon=True).start()
        yield wait_until_serving(config, supervisor.check, while_starting), supervisor.check


def wait_until_serving(config: Config, check: Callable[[], None], meanwhile: Callable[[], None]) -> str:
    """Returns the gateway's URL."""
    store = Store(config.data_dir)
    while not is_serving(config, store):
        check()
        meanwhile()
        time.sleep(POLL_S)
    check()
    return local_url(config.gateway.host, config.gateway.port)


def apart(config: Config, data_dir: Path) -> Config:
    """Settings for stages on a free loopback port, with the files and locks of `data_dir`."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        gateway = config.gateway.model_copy(update={"host": "127.0.0.1", "port": probe.getsockname()[1]})
    return config.model_copy(update={"data_dir": data_dir, "gateway": gateway})
