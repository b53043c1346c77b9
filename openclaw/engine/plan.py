"""What to launch for the policy, the judge or the teacher: which model, on which GPUs, with what window."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from openclaw.config import Config
from openclaw.config.serving import ModelConfig
from openclaw.engine.router.client import ENGINE, SPARE
from openclaw.errors import UserError
from openclaw.model.hub import model_shape


def visible_gpus(gpus: Sequence[int]) -> dict[str, str]:
    """The environment variables that restrict a process to these GPUs.

    If `CUDA_VISIBLE_DEVICES` is already set, as by a cluster's scheduler, `gpus` are indices into that list.
    Otherwise they are the numbers that `nvidia-smi` shows.
    """
    if not gpus:
        return {}
    outer = os.environ.get("CUDA_VISIBLE_DEVICES")
    if outer is None:
        order = os.environ.get("CUDA_DEVICE_ORDER", "PCI_BUS_ID")
        return {"CUDA_VISIBLE_DEVICES": ",".join(map(str, gpus)), "CUDA_DEVICE_ORDER": order}
    allowed = [gpu.strip() for gpu in outer.split(",") if gpu.strip()]
    if max(gpus) >= len(allowed):
        raise UserError(
            f"The settings ask for GPU {max(gpus)}, but CUDA_VISIBLE_DEVICES={outer} allows {len(allowed)}. "
            "GPUs are counted from 0 within that list."
        )
    return {"CUDA_VISIBLE_DEVICES": ",".join(allowed[index] for index in gpus)}


def context_window(config: ModelConfig) -> int:
    """`model.max_context`, or the model's own limit if that is smaller."""
    own: int | None = model_shape(config.name).get("max_position_embeddings")
    return min(config.max_context, own or config.max_context)


@dataclass(frozen=True)
class Plan:
    """One engine to launch: its model, its GPUs, and whether it is vLLM or the built-in server."""

    name: str
    """The name of its lock and of its address in the store."""
    model: ModelConfig
    gpus: tuple[int, ...]
    vllm: bool
    several_people: bool = False
    """Whether it needs room for more adapters than one person has."""

    @property
    def serves_policy(self) -> bool:
        """Whether it serves the model being trained. Only such an engine has versions, sleep and a router."""
        return self.name in (ENGINE, SPARE)


def make_plan(config: Config, role: str | None, *, several_people: bool = False) -> Plan:
    """The plan for `role`: "spare", "judge", "teacher", or None for the policy."""
    engine = config.engine
    if role is None:
        if engine.url:
            raise UserError("engine.url is set, so there is no engine to launch.")
        return Plan(ENGINE, config.model, engine.gpus, engine.kind == "vllm", several_people)
    if role == "spare":
        return Plan(SPARE, config.model, engine.spare_gpus or engine.gpus, engine.kind == "vllm")
    if role not in ("judge", "teacher"):
        raise UserError(f"An engine can be launched as spare, judge or teacher, not as {role}.")
    section = config.judge if role == "judge" else config.teacher
    if not section.model:
        raise UserError(f"{role}.launch needs {role}.model.")
    folder = Path(section.model).expanduser()
    name = str(folder) if folder.is_dir() else section.model
    model = config.model.model_copy(update={"name": name, "quantize": "none"})
    vllm = engine.python is not None if engine.url else engine.kind == "vllm"
    return Plan(f"{role}-engine", model, section.gpus, vllm)
