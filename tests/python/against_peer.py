"""Compares the fast kernels of an image operator and its backward with PyTorch in float64."""

import numpy as np
import torch

import opweave as ow
import peers
from cases import OPERATORS

LAYOUTS = ["nchw", "nhwc", "nChw16c"]


def check_on_two_threads(op, x, layout, **options):
    """Also that the layout is kept, and that one thread gives the same bits."""
    leaf = torch.tensor(x, dtype=torch.float64, requires_grad=True)
    expected = peers.find(op)(leaf, **OPERATORS[op].options | options)
    expected = list(expected) if OPERATORS[op].saves else [expected]
    grad = np.random.default_rng(2).uniform(-1, 1, expected[0].shape).astype(np.float32)
    expected += torch.autograd.grad(expected[0], leaf, torch.tensor(grad, dtype=torch.float64))

    backward = f"{op}_backward"
    shared = {name: value for name, value in options.items() if name in OPERATORS[backward].options}

    def run(threads):
        data, gradient = (ow.from_dlpack(array).to_layout(layout) for array in (x, grad))
        with ow.Context(threads=threads, only="highway", allow_opaque=True):
            forward = getattr(ow, op)
            saves = OPERATORS[op].saves
            results = forward(data, **options, saved=True) if saves else [forward(data, **options)]
            grad_x = getattr(ow, backward)(gradient, *results[1:], x_shape=x.shape, **shared)
            plain = forward(data, **options)
            assert ow.stats()["reorders"] == 0
        if grad.size > x.shape[0] * x.shape[1]:
            assert plain.layout == grad_x.layout == layout
        np.testing.assert_array_equal(plain.numpy(), results[0].numpy())
        return [array.numpy() for array in (*results, grad_x)]

    for two, one, wanted in zip(run(2), run(1), expected, strict=True):
        np.testing.assert_array_equal(two, one)
        tolerance = 0 if two.dtype == np.int64 else 1e-5
        np.testing.assert_allclose(two, wanted.detach().numpy(), rtol=tolerance, atol=tolerance)
