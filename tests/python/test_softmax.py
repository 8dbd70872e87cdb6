"""The softmax family at sizes that take several panels and threads."""

import os

import numpy as np
import pytest
import torch

import opweave as ow


@pytest.mark.parametrize("op", ["softmax", "log_softmax"])
@pytest.mark.parametrize("axis", [0, 1, 2])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16])
def test_two_threads_match_pytorch_without_conversions(op, axis, dtype):
    x, grad = torch.randn(2, 5, 150, 77, generator=torch.Generator().manual_seed(0)).to(dtype)
    with ow.Context(threads=2, strict=True):
        result = torch.from_dlpack(getattr(ow, op)(x, axis=axis))
        grad_x = torch.from_dlpack(getattr(ow, f"{op}_backward")(grad, result, axis=axis))
    backward = getattr(torch, f"_{op}_backward_data")
    expected = backward(grad.double(), result.double(), axis, torch.float64)
    torch.testing.assert_close(result, getattr(x.double(), op)(axis).to(dtype))
    torch.testing.assert_close(grad_x, expected.to(dtype))


def test_a_line_of_millions_is_accurate():
    x = np.resize(np.float32([0, -2.3]), 2**23)
    expected = 2.0**-22 / (1 + np.exp(np.float64(x[1])))
    assert ow.softmax(x).numpy()[0] == pytest.approx(expected, rel=2e-6, abs=0)


def test_backward_checks_its_gradient():
    result = np.ones((2, 3), np.float32)
    with pytest.raises(ow.Error, match=r"grad has shape \[3\], expected \[2, 3\]"):
        ow.softmax_backward(result[0], result)


@pytest.mark.skipif(
    os.environ.get("OPWEAVE_LARGE_TESTS") != "1", reason="needs OPWEAVE_LARGE_TESTS=1 and 4 GiB"
)
def test_more_elements_than_32_bits_count():
    x = np.zeros((2**21 + 1, 1024), np.float16)
    with ow.Context(strict=True):
        ow.softmax(x, out=x)
        assert ow.stats()["in_place"] == 1
    assert (x[[0, 2**20, -1]] == 1 / 1024).all()
