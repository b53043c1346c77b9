"""What the trainer tells the status and its log about itself."""

import logging
from typing import Literal

from openclaw.config.train import TrainConfig
from openclaw.records import Version
from openclaw.store.health import Health

log = logging.getLogger(__name__)

Phase = Literal["starting", "idle", "training", "publishing", "halted"]

_REJECTIONS_BEFORE_ALERT = 3


class Progress:
    def __init__(self, health: Health, config: TrainConfig) -> None:
        self._health = health
        health.clear("trainer_halted")
        self._set(
            phase="starting",
            method=config.method,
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

    def _set(self, **values: object) -> None:
        self._health.set_note("trainer", (self._health.note("trainer") or {}) | values)
