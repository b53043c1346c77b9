"""What `auto` chooses, card by card."""

import pytest

from openclaw.bundle import CONFIGS
from openclaw.config import Config
from openclaw.config.hardware import CPU_MODEL, CUDA_MODEL, MODELS, settle, shortfall
from openclaw.config.loading import read_config
from openclaw.config.machine import Gpu, Machine
from openclaw.config.memory import Estimate, Shape
from openclaw.model.hub import model_folder, model_shape
from openclaw.model.merging import read_weights

_, MICRO, SMALL, _ = MODELS
RTX_4090 = Gpu("RTX 4090", 24, 8.9)


def machine(*gpus, **fields):
    return Machine(gpus, **{"memory_gb": 32, "vllm_python": "/vllm/python"} | fields)


def settled(on, *arguments):
    return settle(read_config(arguments), on)


@pytest.mark.parametrize(
    ("card", "model", "dtype", "quantize", "window", "sleeps"),
    [
        (Gpu("RTX 2060", 6, 7.5), SMALL, "float16", "nf4", 16384, True),
        (Gpu("RTX 4060", 8, 8.9), SMALL, "bfloat16", "nf4", 32768, True),
        (Gpu("RTX 3060", 12, 8.6), MICRO, "bfloat16", "nf4", 24576, True),
        (Gpu("Tesla T4", 15, 7.5), CUDA_MODEL, "float16", "nf4", 24576, True),
        (Gpu("RTX 4080", 16, 8.9), CUDA_MODEL, "bfloat16", "nf4", 24576, True),
        (RTX_4090, CUDA_MODEL, "bfloat16", "none", 32768, True),
        (Gpu("H100", 80, 9.0), CUDA_MODEL, "bfloat16", "none", 32768, False),
    ],
    ids=lambda value: getattr(value, "name", ""),
)
def test_each_card_gets_what_fits_it(card, model, dtype, quantize, window, sleeps):
    config = settled(on := machine(card))
    assert (config.model.name, config.model.device, config.model.dtype) == (model, "cuda", dtype)
    assert (config.train.quantize, config.model.max_context, config.engine.sleep) == (
        quantize,
        window,
        sleeps,
    )
    assert (config.engine.kind, config.engine.python) == ("vllm", "/vllm/python")
    assert Estimate(config, MODELS[model].shape).fits(on) and shortfall(config, on) is None
    assert config.judge.kind == ("label" if model == SMALL else "reasoning")
    assert config.train.eager is not sleeps
    assert settle(config, on) == config


@pytest.mark.parametrize(
    ("on", "why"),
    [
        (machine(Gpu("GTX 1650", 4, 7.5)), "none that we know fits the GTX 1650 (4 GB)"),
        (machine(Gpu("V100", 32, 7.0)), "compute capability of 7.5"),
        (machine(Gpu("RTX 3090", 24, 8.6, driver=550)), "driver 580. Update yours from 550"),
        (machine(RTX_4090, torch_cuda=None), "built without CUDA"),
    ],
)
def test_a_card_that_cannot_be_used_leaves_the_cpu_and_says_why(on, why):
    config = settled(on)
    assert config == settled(machine())
    assert (config.model.name, config.model.dtype, config.engine.kind) == (CPU_MODEL, "float32", "builtin")
    assert why in shortfall(config, on)


@pytest.mark.parametrize(
    ("on", "why"),
    [
        (machine(RTX_4090, vllm_python=None), "install-vllm"),
        (machine(RTX_4090, lacks_for_triton="a C compiler"), "gcc and python3-dev"),
        (machine(Gpu("RTX 3090", 24, 8.6, driver=550), torch_cuda=12), "vLLM for CUDA 13 needs"),
    ],
)
def test_without_vllm_the_built_in_engine_takes_turns_with_the_trainer(on, why):
    config = settled(on)
    assert (config.model.name, config.engine.kind, config.engine.sleep) == (CUDA_MODEL, "builtin", True)
    assert why in shortfall(config, on)


def test_little_main_memory_counts_since_the_weights_wait_there():
    assert settled(machine(RTX_4090, memory_gb=16)).train.quantize == "nf4"
    assert settled(machine(RTX_4090, memory_gb=12)).model.name == SMALL


