"""Low-bit weights under torch.compile."""

import pytest
import torch
from torch import nn

import opweave as ow
from compiling import compiled, error_of, operations_in

pytestmark = pytest.mark.usefixtures("fresh_compiler")


class Int8Linear(nn.Module):
    """The calls that torchao's two int8 schemes make."""

    def __init__(self, dtype, is_dynamic):
        super().__init__()
        codes = torch.randint(-128, 128, (40, 64), dtype=torch.int8)
        self.codes = nn.Parameter(codes, requires_grad=False)
        self.scales = nn.Parameter(torch.rand(40, dtype=dtype) / 100)
        self.is_dynamic = is_dynamic

    def forward(self, x):
        if not self.is_dynamic:
            return torch.mm(x, self.codes.t().to(x.dtype)) * self.scales
        scale = x.abs().amax(1, keepdim=True) / 127
        values = (x / scale).round().clamp(-127, 127).to(torch.int8)
        return torch._int_mm(values, self.codes.t()).to(x.dtype) * scale * self.scales


@pytest.mark.parametrize("freeze", [False, True])
@pytest.mark.parametrize(
    "dtype, is_dynamic, operation, tolerance",
    [
        (torch.float32, False, "lowbit_linear", 1e-6),
        (torch.bfloat16, False, "lowbit_linear", 1e-2),
        (torch.float32, True, "quantized_matmul", 1e-6),
    ],
)
@torch.no_grad()
def test_int8_weights_stay_integers(dtype, is_dynamic, operation, tolerance, freeze, steps):
    layer, x = Int8Linear(dtype, is_dynamic), torch.randn(20, 64, dtype=dtype)
    assert error_of(compiled(layer, freeze=freeze)(x), layer(x)) < tolerance
    assert operations_in(steps)[operation] == 1
    assert "matmul" not in operations_in(steps)


@torch.no_grad()
def test_frozen_layers_are_quantized_on_request(steps):
    model = nn.Sequential(nn.Linear(64, 96), nn.GELU(), nn.Linear(96, 10, bias=False))
    x = torch.randn(2, 5, 64)
    got = compiled(model, freeze=True, weight_bits=4)(x)
    assert operations_in(steps) == {"lowbit_linear": 2, "gelu": 1}
    for layer in model[::2]:
        codes, scales, _ = ow.lowbit_quantize(layer.weight.detach())
        rows = ow.lowbit_embedding(codes, torch.arange(layer.out_features), scales)
        layer.weight.copy_(torch.from_dlpack(rows))
    assert error_of(got, model(x)) < 1e-5
