"""The f64 kernels of matmuls, convolutions, norms and softmax."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F

import opweave as ow
from cases import CASES
from test_reference import assert_same, gradients, run

FAST = ("matmul", "linear", "conv", "conv_transpose", "softmax", "log_softmax")
WITH_KERNELS = [
    case for case in CASES if case.dtype == "f64" and (case.op in FAST or "_norm" in case.op)
]


@pytest.mark.parametrize("case", WITH_KERNELS, ids=str)
def test_every_case_agrees_with_the_reference(case):
    def results():
        inputs = case.inputs()
        found = gradients(case, inputs)[1].values() if case.has_backward else []
        return [*run(case.op, inputs | case.options), *found]

    with ow.Context(only="reference"):
        expected = results()
    with ow.Context():
        actual = results()
        assert ow.stats()["reference_fallbacks"] == 0 or actual[0].numel() == 0
    assert_same(actual, expected, case)


@pytest.mark.parametrize(
    "name, function, shapes, options",
    [
        ("matmul", torch.matmul, [(2, 205, 270), (270, 397)], {}),
        ("conv", F.conv2d, [(2, 32, 15, 16), (34, 16, 3, 3)], {"padding": 1, "groups": 2}),
        ("conv_transpose", F.conv_transpose2d, [(2, 31, 15, 16), (31, 9, 3, 3)], {"stride": 2}),
    ],
)
def test_several_blocks_on_two_threads_agree_with_pytorch(name, function, shapes, options):
    torch.manual_seed(0)
    leaves = [torch.randn(shape, dtype=torch.float64, requires_grad=True) for shape in shapes]
    y = function(*leaves, **options)
    grad = torch.randn_like(y)
    inputs = [x.detach() for x in leaves]
    with ow.Context(threads=2):
        actual = [getattr(ow, name)(*inputs, **options)]
        actual += getattr(ow, f"{name}_backward")(grad, *inputs, **options)[:2]
    expected = [y.detach(), *torch.autograd.grad(y, leaves, grad)]
    assert_same([torch.from_dlpack(x) for x in actual], expected, name)


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.int32, np.int64])
def test_integer_matmuls_wrap_around_as_numpys_do(dtype):
    limits, random = np.iinfo(dtype), np.random.default_rng(0)
    a, b = (random.integers(limits.min, limits.max, s, dtype) for s in ((200, 260), (260, 199)))
    np.testing.assert_array_equal(ow.matmul(a, b).numpy(), a @ b, strict=True)
