"""Find the GPUs without importing torch, and resolve every `auto` setting from them."""

import importlib.util
import os
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from openclaw.config.root import Config
from openclaw.config.section import Section
from openclaw.config.serving import EngineConfig, ModelConfig

CPU_MODEL = "ibm-granite/granite-4.0-350m"
CUDA_MODEL = "Qwen/Qwen3-4B-Instruct-2507"

_S = TypeVar("_S", bound=Section)


@dataclass(frozen=True)
class Gpu:
    """One GPU, as `nvidia-smi` describes it."""

    name: str
    memory_gb: float
    compute_capability: float


def find_gpus() -> list[Gpu]:
    """The NVIDIA GPUs that this process may use, in the order that CUDA numbers them."""
    query = [
        "nvidia-smi",
        "--query-gpu=index,uuid,name,memory.total,compute_cap",
        "--format=csv,noheader,nounits",
    ]
    try:
        listing = subprocess.run(query, capture_output=True, text=True, timeout=20, check=True).stdout
    except (OSError, subprocess.SubprocessError):
        return []
    by_index, by_uuid = {}, {}
    for line in listing.strip().splitlines():
        index, uuid, name, memory_mib, capability = (cell.strip() for cell in line.split(","))
        memory_gb = float(memory_mib) / 1024 if memory_mib.isdigit() else 0.0  # unified memory reads "[N/A]"
        by_index[index] = by_uuid[uuid] = Gpu(name, memory_gb, float(capability))
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    if visible is None:
        return list(by_index.values())
    known = by_index | by_uuid
    return [known[key.strip()] for key in visible.split(",") if key.strip() in known]


def has_vllm(engine: EngineConfig, model: ModelConfig) -> bool:
    """Whether vLLM can be launched: from `engine.python`, or from this environment on CUDA."""
    installed = model.device == "cuda" and importlib.util.find_spec("vllm") is not None
    return engine.python is not None or installed


def settle(config: Config, gpus: Sequence[Gpu]) -> Config:
    """A copy of `config` with no `auto` left, and with paths that hold in any directory."""
    model = _fill_auto(config.model, device="cuda" if gpus else "cpu")
    cuda = model.device == "cuda"
    has_bfloat16 = cuda and all(gpu.compute_capability >= 8 for gpu in gpus)
    model = _fill_auto(
        model, name=CUDA_MODEL if cuda else CPU_MODEL, dtype="bfloat16" if has_bfloat16 else "float32"
    )
    model = model.model_copy(update={"name": _absolute_if_folder(model.name)})
    if model.chat_template:
        model = model.model_copy(update={"chat_template": model.chat_template.expanduser().absolute()})

    own_kind = "vllm" if has_vllm(config.engine, model) else "builtin"
    engine = _fill_auto(config.engine, kind="external" if config.engine.url else own_kind)
    shares_a_gpu = config.ray.address is None and bool(
        set(engine.gpus or [0]) & set(config.train.gpus or [0])
    )
    engine = _fill_auto(engine, sleep=cuda and engine.kind == "vllm" and shares_a_gpu)

    train = config.train
    if engine.sleep:  # a step holds chat up, so none starts in the middle of a conversation
        train = train.model_copy(update={"batch_size": train.full_batch})

    can_reason = cuda or config.judge.url is not None or config.judge.launch
    judge = _fill_auto(config.judge, kind="reasoning" if can_reason else "label")
    lessons = config.lessons.model_copy(update={"embedder": _absolute_if_folder(config.lessons.embedder)})
    return config.model_copy(
        update={"model": model, "engine": engine, "judge": judge, "lessons": lessons, "train": train}
    )


def _absolute_if_folder(name: str) -> str:
    folder = Path(name).expanduser()
    return str(folder.resolve()) if folder.is_dir() else name


def _fill_auto(section: _S, **choices: Any) -> _S:
    return section.model_copy(update={k: v for k, v in choices.items() if getattr(section, k) == "auto"})