def test_what_is_set_stays_and_never_changes_the_model():
    on = machine(Gpu("RTX 3060", 12, 8.6))
    config = settled(on, "model.max_context=32768", "train.quantize=none", "train.max_tokens=9000")
    assert (config.model.max_context, config.train.quantize, config.train.max_tokens) == (32768, "none", 9000)
    assert config.model.name == MICRO
    assert settled(on, "model.dtype=float32").engine.kind == "builtin"
    assert shortfall(settled(on, "model.device=cpu"), on) is None


def test_a_card_that_is_not_used_does_not_count(monkeypatch):
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    on = machine(Gpu("GT 1030", 2, 6.1), RTX_4090)
    assert settled(on) == settled(machine(RTX_4090))
    assert settled(on, "engine.gpus=[1]", "train.gpus=[1]").model.name == CUDA_MODEL
    assert settled(on, "engine.gpus=[1]").model.device == "cpu"


def test_a_trainer_with_a_card_of_its_own_puts_no_engine_to_sleep():
    assert settled(machine(RTX_4090, RTX_4090), "train.gpus=[1]").engine.sleep is False


@pytest.mark.parametrize("name", sorted(path.stem for path in (CONFIGS / "hardware").iterdir()))
def test_a_shipped_config_fits_the_cards_that_it_names(name):
    card = Gpu("L40S", 45, 8.9) if name == "8-gpu" else RTX_4090
    config = settled(on := machine(*[card] * 8), name)
    assert Estimate(config, MODELS[config.model.name].shape).fits(on)


def test_full_weights_of_the_default_model_need_large_cards_and_much_main_memory():
    def fits(card_gb, memory_gb, *arguments):
        on = machine(*[Gpu("", card_gb, 9.0)] * 4, memory_gb=memory_gb)
        config = settled(on, "train.weights=full", *arguments)
        return Estimate(config, MODELS[CUDA_MODEL].shape).fits(on)

    assert fits(80, 128) and not fits(80, 64) and not fits(45, 128)
    assert fits(80, 64, "train.backend=verl", "ray.workers=2", "train.gpus=[2,3]", "engine.spare_gpus=[1]")


def test_a_shape_counts_a_real_checkpoints_weights():
    stored = sum(each.numel() for each in read_weights(model_folder(CPU_MODEL, weights=True)).values())
    for shape in (Shape.read(model_shape(CPU_MODEL)), MODELS[CPU_MODEL].shape):
        assert shape.weights == pytest.approx(stored, rel=1e-3)


@pytest.mark.parametrize(
    ("visible", "names"), [(None, ["Tesla T4", "GB10"]), ("GPU-b,0", ["GB10", "Tesla T4"]), ("", [])]
)
def test_cards_are_read_from_nvidia_smi(tmp_path, monkeypatch, visible, names):
    listing = (
        "0, GPU-a, Tesla T4, 15360, 512, 7.5, 580.65.06\\n1, GPU-b, GB10, [N/A], [N/A], 12.1, 580.65.06\\n"
    )
    (tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\nprintf '{listing}'")
    (tmp_path / "nvidia-smi").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    for variable in ("CC", "CUDA_VISIBLE_DEVICES"):
        monkeypatch.delenv(variable, raising=False)
    if visible is not None:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    found = Machine.find()
    cards = {"Tesla T4": Gpu("Tesla T4", 15, 7.5, 580), "GB10": Gpu("GB10", found.memory_gb / 2, 12.1, 580)}
    assert found.gpus == tuple(map(cards.get, names))
    assert ("a C compiler" in (found.lacks_for_triton or "")) == bool(names)


def test_a_laptop_trains_at_once_on_the_cpu():
    config = settle(Config(), Machine())
    assert (config.judge.kind, config.engine.sleep, config.train.eager) == ("label", False, True)


def test_8_bits_stay_on_the_cpu_and_refuse_what_could_not_run_them():
    config = settle(Config.model_validate({"model": {"quantize": "int8"}}), machine(Gpu("RTX 4090", 24, 8.9)))
    assert (config.model.device, config.model.dtype, config.engine.kind) == ("cpu", "float32", "builtin")
    with pytest.raises(ValueError, match=r"needs engine\.kind=builtin and train\.backend=local"):
        Config.model_validate(
            {"model": {"quantize": "int8"}, "engine": {"kind": "vllm"}, "train": {"backend": "verl"}}
        )
