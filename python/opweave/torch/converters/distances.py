"""`cdist` and `pdist`. They hold the differences of all pairs, which PyTorch's kernels do not."""

import math

import numpy as np

import opweave as ow
from opweave import Array
from opweave.torch.converters.table import Call, aten, converts


def _norm(call: Call, gaps: Array, p: float) -> Array:
    if gaps.size == 0:
        return call.full(0, call.dtype, call.shape)
    if p == 0:
        return ow.sum(ow.abs(ow.sign(gaps)), -1)
    if p == math.inf:
        return ow.max(ow.abs(gaps), -1)
    return ow.sum(ow.abs(gaps) ** p, -1) ** (1 / p)


def _norm_backward(grad: Array, gaps: Array, p: float, norms: Array) -> Array:
    """As in PyTorch, a difference of zero gets no gradient."""
    sizes, norms = ow.abs(gaps), norms[..., None]
    slopes = (sizes == norms).astype(gaps.dtype) if p == math.inf else (sizes / norms) ** (p - 1)
    return ow.where(ow.logical_or(gaps == 0, p == 0), 0, grad[..., None] * ow.sign(gaps) * slopes)


def _all_gaps(a: Array, b: Array) -> Array:
    return a[..., :, None, :] - b[..., None, :, :]


@converts(aten._cdist_forward, is_slow=True)
def cdist(call: Call, a: Array, b: Array, p: float, _: object) -> Array:
    return _norm(call, _all_gaps(a, b), p)


@converts(aten._cdist_backward, is_slow=True)
def cdist_backward(call: Call, grad: Array, a: Array, b: Array, p: float, norms: Array) -> Array:
    if grad.size == 0:
        return call.full(0, call.dtype, call.shape)
    return ow.sum(_norm_backward(grad, _all_gaps(a, b), p, norms), -2)


def _pairs(x: Array) -> tuple[np.ndarray, np.ndarray, Array]:
    first, second = np.triu_indices(int(x.shape[0]), 1)
    return first, second, ow.index_select(x, first, 0) - ow.index_select(x, second, 0)


@converts(aten._pdist_forward, is_slow=True)
def pdist(call: Call, x: Array, p: float) -> Array:
    return _norm(call, _pairs(x)[2], p)


@converts(aten._pdist_backward, is_slow=True)
def pdist_backward(call: Call, grad: Array, x: Array, p: float, norms: Array) -> Array:
    first, second, gaps = _pairs(x)
    shares = _norm_backward(grad, gaps, p, norms)
    added = ow.index_add(call.full(0, x.dtype, x.shape), first, shares, 0)
    return ow.index_add(added, second, -shares, 0)
