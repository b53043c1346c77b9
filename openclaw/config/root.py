"""The whole configuration."""

from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, Field

from openclaw.config.demo import DemoConfig
from openclaw.config.engine import EngineConfig
from openclaw.config.evaluation import EvalConfig
from openclaw.config.gate import GateConfig
from openclaw.config.gateway import GatewayConfig, SessionConfig
from openclaw.config.judge import JudgeConfig
from openclaw.config.model import ModelConfig
from openclaw.config.observe import ObserveConfig
from openclaw.config.ray import RayConfig
from openclaw.config.replay import ReplayConfig
from openclaw.config.retention import RetentionConfig
from openclaw.config.section import Section
from openclaw.config.train import TeacherConfig, TrainConfig


def _absolute(path: Path) -> Path:
    return path.expanduser().absolute()


class Config(Section):
    data_dir: Annotated[Path, AfterValidator(_absolute)] = Field(
        default=Path("openclaw-data"), validate_default=True
    )
    """Holds the ledger, `shards/`, `versions/` and `logs/`. Created with mode 0700."""
    model: ModelConfig = ModelConfig()
    gateway: GatewayConfig = GatewayConfig()
    session: SessionConfig = SessionConfig()
    engine: EngineConfig = EngineConfig()
    judge: JudgeConfig = JudgeConfig()
    teacher: TeacherConfig = TeacherConfig()
    train: TrainConfig = TrainConfig()
    gate: GateConfig = GateConfig()
    ray: RayConfig = RayConfig()
    retention: RetentionConfig = RetentionConfig()
    observe: ObserveConfig = ObserveConfig()
    replay: ReplayConfig = ReplayConfig()
    eval: EvalConfig = EvalConfig()
    demo: DemoConfig = DemoConfig()
