"""Run the stages for as long as a command needs them, with Prefect or without."""

import json
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from openclaw.cli.common import console
from openclaw.cli.news import News
from openclaw.config import Config
from openclaw.errors import UserError
from openclaw.records import Json
from openclaw.stage import EXIT_USER_ERROR
from openclaw.store import STORE_ERRORS, Store
from openclaw.supervisor.arguments import hide
from openclaw.supervisor.child import POLL_S, Child, describe_exit, stop
from openclaw.supervisor.job import OnProgress, run_to_end
from openclaw.supervisor.logs import Log
from openclaw.supervisor.prefect_api import PrefectApi, prefect_api
from openclaw.supervisor.prepare import prepare, wait_until_gone
from openclaw.supervisor.serving import serving, wait_until_serving
from openclaw.supervisor.signals import uninterrupted
from openclaw.supervisor.stages import LOOP, MODULES, stages_for
from openclaw.supervisor.supervisor import FLOW_GRACE_S, StageEnded

_FOREGROUND = "flows.foreground:run"


class StoppedFromOutside(UserError):
    """Somebody has cancelled the run in Prefect, or signalled its process."""


@dataclass(frozen=True)
class Running:
    url: str
    """The gateway, without `/v1`. For a worker, Prefect's API."""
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
        host = _host(
            _FOREGROUND, entry_point="flows.online:online", parameters={"arguments": shown}, lock="flow"
        )
        try:
            with prefect_api(config) as api, _hosting("flow", host, config, api, hidden) as check:
                news = _announce_start(config, store)
                yield Running(wait_until_serving(config, check, news.print), api.ui_url, check, news)
        finally:
            with uninterrupted():
                wait_until_gone(store, MODULES)
                with suppress(*STORE_ERRORS):  # a flow that was killed has not done it
                    store.shards.seal()


@contextmanager
def worker(arguments: list[str], config: Config) -> Iterator[Running]:
    """Register the deployments and run a worker for them. Enters once they can be run."""
    store = Store(config.data_dir)
    with store.runtime.hold("deploy"):
        wait_until_gone(store, ["worker"], FLOW_GRACE_S)
        shown, hidden = hide(arguments)
        with prefect_api(config) as api:
            host = _host("flows.worker:run", arguments=shown, api_url=api.url)
            with _hosting("worker", host, config, api, hidden) as check:
                console.print(f"Registering. Logs are in {config.data_dir / 'logs'}.", markup=False)
                while not store.runtime.find("worker"):
                    check()
                    time.sleep(POLL_S)
                yield Running(api.url, api.ui_url, check, News(store))


def finite_flow(
    entry_point: str, arguments: Sequence[str], config: Config, on_progress: OnProgress, **parameters: object
) -> Json:
    """Run a flow that ends by itself, such as `flows.replay:offline`, and return its result.

    The flow loads `config` again from `arguments`, and what it gives to `tell_command` reaches `on_progress`.
    Prefect stores and shows `parameters`. Raises `UserError` if the flow fails or is cancelled.
    """
    Store(config.data_dir)
    shown, hidden = hide(arguments)
    host = _host(_FOREGROUND, entry_point=entry_point, parameters={"arguments": shown} | parameters)
    name = entry_point.partition(":")[0].rpartition(".")[2] + "-flow"
    with prefect_api(config) as api, _with_log_tail():
        environment = api.environment | hidden
        return run_to_end(
            config, name, host, on_progress, environment, grace_s=FLOW_GRACE_S, pass_fds=api.descriptors
        )


@contextmanager
def stages(config: Config, names: Sequence[str]) -> Iterator[Running]:
    """Run these stages and the engines that they ask, without Prefect. Enters once chat is served."""
    store = Store(config.data_dir)
    with store.runtime.hold("openclaw-rl"), _with_log_tail():
        wait_until_gone(store, ["supervisor"], 0)
        prepare(config, store, stages_for(config, names))
        news = _announce_start(config, store)
        with serving(config, names, news.print) as (url, check):
            yield Running(url, None, check, news)


def _host(function: str, **keywords: object) -> list[str]:
    return ["openclaw.supervisor.flow_host", function, json.dumps(keywords, default=str)]


@contextmanager
def _hosting(
    name: str, host: Sequence[str], config: Config, api: PrefectApi, hidden: dict[str, str]
) -> Iterator[Callable[[], None]]:
    log = Log(config.data_dir, name)
    child = Child(host, config, log, api.environment | hidden, pass_fds=api.descriptors)

    def check() -> None:
        if (status := child.poll()) is not None:
            raise _why_it_ended(name, status, log)
        api.revive()

    try:
        yield check
    finally:
        with uninterrupted():
            stop([child], FLOW_GRACE_S)


@contextmanager
def _with_log_tail() -> Iterator[None]:
    try:
        yield
    except StageEnded as failure:
        raise failure.with_log_tail() from None


def _announce_start(config: Config, store: Store) -> News:
    console.print(f"Starting {config.model.name}. Logs are in {config.data_dir / 'logs'}.", markup=False)
    return News(store)


def _why_it_ended(name: str, status: int, log: Log) -> UserError:
    if status == EXIT_USER_ERROR and (message := log.user_error()):
        return UserError(message)
    if status == 0:
        return StoppedFromOutside(f"The {name} was stopped from outside.")
    return UserError(f"The {name} {describe_exit(status)}. Its log is {log.path}.\n{log.tail()}")
