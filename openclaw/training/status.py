"""What the online trainer tells the status: its phase, its last step, and the servers that it waits for."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from typing import Literal, TypeVar

from openclaw.config.train import TrainConfig
from openclaw.engine.client import EngineError, EngineUnavailable
from openclaw.engine.protocol import is_transient
from openclaw.errors import UserError
from openclaw.records import Json, Version
from openclaw.store import Store
from openclaw.store.health import TRAINER_SETTINGS, Health
from openclaw.store.people import People

log = logging.getLogger(__name__)

Phase = Literal["idle", "training", "publishing", "halted"]

_T = TypeVar("_T")
_RETRY_S = 2.0
_REFUSALS = 3
"""Training stops after a server has refused the same call this often, since its setup must be wrong."""
_ATTEMPTS_BEFORE_ALERT = 15
_REJECTIONS_BEFORE_ALERT = 3
_CRASHES = "trainer_crashes"


def announce(health: Health, config: TrainConfig, *, starting: bool) -> None:
    """Record what holds for everybody: the trainer's settings, and whether it is still loading the model."""
    settings = {
        "method": config.method,
        "needs_hints": config.traits.needs_hints,
        "learns_lessons": config.traits.learns_lessons,
        "backend": config.backend,
        "batch_size": config.full_batch,
        "eager": config.eager,
        "quiet_s": config.quiet_s,
    }
    health.set_note(TRAINER_SETTINGS, settings | ({"phase": "starting"} if starting else {}))


class TrainerStatus:
    """Records one person's phase, last step and alerts in their store, where `status` reads them."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._health = store.health

    def reset(self) -> None:
        """End a halt, or a step that an earlier trainer left unfinished. Otherwise it writes nothing."""
        self._health.clear("trainer_halted")
        self._health.clear("trainer_waiting")
        if self._note().get("phase", "idle") != "idle":
            self.enter("idle")

    def enter(self, phase: Phase) -> None:
        self._set(phase=phase)

    def halt(self, why: str) -> None:
        self._health.alert(
            "trainer_halted", f"Training has stopped until a rollback or the next start. {why}"
        )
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
        in_a_row = self._note().get("rejected_in_a_row", 0) + 1
        self._set(last_step=f"Rejected: {why}.", rejected_in_a_row=in_a_row)
        if in_a_row >= _REJECTIONS_BEFORE_ALERT:
            self._health.alert(
                "trainer_rejections", f"The last {in_a_row} updates were rejected, the latest because {why}."
            )

    def crashed(self) -> int:
        """Count a step that crashed the trainer. Returns how many have in a row."""
        self._health.set_note(_CRASHES, in_a_row := (self._health.note(_CRASHES) or 0) + 1)
        return in_a_row

    def survived(self) -> None:
        if self._health.note(_CRASHES):
            self._health.set_note(_CRASHES, 0)

    async def retry(self, server: str, call: Callable[[], Awaitable[_T]]) -> _T:
        """The loop's `Retry`: wait for a server that is down for as long as it takes, with an alert.

        One that is up and fails may do so for this person alone. Its error is raised if there are others.
        """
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
                is_up = not isinstance(error, EngineUnavailable)
                if outages >= _ATTEMPTS_BEFORE_ALERT and is_up and People(self._store).several():
                    raise
            else:
                self._health.clear("trainer_waiting")
                return result
            await asyncio.sleep(_RETRY_S)

    def _note(self) -> Json:
        return self._health.note("trainer") or {}

    def _set(self, **values: object) -> None:
        self._health.set_note("trainer", self._note() | values)
