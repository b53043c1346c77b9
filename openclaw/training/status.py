"""What the online trainer tells the status: its phase, its last step, and the servers that it waits for."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from typing import Literal, TypeVar

from openclaw.config.train import TrainConfig
from openclaw.engine.client import EngineError
from openclaw.errors import UserError
from openclaw.records import Version
from openclaw.store.health import Health
from openclaw.training.step import is_transient

log = logging.getLogger(__name__)

Phase = Literal["starting", "idle", "training", "publishing", "halted"]

_T = TypeVar("_T")
_RETRY_S = 2.0
_REFUSALS = 3
"""Training stops after a server has refused the same call this often, since its setup must be wrong."""
_ATTEMPTS_BEFORE_ALERT = 15
_REJECTIONS_BEFORE_ALERT = 3


class TrainerStatus:
    """Records the trainer's phase, last step and alerts in the store, where `status` reads them."""

    def __init__(self, health: Health, config: TrainConfig) -> None:
        self._health = health
        health.clear("trainer_halted")
        self._set(
            phase="starting",
            method=config.method,
            needs_hints=config.traits.needs_hints,
            learns_lessons=config.traits.learns_lessons,
            backend=config.backend,
            batch_size=config.full_batch,
            eager=config.eager,
            quiet_s=config.quiet_s,
        )

    def enter(self, phase: Phase) -> None:
        self._set(phase=phase)

    def halt(self, why: str) -> None:
        self._health.alert("trainer_halted", f"Training has stopped until the next start. {why}")
        self.enter("halted")

    def published(self, version: Version) -> None:
        log.info("Published %s: %s", version.name, {name: round(x, 5) for name, x in version.metrics.items()})
        self._set(last_step=f"Published {version.name}.", metrics=version.metrics, rejected_in_a_row=0)
        self._health.clear("trainer_rejections")
        self._health.clear("trainer_store")

    def skipped(self, why: str) -> None:
        self._set(last_step=f"Published nothing: {why}.")

    def rejected(self, why: str) -> None:
        log.warning("A step was rejected: %s", why)
        in_a_row = self._health.note("trainer").get("rejected_in_a_row", 0) + 1
        self._set(last_step=f"Rejected: {why}.", rejected_in_a_row=in_a_row)
        if in_a_row >= _REJECTIONS_BEFORE_ALERT:
            self._health.alert(
                "trainer_rejections", f"The last {in_a_row} updates were rejected, the latest because {why}."
            )

    async def retry(self, server: str, call: Callable[[], Awaitable[_T]]) -> _T:
        """The loop's `Retry`: wait for a server that is down for as long as it takes, with an alert."""
        outages = refusals = 0
        while True:
            try:
                result = await call()
            except EngineError as error:
                if is_transient(error):
                    outages += 1
                elif (refusals := refusals + 1) == _REFUSALS:
                    advice = ", and keep teacher.max_tokens within its window" * (server == "teacher")
                    raise UserError(
                        f"The {server} refuses the trainer: {error} Run `openclaw-rl doctor`{advice}."
                    ) from error
                if outages == _ATTEMPTS_BEFORE_ALERT:
                    message = f"The trainer is waiting for the {server}: {error}"
                    self._health.alert("trainer_waiting", message)
            else:
                self._health.clear("trainer_waiting")
                return result
            await asyncio.sleep(_RETRY_S)

    def _set(self, **values: object) -> None:
        self._health.set_note("trainer", (self._health.note("trainer") or {}) | values)
