"""Whichever kernel a frozen layer takes, it gives the numbers of a plain one."""

import pytest
import torch

from openclaw.model.cpu_linear import FrozenLinear


def layer(published):
    torch.manual_seed(0)
    return FrozenLinear(96, 40).requires_grad_(False).to(published).float()


@pytest.mark.parametrize("published", [torch.float32, torch.bfloat16, torch.float16])
@pytest.mark.parametrize("rows", [1, 5, 300])
def test_a_layer_laid_out_for_serving_keeps_float32_precision(published, rows):
    frozen, x = layer(published), torch.randn(1, rows, 96)
    expected = torch.nn.functional.linear(x, frozen.weight, frozen.bias)
    frozen.prepack()
    frozen.prepack()
    torch.testing.assert_close(frozen(x), expected, atol=3e-6, rtol=0)


def test_the_gradient_passes_through_to_the_input():
    frozen, x = layer(torch.float32), torch.randn(2, 5, 96, requires_grad=True)
    (expected,) = torch.autograd.grad(
        torch.nn.functional.linear(x, frozen.weight, frozen.bias).sin().sum(), x
    )
    torch.testing.assert_close(torch.autograd.grad(frozen(x).sin().sum(), x)[0], expected)
