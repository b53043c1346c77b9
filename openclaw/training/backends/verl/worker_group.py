"""The ranks as one thing to start, call and stop."""

import uuid
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import ray
from ray.exceptions import RayTaskError
from ray.util.placement_group import placement_group, remove_placement_group
from verl.single_controller.ray.base import RayClassWithInitArgs, RayWorkerGroup, SubRayResourcePool

from openclaw.config import Config
from openclaw.errors import UserError
from openclaw.training.backends.verl.worker import PolicyWorker


class WorkerGroup:
    """A `RayWorkerGroup` in a placement group of our own: verl's waits for room for ever."""

    def __init__(self, config: Config) -> None:
        if not ray.is_initialized():  # Ray would start a head by itself, and not a quiet one
            raise RuntimeError("The backend is closed.")
        self._config = config
        self._cuda = config.model.device == "cuda"
        bundle = {"CPU": 1.0, "GPU": 1.0} if self._cuda else {"CPU": 1.0}
        self._placement = placement_group([bundle] * config.ray.workers, strategy="PACK")

    def start(self, local_folder: Path | None) -> None:
        """Given a folder that they all see, the ranks find each other there, and so open no port for it."""
        self._wait_for_room()
        ranks = self._config.ray.workers
        pool = SubRayResourcePool(
            [self._placement], 0, ranks, process_on_nodes=[ranks], use_gpu=self._cuda, max_colocate_count=1
        )
        meeting: dict[str, Any] = {}
        if local_folder:
            meeting = {
                "worker_env": {"DIST_INIT_METHOD": (local_folder / f"ranks-{uuid.uuid4().hex}").as_uri()},
                "master_addr": "127.0.0.1",  # unused, but verl would start a process to choose them
                "master_port": "0",
            }
        keyless = Config(model=self._config.model, train=self._config.train, data_dir=self._config.data_dir)
        self._workers = RayWorkerGroup(
            pool,
            RayClassWithInitArgs(ray.remote(PolicyWorker), keyless),
            name_prefix=f"openclaw-{uuid.uuid4().hex[:8]}-",
            device_name=self._config.model.device,
            **meeting,
        ).workers
        self.call("reset")

    def call(self, method: str, *arguments: object) -> list[Any]:
        return _results([getattr(worker, method).remote(*arguments) for worker in self._workers])

    def scatter(self, method: str, parts: Sequence[object]) -> None:
        """Call each rank with its own part."""
        pairs = zip(self._workers, parts, strict=True)
        _results([getattr(worker, method).remote(part) for worker, part in pairs])

    def stop(self) -> None:
        """Ray kills the workers with their placement group, even in the middle of a call."""
        remove_placement_group(self._placement)

    def _wait_for_room(self) -> None:
        ranks, wait_s = self._config.ray.workers, self._config.ray.wait_s
        if not self._placement.wait(wait_s):
            free = ray.available_resources()
            needed = f"{ranks} CPUs and {ranks} GPUs" if self._cuda else f"{ranks} CPUs"
            raise UserError(
                f"ray.workers={ranks} needs {needed}, but after {wait_s:g} s the Ray cluster has "
                f"{free.get('CPU', 0):g} CPUs and {free.get('GPU', 0):g} GPUs free. "
                "Add nodes, lower ray.workers or raise ray.wait_s."
            )


def _results(calls: list[Any]) -> list[Any]:
    """Raises as soon as one rank fails, since the others may be waiting for it."""
    results, pending = {}, calls
    while pending:
        [done], pending = ray.wait(pending)
        try:
            results[done] = ray.get(done)
        except RayTaskError as error:
            if isinstance(error.cause, UserError):
                raise error.cause from None
            raise
    return [results[call] for call in calls]
