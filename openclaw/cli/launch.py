"""Run the stages for as long as a command needs them, with Prefect or without."""

import json
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from openclaw.cli.common import console
from openclaw.cli.news import News
from openclaw.config import Config
from openclaw.errors import UserError
from openclaw.stage import EXIT_USER_ERROR
from openclaw.store import STORE_ERRORS, Store
from openclaw.supervisor.arguments import hide
from openclaw.supervisor.child import POLL_S, Child, describe_exit, stop
from openclaw.supervisor.environment import quiet_environment
from openclaw.supervisor.logs import Log
from openclaw.supervisor.prepare import prepare, wait_until_gone
from openclaw.supervisor.signals import uninterrupted
from openclaw.supervisor.stages import LOOP, MODULES, is_serving, stages_for
from openclaw.supervisor.supervisor import FLOW_GRACE_S, StageFailed, supervise
from openclaw.supervisor.urls import local_url


@dataclass(frozen=True)
class Running:
    url: str
    """The gateway, without `/v1`."""
    ui_url: str | None
    """Prefect's UI."""
    check: Callable[[], None]
    """Raises `UserError` if the run has ended. A trainer or scorer that ends alone is only an alert."""
    news: News


@contextmanager
def online_flow(arguments: list[str], config: Config) -> Iterator[Running]:
    """Run the flow `openclaw-rl`, which loads `config` again from `arguments`. Enters once chat is served."""
    store = Store(config.data_dir)
    with store.runtime.hold("openclaw-rl"):
        wait_until_gone(store, ["flow"], FLOW_GRACE_S)
        wait_until_gone(store, ["supervisor"], 0)
        prepare(config, store, stages_for(config, LOOP))
        shown, hidden = hide(arguments)
        log = Log(config.data_dir, "flow")
        host = ["openclaw.supervisor.flow_host", "flows.online:online", json.dumps({"arguments": shown})]
        flow = Child(host, config, log, quiet_environment() | hidden)

        def check() -> None:
            if (status := flow.poll()) is not None:
                raise UserError(_why_it_ended(status, log))

        try:
            yield _wait_until_serving(config, store, check)
        finally:
            with uninterrupted():
                stop([flow], FLOW_GRACE_S)
                wait_until_gone(store, [*MODULES, "prefect-server"])
                with suppress(*STORE_ERRORS):  # a flow that was killed has not done it
                    store.shards.seal()


@contextmanager
def stages(config: Config, names: Sequence[str]) -> Iterator[Running]:
    """Run these stages and the engines that they ask, without Prefect. Enters once chat is served."""
    store = Store(config.data_dir)
    with store.runtime.hold("openclaw-rl"), supervise(config, names) as supervisor:
        for name in stages_for(config, names):
            threading.Thread(target=supervisor.keep_running, args=(name,), daemon=True).start()

        def check() -> None:
            try:
                supervisor.check()
            except StageFailed as failure:
                raise failure.with_log_tail() from None

        yield _wait_until_serving(config, store, check)


def _wait_until_serving(config: Config, store: Store, check: Callable[[], None]) -> Running:
    console.print(f"Starting {config.model.name}. Logs are in {config.data_dir / 'logs'}.", markup=False)
    news = News(store)
    while not is_serving(config, store):
        check()
        news.print()
        time.sleep(POLL_S)
    check()
    ui = store.runtime.find("flow")
    return Running(local_url(config.gateway.host, config.gateway.port), ui.url if ui else None, check, news)


def _why_it_ended(status: int, log: Log) -> str:
    if status == EXIT_USER_ERROR and (message := log.user_error()):
        return message
    if status == 0:
        return "The flow was stopped from outside."
    return f"The flow {describe_exit(status)}. Its log is {log.path}.\n{log.tail()}"
