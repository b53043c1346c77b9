"""Whichever kernel a frozen layer takes, it gives the numbers of a plain one."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from torch.nn.functional import linear

from openclaw.config.serving import ModelConfig
from openclaw.model import cpu_product
from openclaw.model.cpu_linear import CompactLinear, FrozenLinear, can_compact, compact
from openclaw.model.loading import load_model
from tests.engine.small import ALIGNED, save_model

ROWS = [0, 1, 2, 3, 5, 47, 48, 65, 301]


def layer(published=torch.float32, inputs=160, outputs=544):
    torch.manual_seed(0)
    return FrozenLinear(inputs, outputs).requires_grad_(False).to(published).float()


def assert_acts_as(frozen, weight, bias, rows):
    x = torch.randn(1, rows, weight.shape[1], requires_grad=True)
    found, expected = frozen(x), linear(x, weight, bias)
    torch.testing.assert_close(found, expected, atol=1e-5, rtol=0)
    gradients = (torch.autograd.grad(each.sin().sum(), x)[0] for each in (found, expected))
    torch.testing.assert_close(*gradients, atol=2e-5, rtol=0)


@pytest.mark.parametrize("published", [torch.float32, torch.bfloat16])
def test_a_compact_layer_keeps_float32_precision_both_ways(published):
    frozen = layer(published)
    weight = frozen.weight.clone()
    compact(frozen, int8=False)
    assert frozen.weight.dtype == published
    for rows in ROWS:
        assert_acts_as(frozen, weight, frozen.bias, rows)


def test_in_8_bits_each_weight_is_rounded_to_a_step_of_its_row():
    frozen = layer()
    frozen.weight[0], frozen.weight[1] = 0, 3 * frozen.weight[1]
    weight = frozen.weight.clone()
    compact(frozen, int8=True)
    rounded = (frozen(torch.eye(160)) - frozen.bias).T
    assert frozen.weight.dtype == torch.int8
    assert ((rounded - weight).abs() <= weight.abs().amax(1, keepdim=True) / 254 + 1e-7).all()
    for rows in ROWS:
        assert_acts_as(frozen, rounded, frozen.bias, rows)


def test_a_layer_of_another_size_is_left_to_pytorch():
    frozen = layer(inputs=96, outputs=40)
    assert not can_compact(frozen)
    assert_acts_as(frozen, frozen.weight, frozen.bias, 5)


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_a_checkpoint_in_bfloat16_is_used_in_place(tmp_path):
    save_model(tmp_path, dtype="bfloat16", **ALIGNED)
    model = load_model(ModelConfig(name=str(tmp_path), device="cpu", dtype="float32"), may_compact=True)
    lines = [line for line in Path("/proc/self/maps").read_text().splitlines() if str(tmp_path) in line]
    mapped = [range(*(int(end, 16) for end in line.split()[0].split("-"))) for line in lines]
    weights = [each.weight for each in model.modules() if isinstance(each, CompactLinear)]
    assert len(weights) == 15
    assert all(any(weight.data_ptr() in addresses for addresses in mapped) for weight in weights)
    assert model(torch.tensor([[1, 2]])).logits.dtype == torch.float32


def test_the_kernels_are_right_with_the_widest_vectors_on_a_cpu_with_none(tmp_path):
    """LLVM splits AVX-512's vectors for any CPU. The threads are Numba's own, as where it has no OpenMP."""
    source = Path(cpu_product.__file__).read_text().replace("_LANES = 16 if", "_LANES = 16 if True or")
    (script := tmp_path / "wide.py").write_text(f"""{source}
assert _LANES == 16
stored = torch.randn(96, 160).bfloat16()
bits, weight = stored.view(torch.uint16).numpy(), stored.float().numpy()
for rows in 5, 70:
    x, gradient = torch.randn(rows, 160).numpy(), torch.randn(rows, 96).numpy()
    assert np.allclose(product(x, bits), x @ weight.T, atol=1e-4)
    assert np.allclose(backward_product(gradient, bits), gradient @ weight, atol=1e-4)
""")
    plain = {"NUMBA_CPU_NAME": "generic", "NUMBA_THREADING_LAYER": "workqueue"}
    done = subprocess.run([sys.executable, script], env=os.environ | plain, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_the_kernels_keep_to_pytorchs_number_of_threads():
    counts = "torch.get_num_threads(), numba.get_num_threads()"
    script = f"from {cpu_product.__name__} import *\nwith kernel_threads(): print({counts})"
    limits = {"OMP_NUM_THREADS": "1", "NUMBA_NUM_THREADS": "3"}
    assert (
        subprocess.check_output([sys.executable, "-c", script], env=os.environ | limits).split() == [b"1"] * 2
    )
