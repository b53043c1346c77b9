"""Ray's `worker_process_setup_hook`s. One runs as each worker starts, to set verl's platform and engine."""

from types import SimpleNamespace

from verl.plugin.platform import set_platform
from verl.plugin.platform.platform_cuda import PlatformCUDA


def _nothing() -> int:
    return 0


class CpuPlatform(PlatformCUDA):  # type: ignore[misc]
    """verl has no CPU platform. This is CUDA's, with the parts that the FSDP2 engine uses replaced."""

    device_name = "cpu"
    vendor_name = "cpu"
    device_module = SimpleNamespace(
        empty_cache=_nothing,
        synchronize=_nothing,
        memory_allocated=_nothing,
        memory_reserved=_nothing,
        max_memory_allocated=_nothing,
        max_memory_reserved=_nothing,
        mem_get_info=lambda: (0, 0),
    )

    def is_available(self) -> bool:
        return True

    def current_device(self) -> str:
        """verl passes this to `Tensor.to`, where an index would mean a GPU."""
        return "cpu"

    def communication_backend_name(self) -> str:
        return "gloo"


def on_cpu() -> None:
    """Prepare a worker process that trains on the CPU."""
    set_platform(CpuPlatform())
    _register_engine("cpu")


def on_cuda() -> None:
    """Prepare a worker process that trains on a GPU."""
    _register_engine("cuda")


def _register_engine(device: str) -> None:
    # Importing an engine fixes verl's platform, so these must wait until it is chosen.
    from verl.workers.engine import EngineRegistry

    from openclaw.training.backends.verl.worker import MODEL_TYPE, PolicyEngine

    EngineRegistry.register(MODEL_TYPE, "fsdp2", device)(PolicyEngine)
