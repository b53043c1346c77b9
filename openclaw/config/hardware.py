"""Resolve every `auto` setting for a machine: a model, a type, quantisation and an engine that fit it."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any, TypeVar

from openclaw.config.machine import Machine
from openclaw.config.memory import Estimate, Shape
from openclaw.config.root import Config
from openclaw.config.section import Section

_S = TypeVar("_S", bound=Section)


@dataclass(frozen=True)
class Known:
    """A model that `auto` may choose. Its shape is here, so that nothing is downloaded to choose it."""

    shape: Shape
    overflows_float16: bool = False
    can_judge: bool = False
    """Whether it is large enough to be the reasoning judge."""


CPU_MODEL = "ibm-granite/granite-4.0-350m"
CUDA_MODEL = "Qwen/Qwen3-4B-Instruct-2507"
MODELS = {
    CUDA_MODEL: Known(Shape(2560, 36, 32, 8, 128, 9728, 151936), can_judge=True),
    "ibm-granite/granite-4.0-micro": Known(Shape(2560, 40, 40, 8, 64, 8192, 100352), True, can_judge=True),
    "Qwen/Qwen2.5-1.5B-Instruct": Known(Shape(1536, 28, 12, 2, 128, 8960, 151936)),
    CPU_MODEL: Known(Shape(1024, 28, 16, 4, 64, 2048, 100352), overflows_float16=True),
}
"""The largest first. All call tools, answer without reasoning first, and have the Apache licence."""

_WINDOWS = (32768, 24576, 20480, 16384)
"""An agent's prompt alone has about 14,000 tokens, so a smaller model is better than a smaller window."""
_ECONOMIES: tuple[dict[str, Any], ...] = (
    {},
    {"checkpoint_above": 0},
    {"checkpoint_above": 0, "quantize": "nf4"},
    {"checkpoint_above": 0, "quantize": "nf4", "max_tokens": 4096},
)
"""What the trainer gives up, one thing after another, until it fits."""
_SIDE_BY_SIDE = 0.85
"""The share of a GPU that engine and trainer may fill together, without taking turns."""


def settle(config: Config, machine: Machine) -> Config:
    """A copy of `config` with no `auto` left, and with paths that hold in any directory."""
    fitting = largest_model(machine := machine.using(config.named_gpus))
    has_its_model = config.model.name != "auto" or bool(config.engine.url)
    can_use_cuda = not machine.why_no_cuda() and bool(fitting or has_its_model)
    is_int8 = config.model.quantize == "int8"
    model = _fill_auto(config.model, device="cuda" if can_use_cuda and not is_int8 else "cpu")
    cuda = model.device == "cuda"
    on_cuda = fitting if fitting and not config.engine.url else CUDA_MODEL
    model = _fill_auto(model, name=on_cuda if cuda else CPU_MODEL)
    model = model.model_copy(update={"name": _absolute_if_folder(model.name)})
    if model.chat_template:
        model = model.model_copy(update={"chat_template": model.chat_template.expanduser().absolute()})
    config = _fitted(_with_engine(config.model_copy(update={"model": model}), machine), machine)

    train, known = _fill_auto(config.train, quantize="none"), MODELS.get(model.name)
    if config.engine.sleep:  # a step holds chat up, so none starts in the middle of a conversation
        train = train.model_copy(update={"batch_size": train.full_batch})
    can_reason = (cuda and (not known or known.can_judge)) or config.judge.url or config.judge.launch
    judge = _fill_auto(config.judge, kind="reasoning" if can_reason else "label")
    lessons = config.lessons.model_copy(update={"embedder": _absolute_if_folder(config.lessons.embedder)})
    return config.model_copy(update={"judge": judge, "lessons": lessons, "train": train})


def largest_model(machine: Machine) -> str | None:
    """The first of `MODELS` that fits. It depends on the cards alone, so that every command finds it."""
    for name, known in MODELS.items() if machine.gpus else ():
        if machine.has_bfloat16 or not known.overflows_float16:
            config = _with_engine(Config.model_validate({"model": {"name": name, "device": "cuda"}}), machine)
            if Estimate(_fitted(config, machine), known.shape).fits(machine):
                return name
    return None


