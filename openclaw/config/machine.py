"""What this machine has: its GPUs, their driver, and the software that can use them. It imports no torch."""

import importlib.util
import os
import runpy
import shutil
import subprocess
import sys
import sysconfig
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

import psutil

GB = 2**30
VLLM_ENVIRONMENT = Path(sys.prefix) / "vllm"
"""Where `install-vllm` puts it. Inside our own environment, it goes when that is deleted."""
VLLM_INSTALLED = VLLM_ENVIRONMENT / "installed"
"""Written last, so that half an installation does not count."""
VLLM_CUDA = 13

_LEAST = {12: (525, 7.0), 13: (580, 7.5)}
"""By major version of CUDA, the oldest driver and the lowest compute capability that PyTorch runs on."""


@dataclass(frozen=True)
class Gpu:
    """One GPU, as `nvidia-smi` describes it."""

    name: str
    memory_gb: float
    compute_capability: float
    driver: int = 580
    used_gb: float = field(default=0, compare=False)


@dataclass(frozen=True)
class Machine:
    """The defaults describe a machine without a GPU, on which nothing else is lacking."""

    gpus: tuple[Gpu, ...] = ()
    memory_gb: float = 64
    torch_cuda: int | None = 13
    """The major version of CUDA that our PyTorch was built for."""
    vllm_python: str | None = None
    """An interpreter that has vLLM."""
    lacks_for_triton: str | None = None

    @classmethod
    def find(cls) -> Self:
        memory_gb = psutil.virtual_memory().total / GB
        if not (gpus := _find_gpus(memory_gb)):
            return cls(memory_gb=memory_gb)
        return cls(gpus, memory_gb, _torch_cuda(), _vllm_python(), _lacks_for_triton())

    def using(self, indices: Collection[int]) -> Self:
        """With these GPUs only. Given none, a process takes the first that it is told of, or the fastest."""
        named = tuple(gpu for index, gpu in enumerate(self.gpus) if index in indices)
        if named or "CUDA_VISIBLE_DEVICES" in os.environ:
            return replace(self, gpus=named or self.gpus[:1])
        fastest = sorted(self.gpus, key=lambda gpu: (gpu.compute_capability, gpu.memory_gb))[-1:]
        return replace(self, gpus=tuple(fastest))

    @property
    def has_bfloat16(self) -> bool:
        return all(gpu.compute_capability >= 8 for gpu in self.gpus)

    def why_no_cuda(self) -> str | None:
        """Why our PyTorch cannot use the GPUs, with the remedy."""
        if not self.gpus:
            return "nvidia-smi lists no GPU."
        if self.torch_cuda is None:
            return "This PyTorch was built without CUDA. Install one that has it."
        return self._too_old("PyTorch", self.torch_cuda)

    def why_no_vllm(self) -> str | None:
        """Why the vLLM that we install could not run here, with the remedy."""
        if self.lacks_for_triton:
            return (
                f"vLLM compiles its LoRA kernels with Triton, which needs {self.lacks_for_triton}. "
                "On Debian or Ubuntu, install the packages gcc and python3-dev."
            )
        return self._too_old("vLLM", VLLM_CUDA)

    def _too_old(self, what: str, cuda: int) -> str | None:
        driver, capability = _LEAST[min(max(cuda, min(_LEAST)), max(_LEAST))]
        for gpu in self.gpus:
            if gpu.compute_capability < capability:
                return (
                    f"{what} for CUDA {cuda} needs a compute capability of {capability}, and the {gpu.name} "
                    f"has {gpu.compute_capability}."
                )
            if gpu.driver < driver:
                return (
                    f"{what} for CUDA {cuda} needs NVIDIA's driver {driver}. Update yours from {gpu.driver}."
                )
        return None


def _find_gpus(main_memory_gb: float) -> tuple[Gpu, ...]:
    """The NVIDIA GPUs that this process may use."""
    fields = "index,uuid,name,memory.total,memory.used,compute_cap,driver_version"
    query = ["nvidia-smi", f"--query-gpu={fields}", "--format=csv,noheader,nounits"]
    try:
        listing = subprocess.run(query, capture_output=True, text=True, timeout=20, check=True).stdout
    except (OSError, subprocess.SubprocessError):
        return ()
    by_index, by_uuid = {}, {}
    for line in listing.strip().splitlines():
        index, uuid, name, memory_mib, used_mib, capability, driver = map(str.strip, line.split(","))
        is_unified = not memory_mib.isdigit()  # it reads "[N/A]", and shares the main memory
        memory_gb = main_memory_gb / 2 if is_unified else float(memory_mib) / 1024
        used_gb = 0 if is_unified else float(used_mib) / 1024
        gpu = Gpu(name, memory_gb, float(capability), int(driver.split(".")[0]), used_gb)
        by_index[index] = by_uuid[uuid] = gpu
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    if visible is None:
        return tuple(by_index.values())
    known = by_index | by_uuid
    return tuple(known[key.strip()] for key in visible.split(",") if key.strip() in known)


def _torch_cuda() -> int | None:
    torch = importlib.util.find_spec("torch")
    assert torch and torch.origin
    version = runpy.run_path(str(Path(torch.origin).with_name("version.py")))["cuda"]
    return int(version.split(".")[0]) if version else None


def _vllm_python() -> str | None:
    if VLLM_INSTALLED.exists():
        return str(VLLM_ENVIRONMENT / "bin" / "python")
    return sys.executable if importlib.util.find_spec("vllm") else None


def _lacks_for_triton() -> str | None:
    """Triton builds a small C module for each kernel, with the compiler that it finds in this way."""
    has = {
        "a C compiler": os.getenv("CC") or shutil.which("gcc") or shutil.which("clang"),
        "the header Python.h": Path(sysconfig.get_path("include"), "Python.h").exists(),
    }
    return " and ".join(what for what, found in has.items() if not found) or None
