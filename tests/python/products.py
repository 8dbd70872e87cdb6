"""Exact checks for convolutions and matrix products.

Sums of small integers are exact in f32 in any order, so a result that is rounded to its dtype once
equals PyTorch's float64 result rounded once.
"""

import torch

import opweave as ow
import peers
from cases import OPERATORS


def integers(*shape, dtype=torch.float32):
    return torch.randint(-15, 16, shape, generator=torch.Generator().manual_seed(sum(shape))).to(
        dtype
    )


def assert_exact(actual, expected):
    actual = torch.from_dlpack(actual)
    torch.testing.assert_close(actual, expected.to(actual.dtype), rtol=0, atol=0)


def check_with_gradients(op, inputs, accumulate=False, **options):
    """Runs `op` and its backward, and gives the counters."""
    leaves = [x.double().requires_grad_() for x in inputs]
    result = peers.find(op)(*leaves, **OPERATORS[op].options | options)
    grad = integers(*result.shape, dtype=inputs[0].dtype)
    expected = [result.detach(), *torch.autograd.grad(result, leaves, grad.double())]
    out = [integers(*x.shape, dtype=grad.dtype) for x in expected]
    if accumulate:
        expected = [x + old for x, old in zip(expected, out, strict=True)]

    ow.reset_stats()
    getattr(ow, op)(*inputs, **options, out=out[0], accumulate=accumulate)
    backward = getattr(ow, f"{op}_backward")
    backward(grad, *inputs[:2], **options, out=tuple(out[1:]), accumulate=accumulate)
    counters = ow.stats()
    assert counters["reference_fallbacks"] == 0
    for actual, wanted in zip(out, expected, strict=True):
        assert_exact(actual, wanted)
    return counters
