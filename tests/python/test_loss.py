"""Losses at sizes that take several panels and threads, and their errors."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_array_equal

import opweave as ow
import peers

DTYPES = [torch.float32, torch.bfloat16]


def assert_matches_pytorch(op, x, others, options):
    """The loss and the gradient of x, from two threads and with no conversion."""
    wide = [t.double() if t.is_floating_point() else t for t in (x, *others)]
    expected = peers.find(op)(wide[0].requires_grad_(), *wide[1:], **options)
    # Large enough that the gradients of a mean stand clear of the absolute tolerance.
    scale = len(x) if options["reduction"] == "mean" else 1
    grad = ((1 + torch.rand(expected.shape)) * scale).to(x.dtype)
    expected.backward(grad.double())
    with ow.Context(threads=2, strict=True):
        loss = getattr(ow, op)(x, *others, **options)
        if op == "nll_loss":
            grad_x = ow.nll_loss_backward(grad, *others, x_shape=x.shape, **options)
        elif op == "cross_entropy":
            grad_x = ow.cross_entropy_backward(grad, x, *others, **options)
        else:
            grad_x, _ = ow.mse_loss_backward(grad, x, *others, **options)
    torch.testing.assert_close(torch.from_dlpack(loss), expected.to(x.dtype))
    torch.testing.assert_close(torch.from_dlpack(grad_x), wide[0].grad.to(x.dtype))


@pytest.mark.parametrize(
    ("op", "options"), [("cross_entropy", {"label_smoothing": 0.1}), ("nll_loss", {})]
)
@pytest.mark.parametrize("shape", [(37, 2100), (3, 11, 2001)])
@pytest.mark.parametrize("reduction", ["none", "mean"])
@pytest.mark.parametrize("dtype", DTYPES)
def test_large_class_losses(op, options, shape, reduction, dtype):
    torch.manual_seed(0)
    targets = torch.randint(-1, shape[1], (shape[0], *shape[2:]))
    options = options | {"reduction": reduction, "ignore_index": -1}
    assert_matches_pytorch(
        op, torch.randn(shape).to(dtype), [targets, torch.rand(shape[1])], options
    )


@pytest.mark.parametrize("shape", [(37, 2100), (3, 11, 2001)])
@pytest.mark.parametrize("dtype", DTYPES)
def test_large_soft_targets(shape, dtype):
    torch.manual_seed(0)
    others = [torch.randn(shape).softmax(1), torch.rand(shape[1])]
    options = {"reduction": "mean", "label_smoothing": 0.1}
    assert_matches_pytorch("cross_entropy", torch.randn(shape).to(dtype), others, options)


@pytest.mark.parametrize("reduction", ["none", "mean", "sum"])
@pytest.mark.parametrize("dtype", DTYPES)
def test_large_mse(reduction, dtype):
    torch.manual_seed(0)
    x, targets = torch.randn(2, 100_003).to(dtype)
    assert_matches_pytorch("mse_loss", x, [targets], {"reduction": reduction})


X = np.ones((3, 4), np.float32)
TARGETS = np.int64([0, 1, 2])


@pytest.mark.parametrize("backend", ["highway", "reference"])
@pytest.mark.parametrize("bad", [4, -1, -(2**63)])
def test_a_bad_target_is_found_before_anything_is_written(backend, bad):
    targets, x, losses = np.int64([0, -100, bad]), X.copy(), np.ones(3, np.float32)
    calls = [
        lambda: ow.cross_entropy(x, targets, reduction="none", out=losses),
        lambda: ow.nll_loss(x, targets, reduction="none", out=losses),
        lambda: ow.cross_entropy_backward(losses, x, targets, reduction="none", out=x),
        lambda: ow.nll_loss_backward(losses, targets, x_shape=x.shape, reduction="none", out=x),
    ]
    for call in calls:
        message = f"targets has {bad} at position 2, expected 0 to 3 or the ignore_index -100"
        with ow.Context(only=backend), pytest.raises(ow.Error, match=message):
            call()
    assert_array_equal(x, 1)
    assert_array_equal(losses, 1)


@pytest.mark.parametrize(
    ("call", "code", "message"),
    [
        (lambda: ow.cross_entropy(X, TARGETS[:2]), "shape", r"targets has shape \[2\]"),
        (lambda: ow.cross_entropy(X, TARGETS.astype(np.uint8)), "dtype", "i32, i64"),
        (lambda: ow.cross_entropy(X, X[:, 0]), "shape", r"targets .* expected \[3, 4\]"),
        (lambda: ow.cross_entropy(X, X.astype(np.float16)), "dtype", "targets has dtype f16"),
        (lambda: ow.nll_loss(X, X), "dtype", "i32, i64"),
        (lambda: ow.cross_entropy(X, TARGETS, X[0, :3]), "shape", r"weights .* expected \[4\]"),
        (lambda: ow.cross_entropy(X[:, :0], TARGETS), "shape", "at least one class"),
        (lambda: ow.cross_entropy(X, TARGETS, label_smoothing=2), "invalid_argument", "0 to 1"),
        (lambda: ow.cross_entropy_backward(X, X, TARGETS), "shape", r"grad .* expected \[\]"),
        (lambda: ow.nll_loss(X, TARGETS, reduction="max"), "invalid_argument", "none, mean, sum"),
        (lambda: ow.nll_loss_backward(X[0, 0, ...], TARGETS), "invalid_argument", "x_shape"),
        (lambda: ow.mse_loss(X, X[0]), "shape", r"targets has shape \[4\], expected \[3, 4\]"),
    ],
)
def test_errors(call, code, message):
    with pytest.raises(ow.Error, match=message) as caught:
        call()
    assert caught.value.code == code
