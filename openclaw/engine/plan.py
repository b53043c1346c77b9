"""Which model, GPUs and kind of server to launch for the policy, the judge or the teacher."""

from dataclasses import dataclass
from pathlib import Path

from openclaw.config import Config
from openclaw.config.hardware import has_vllm
from openclaw.config.model import ModelConfig
from openclaw.engine import names
from openclaw.errors import UserError


@dataclass(frozen=True)
class Plan:
    name: str
    """Its lock and its address in the store."""
    model: ModelConfig
    gpus: tuple[int, ...]
    vllm: bool

    @property
    def serves_policy(self) -> bool:
        """Only that engine takes adapters, sleeps, and stands behind the door."""
        return self.name == names.ENGINE


def make_plan(config: Config, role: str | None) -> Plan:
    engine = config.engine
    if role is None:
        if engine.url:
            raise UserError("engine.url is set, so there is no engine to launch.")
        return Plan(names.ENGINE, config.model, engine.gpus, engine.kind == "vllm")
    if role not in ("judge", "teacher"):
        raise UserError(f"An engine can be launched as judge or teacher, not as {role}.")
    section = config.judge if role == "judge" else config.teacher
    if not section.model:
        raise UserError(f"{role}.launch needs {role}.model.")
    folder = Path(section.model).expanduser()
    model = config.model.model_copy(update={"name": str(folder) if folder.is_dir() else section.model})
    vllm = has_vllm(engine, model) if engine.url else engine.kind == "vllm"
    return Plan(f"{role}-engine", model, section.gpus, vllm)
