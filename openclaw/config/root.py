"""`Config`, which holds every group of settings."""

from pathlib import Path
from typing import Self

from pydantic import Field, model_validator

from openclaw.config.learning import (
    DemoConfig,
    EvalConfig,
    GateConfig,
    JudgeConfig,
    LessonsConfig,
    RayConfig,
    ReplayConfig,
)
from openclaw.config.section import AbsolutePath, Section
from openclaw.config.serving import (
    EngineConfig,
    GatewayConfig,
    ModelConfig,
    ObserveConfig,
    RetentionConfig,
    SessionConfig,
)
from openclaw.config.train import TeacherConfig, TrainConfig


class Config(Section):
    """All settings. A field's path is its dotted key, such as `train.lora.rank`."""

    data_dir: AbsolutePath = Field(default=Path("openclaw-data"), validate_default=True)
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

    @model_validator(mode="after")
    def _full_weights_have_a_spare(self) -> Self:
        if self.train.is_full and len(self.engine.url) == 1:
            raise ValueError(
                "train.weights=full needs two replicas in engine.url: one serves, and a spare runs the base "
                "model and the candidates"
            )
        return self

    @model_validator(mode="after")
    def _int8_is_for_our_own_kernels(self) -> Self:
        needs = {
            "model.device=cpu": self.model.device in ("auto", "cpu"),
            "model.dtype=float32": self.model.dtype in ("auto", "float32"),
            "engine.kind=builtin": self.engine.kind in ("auto", "builtin")
            and not (self.engine.url or self.engine.python),
            "train.backend=local": self.train.backend == "local",
            "train.weights=lora": not self.train.is_full,
            "train.quantize=none": self.train.quantize != "nf4",
        }
        if self.model.quantize == "int8" and (
            unmet := [need for need, is_met in needs.items() if not is_met]
        ):
            raise ValueError(f"model.quantize=int8 needs {' and '.join(unmet)}")
        return self

    @property
    def named_gpus(self) -> set[int]:
        """Those that the settings name for the model's engines and its trainer. One that has none takes 0."""
        if not (self.engine.gpus or self.train.gpus):
            return set()
        return {*(self.engine.gpus or [0]), *self.engine.spare_gpus, *(self.train.gpus or [0])}

    @property
    def shares_a_gpu(self) -> bool:
        """Whether, on CUDA, an engine that we launch and the trainer would be on the same GPU."""
        engines = {*(self.engine.gpus or [0]), *(self.engine.spare_gpus if self.train.is_full else ())}
        return not (self.engine.url or self.ray.address) and bool(engines & {*(self.train.gpus or [0])})
