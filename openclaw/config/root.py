"""`Config`, which holds every group of settings."""

from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, Field

from openclaw.config.learning import (
    DemoConfig,
    EvalConfig,
    GateConfig,
    JudgeConfig,
    LessonsConfig,
    RayConfig,
    ReplayConfig,
)
from openclaw.config.section import Section
from openclaw.config.serving import (
    EngineConfig,
    GatewayConfig,
    ModelConfig,
    ObserveConfig,
    RetentionConfig,
    SessionConfig,
)
from openclaw.config.train import TeacherConfig, TrainConfig


def _absolute(path: Path) -> Path:
    return path.expanduser().absolute()


class Config(Section):
    """All settings. A field's path is its dotted key, such as `train.lora.rank`."""

    data_dir: Annotated[Path, AfterValidator(_absolute)] = Field(
        default=Path("openclaw-data"), validate_default=True
    )
    """Holds the ledger, `shards/`, `versions/` and `logs/`. Created with mode 0700."""
    model: ModelConfig = ModelConfig()
    gateway: GatewayConfig = GatewayConfig()
    session: SessionConfig = SessionConfig()
    engine: EngineConfig = EngineConfig()
    judge: JudgeConfig = JudgeConfig()
    lessons: LessonsConfig = LessonsConfig()
    teacher: TeacherConfig = TeacherConfig()
    train: TrainConfig = Field(default_factory=TrainConfig)  # it loads the method, which imports this
    gate: GateConfig = GateConfig()
    ray: RayConfig = RayConfig()
    retention: RetentionConfig = RetentionConfig()
    observe: ObserveConfig = ObserveConfig()
    replay: ReplayConfig = ReplayConfig()
    eval: EvalConfig = EvalConfig()
    demo: DemoConfig = DemoConfig()
