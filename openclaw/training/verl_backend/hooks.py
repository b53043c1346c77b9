"""Ray's `worker_process_setup_hook`s: one runs in each worker as it starts, and registers our engine."""

from verl.plugin.platform import set_platform

from openclaw.training.verl_backend.cpu import CpuPlatform

MODEL_TYPE = "openclaw_policy"
"""The name under which verl's `TrainingWorker` finds the engine."""


def on_cpu() -> None:
    set_platform(CpuPlatform())
    _register_engine("cpu")


def on_cuda() -> None:
    _register_engine("cuda")


def _register_engine(device: str) -> None:
    # Importing an engine fixes verl's platform, so these must wait until it is chosen.
    from verl.workers.engine import EngineRegistry

    from openclaw.training.verl_backend.engine import PolicyEngine

    EngineRegistry.register(MODEL_TYPE, "fsdp2", device)(PolicyEngine)
