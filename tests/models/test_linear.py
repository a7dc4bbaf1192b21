import pytest
import torch
import torch.nn.functional as F
from torch.testing import assert_close

from horl_hpc.models.linear import FEWEST_ROWS, WideLinear


@pytest.mark.parametrize("bias", [True, False])
@pytest.mark.parametrize("count", [0, FEWEST_ROWS - 1, FEWEST_ROWS, 203])
def test_values_and_gradients_are_a_linear_layers(count, bias):
    torch.manual_seed(0)
    layer, rows = WideLinear(37, 11, bias), torch.randn(count, 37, requires_grad=True)
    outputs = layer(rows), F.linear(rows, layer.weight, layer.bias)
    assert_close(*outputs)
    upstream = torch.randn(count, 11)
    gradients = (torch.autograd.grad(output, [rows, *layer.parameters()], upstream) for output in outputs)
    assert_close(*gradients, atol=1e-4, rtol=0)
