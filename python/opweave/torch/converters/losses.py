"""Losses."""

from typing import Literal

import numpy as np

import opweave as ow
from opweave import Array
from opweave.torch.converters.table import Call, Results, as_dtype, aten, converts, fixed, wide

#: Indexed by the integer that ATen uses for a reduction.
REDUCTIONS: tuple[Literal["none", "mean", "sum"], ...] = ("none", "mean", "sum")


def _classes(targets: Array, x: Array) -> Array:
    return as_dtype(targets if x.ndim > 1 else targets.reshape(()), "i64")


@converts(aten.nll_loss_forward, aten.nll_loss2d_forward, slow_in_f64=True)
def nll_loss(
    call: Call, x: Array, targets: Array, weights: Array | None, reduction: int, ignored: int
) -> Results:
    targets = _classes(targets, x)
    loss = ow.nll_loss(x, targets, weights, REDUCTIONS[reduction], ignored)
    if reduction == 0 and x.ndim > 1:
        return [loss, call.full(0, x.dtype)]
    counted = ow.not_equal(targets, ignored)
    shares = 1.0 if weights is None else ow.index_select(weights, ow.where(counted, targets, 0))
    return [loss, ow.sum(ow.where(counted, shares, 0.0))]


@converts(aten.nll_loss_backward, aten.nll_loss2d_backward, slow_in_f64=True)
def nll_loss_backward(
    call: Call,
    grad: Array,
    x: Array,
    targets: Array,
    weights: Array | None,
    reduction: int,
    ignored: int,
    total_weight: Array,
) -> Array:
    targets = _classes(targets, x)
    return ow.nll_loss_backward(grad, targets, weights, x.shape, REDUCTIONS[reduction], ignored)


def _paired(call: Call, x: Array, targets: Array) -> tuple[Array, Array]:
    x, targets = call.common(x, targets)
    if x.shape == targets.shape:
        return x, targets
    shape = np.broadcast_shapes(fixed(x.shape), fixed(targets.shape))
    return x.broadcast_to(shape), targets.broadcast_to(shape)


@converts(aten.mse_loss, slow_in_f64=True)
def mse_loss(call: Call, x: Array, targets: Array, reduction: int) -> Array:
    return ow.mse_loss(*_paired(call, x, targets), REDUCTIONS[reduction])


@converts(aten.mse_loss_backward, slow_in_f64=True)
def mse_loss_backward(call: Call, grad: Array, x: Array, targets: Array, reduction: int) -> Results:
    grad = as_dtype(grad, call.dtype)
    return ow.mse_loss_backward(grad, *_paired(call, x, targets), REDUCTIONS[reduction])[:1]


@converts(aten.smooth_l1_loss_backward)
def smooth_l1_loss_backward(
    call: Call, grad: Array, x: Array, targets: Array, reduction: int, beta: float
) -> Array:
    """PyTorch's decomposition would lose a NaN."""
    grad, x, targets, width = call.common(grad, x, targets, beta, dtype=wide(call.dtype))
    gap = ow.sub(x, targets)
    if REDUCTIONS[reduction] == "mean":
        grad = ow.div(grad, x.size)
    inside = ow.div(ow.mul(gap, grad), width)
    return ow.where(
        ow.less_equal(gap, ow.neg(width)),
        ow.neg(grad),
        ow.where(ow.greater_equal(gap, width), grad, inside),
    )
