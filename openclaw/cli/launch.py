"""Run the stages for as long as a command needs them, with Prefect or without."""

import json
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
from openclaw.supervisor import flow_host
from openclaw.supervisor.arguments import hide
from openclaw.supervisor.child import Child, describe_exit, stop
from openclaw.supervisor.job import OnProgress, run_to_end
from openclaw.supervisor.logs import Log
from openclaw.supervisor.prefect_api import prefect_api
from openclaw.supervisor.prepare import prepare, wait_until_gone
from openclaw.supervisor.serving import serving, wait_until_serving
from openclaw.supervisor.signals import uninterrupted
from openclaw.supervisor.stages import LOOP, MODULES, stages_for
from openclaw.supervisor.supervisor import FLOW_GRACE_S, StageEnded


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
        with prefect_api(config) as api:
            host, hidden = _host(flow_host.ONLINE, arguments, {})
            log = Log(config.data_dir, "flow")
            flow = Child(host, config, log, api.environment | hidden, pass_fds=api.descriptors)

            def check() -> None:
                if (status := flow.poll()) is not None:
                    raise UserError(_why_it_ended(status, log))
                api.revive()

            try:
                news = _announce_start(config, store)
                yield Running(wait_until_serving(config, check, news.print), api.ui_url, check, news)
            finally:
                with uninterrupted():
                    stop([flow], FLOW_GRACE_S)
                    wait_until_gone(store, MODULES)
                    with suppress(*STORE_ERRORS):  # a flow that was killed has not done it
                        store.shards.seal()


def finite_flow(
    entry_point: str, arguments: Sequence[str], config: Config, on_progress: OnProgress, **parameters: object
) -> Json:
    """Run a flow that ends by itself, such as `flows.replay:offline`, and return its result.

    The flow loads `config` again from `arguments`, and what it gives to `tell_command` reaches `on_progress`.
    Prefect stores and shows `parameters`. Raises `UserError` if the flow fails or is cancelled.
    """
    Store(config.data_dir)
    host, hidden = _host(entry_point, arguments, parameters)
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


def _host(entry_point: str, arguments: Sequence[str], parameters: Json) -> tuple[list[str], dict[str, str]]:
    shown, hidden = hide(arguments)
    return [
        flow_host.__name__,
        entry_point,
        json.dumps({"arguments": shown} | parameters, default=str),
    ], hidden


@contextmanager
def _with_log_tail() -> Iterator[None]:
    try:
        yield
    except StageEnded as failure:
        raise failure.with_log_tail() from None


def _announce_start(config: Config, store: Store) -> News:
    console.print(f"Starting {config.model.name}. Logs are in {config.data_dir / 'logs'}.", markup=False)
    return News(store)


def _why_it_ended(status: int, log: Log) -> str:
    if status == EXIT_USER_ERROR and (message := log.user_error()):
        return message
    if status == 0:
        return "The flow was stopped from outside."
    return f"The flow {describe_exit(status)}. Its log is {log.path}.\n{log.tail()}"
