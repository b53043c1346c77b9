"""What to launch for the policy, the judge or the teacher: which model, on which GPUs, with what window."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from openclaw.config import Config
from openclaw.config.hardware import has_vllm
from openclaw.config.serving import ModelConfig
from openclaw.engine.router.client import ENGINE
from openclaw.errors import UserError
from openclaw.model.hub import model_shape


def visible_gpus(gpus: Sequence[int]) -> dict[str, str]:
    """The changes to the environment that leave a process with only these cards.

    The numbers count within an outer `CUDA_VISIBLE_DEVICES`, as a scheduler expects, and otherwise as
    `nvidia-smi` does.
    """
    if not gpus:
        return {}
    outer = os.environ.get("CUDA_VISIBLE_DEVICES")
    if outer is None:
        order = os.environ.get("CUDA_DEVICE_ORDER", "PCI_BUS_ID")
        return {"CUDA_VISIBLE_DEVICES": ",".join(map(str, gpus)), "CUDA_DEVICE_ORDER": order}
    allowed = [card.strip() for card in outer.split(",") if card.strip()]
    if max(gpus) >= len(allowed):
        raise UserError(
            f"The settings ask for card {max(gpus)}, but CUDA_VISIBLE_DEVICES={outer} allows {len(allowed)}. "
            "Cards are counted from 0 within that list."
        )
    return {"CUDA_VISIBLE_DEVICES": ",".join(allowed[index] for index in gpus)}


def context_window(config: ModelConfig) -> int:
    """`model.max_context`, or the model's own limit if that is smaller."""
    try:
        own: int | None = model_shape(config.name).get("max_position_embeddings")
    except (OSError, ValueError) as error:
        raise UserError(f"Cannot read the config.json of {config.name}: {error}") from error
    return min(config.max_context, own or config.max_context)


@dataclass(frozen=True)
class Plan:
    name: str
    """Its lock and its address in the store."""
    model: ModelConfig
    gpus: tuple[int, ...]
    vllm: bool

    @property
    def serves_policy(self) -> bool:
        """Only that engine takes adapters, sleeps, and stands behind the router."""
        return self.name == ENGINE


def make_plan(config: Config, role: str | None) -> Plan:
    engine = config.engine
    if role is None:
        if engine.url:
            raise UserError("engine.url is set, so there is no engine to launch.")
        return Plan(ENGINE, config.model, engine.gpus, engine.kind == "vllm")
    if role not in ("judge", "teacher"):
        raise UserError(f"An engine can be launched as judge or teacher, not as {role}.")
    section = config.judge if role == "judge" else config.teacher
    if not section.model:
        raise UserError(f"{role}.launch needs {role}.model.")
    folder = Path(section.model).expanduser()
    model = config.model.model_copy(update={"name": str(folder) if folder.is_dir() else section.model})
    vllm = has_vllm(engine, model) if engine.url else engine.kind == "vllm"
    return Plan(f"{role}-engine", model, section.gpus, vllm)