def shortfall(config: Config, machine: Machine) -> str | None:
    """Why settled `config` leaves a GPU unused, or serves slowly on it. None if it does not, or by choice."""
    machine = machine.using(config.named_gpus)
    if machine.gpus and config.model.device == "cpu":
        if why := machine.why_no_cuda():
            return f"The model runs on the CPU. {why}"
        if not largest_model(machine):
            card = min(machine.gpus, key=lambda gpu: gpu.memory_gb)
            return (
                f"The model runs on the CPU, since none that we know fits the {card.name} "
                f"({card.memory_gb:.0f} GB) with {machine.memory_gb:.0f} GB of main memory."
            )
    if config.model.device == "cuda" and config.engine.kind == "builtin" and not config.engine.python:
        why = machine.why_no_vllm() or "`openclaw-rl install-vllm` installs a faster one."
        return f"The built-in engine serves, which is slow on a GPU. {why}"
    return None


def _with_engine(config: Config, machine: Machine) -> Config:
    """With the model's type, and the engine's kind and interpreter."""
    model, engine = config.model, config.engine
    cuda = model.device == "cuda"
    overflows = model.name in MODELS and MODELS[model.name].overflows_float16
    if cuda and machine.gpus and (machine.has_bfloat16 or not overflows):
        model = _fill_auto(model, dtype="bfloat16" if machine.has_bfloat16 else "float16")
    model = _fill_auto(model, dtype="float32")
    suits_vllm = model.dtype != "float32" and not machine.why_no_vllm()  # its LoRA kernels refuse float32
    if cuda and not engine.python and (suits_vllm or engine.kind == "vllm"):
        engine = engine.model_copy(update={"python": machine.vllm_python})
    engine = _fill_auto(engine, kind="external" if engine.url else "vllm" if engine.python else "builtin")
    return config.model_copy(update={"model": model, "engine": engine})


def _fitted(config: Config, machine: Machine) -> Config:
    """With the most generous settings that fit the GPU, or else the leanest. Those that were set stay."""
    must_share = config.model.device == "cuda" and config.shares_a_gpu
    taking_turns = config.model_copy(update={"engine": _fill_auto(config.engine, sleep=must_share)})
    known = MODELS.get(config.model.name)
    if config.model.device != "cuda" or not (known and machine.gpus):
        return taking_turns
    if must_share and config.engine.sleep is not True:
        card = min(gpu.memory_gb for gpu in machine.gpus)
        share = round(_SIDE_BY_SIDE - Estimate(config, known.shape).trainer_on_gpu / card, 2)
        engine = _unless_set(_fill_auto(config.engine, sleep=False), gpu_memory=share)
        if Estimate(awake := config.model_copy(update={"engine": engine}), known.shape).fits(machine):
            return awake
    options = list(_leaner(taking_turns))
    return next((each for each in options if Estimate(each, known.shape).fits(machine)), options[-1])


def _leaner(config: Config) -> Iterator[Config]:
    can_quantize = config.train.backend == "local" and not config.train.is_full
    for window, economy in product(_WINDOWS, _ECONOMIES):
        train = _fill_auto(config.train, quantize=economy.get("quantize", "none") if can_quantize else "none")
        train = _unless_set(train, **{key: value for key, value in economy.items() if key != "quantize"})
        yield config.model_copy(
            update={"model": _unless_set(config.model, max_context=window), "train": train}
        )


def _absolute_if_folder(name: str) -> str:
    folder = Path(name).expanduser()
    return str(folder.resolve()) if folder.is_dir() else name


def _fill_auto(section: _S, **choices: Any) -> _S:
    return section.model_copy(update={k: v for k, v in choices.items() if getattr(section, k) == "auto"})


def _unless_set(section: _S, **choices: Any) -> _S:
    return section.model_copy(update={k: v for k, v in choices.items() if k not in section.model_fields_set})
