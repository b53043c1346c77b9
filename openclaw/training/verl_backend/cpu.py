"""A verl platform for the CPU, which verl does not have."""

from types import SimpleNamespace

from verl.plugin.platform.platform_cuda import PlatformCUDA


def _nothing() -> int:
    return 0


class CpuPlatform(PlatformCUDA):  # type: ignore[misc]
    """CUDA's platform with the parts that the FSDP2 engine uses replaced."""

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
        """verl passes this to `Tensor.to`, where an index would mean a card."""
        return "cpu"

    def communication_backend_name(self) -> str:
        return "gloo"
