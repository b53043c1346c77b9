"""The replay flow, which trains on stored turns, or on the lessons in them.

    shards ──select──▶ (judge again) ──▶ (draw lessons) ──▶ trainer ⇄ teacher ──▶ candidate version

It takes no lock of the online loop's, so it runs beside one.
"""

from typing import Literal

from prefect import flow
from prefect.client.schemas import State
from prefect.states import Cancelled
from pydantic import StrictInt

from openclaw.config import load_config
from openclaw.config.learning import Moment
from openclaw.config.loading import person_setting
from openclaw.config.train import Method
from openclaw.records import Json
from openclaw.runtime.environment import flow_arguments
from openclaw.runtime.signals import interruptible
from openclaw.training.replay.hosting import needs_judging, needs_lessons, replaying
from tasks.replay import draw, select, train
from tasks.replay import rejudge as judge_again


@flow(name="openclaw-replay", retries=0, persist_result=False)
def offline(
    arguments: list[str] | None = None,
    shards: list[str] | None = None,
    method: Method | None = None,
    backend: Literal["local", "verl"] | None = None,
    epochs: StrictInt | None = None,
    since: Moment | None = None,
    until: Moment | None = None,
    rejudge: bool | None = None,
    person: str | None = None,
) -> Json | State[None]:
    """Train a candidate version on stored turns. A run that was interrupted goes on if it is run again.

    Args:
        arguments: Config names or YAML paths, then `key=value` overrides. Give keys in the environment.
        shards: Shard files, or folders of them. Unset, the person's own.
        method: The method, with its own learning rate and passes unless `arguments` sets them.
        backend: Where to train.
        epochs: Times that each turn or lesson is trained on.
        since: Only turns from this time on.
        until: Only turns before this time.
        rejudge: Ask the judge again first.
        person: Whose turns and lessons to train on. Unset, the owner's.
    """
    parameters = {
        "replay.shards": shards,
        "train.method": method,
        "train.backend": backend,
        "replay.epochs": epochs,
        "replay.since": since,
        "replay.until": until,
        "replay.rejudge": rejudge,
    }
    config = load_config([*flow_arguments(arguments, parameters), *person_setting("replay", person)])
    try:
        with interruptible(), replaying(config):
            select(config)
            if needs_judging(config):
                judge_again(config)
            if needs_lessons(config):
                draw(config)
            return train(config)
    except KeyboardInterrupt:
        return Cancelled(message="Stopped on request. Run it again to go on.")
