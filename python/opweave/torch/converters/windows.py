"""Pooling."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import opweave as ow
from opweave import Array
from opweave.torch.converters.table import Call, Ints, Results, aten, converts, fixed, scaled


def _batched(rank: int, function: Callable[..., Any], call: Call, *arguments: Any) -> Any:
    """PyTorch's pools also take one image without a batch axis."""
    if arguments[0].ndim == rank + 2:
        return function(call, *arguments)
    result = function(call, *[x[None] if isinstance(x, Array) else x for x in arguments])
    return result[0] if isinstance(result, Array) else [each[0] for each in result]


def _max_pool(
    call: Call, x: Array, kernel: Ints, stride: Ints, padding: Ints, dilation: Ints, ceil: bool
) -> Results:
    return ow.max_pool(x, kernel, stride or None, padding, dilation, ceil, saved=True)


def _max_pool_backward(call: Call, grad: Array, x: Array, *rest: Any) -> Array:
    return ow.max_pool_backward(grad, rest[-1], x.shape)


def _margins(x: Array, pooled: Ints, kernel: Ints, stride: Ints, padding: Ints) -> list[list[int]]:
    """The zero padding before and after `x` that makes all windows full, and so equal in size."""
    rank = x.ndim - 2
    before = np.resize(padding, rank)
    reach = (np.array(fixed(pooled[-rank:])) - 1) * stride + kernel
    return [before.tolist(), (reach - before - fixed(x.shape[2:])).tolist()]


def _window_size(x: Array, kernel: Ints) -> int:
    return int(np.resize(kernel, x.ndim - 2).prod())


def _avg_pool(call: Call, x: Array, kernel: Ints, stride: Ints, *how: Any) -> Array:
    padding, ceil, counts_padding, divisor = how
    stride = stride or kernel
    if divisor is None:
        return ow.avg_pool(x, kernel, stride, padding, ceil, counts_padding)
    before, after = _margins(x, call.shape, kernel, stride, padding)
    average = ow.avg_pool(ow.pad(x, before, after), kernel, stride)
    return scaled(average, _window_size(x, kernel) / divisor)


def _avg_pool_backward(
    call: Call, grad: Array, x: Array, kernel: Ints, stride: Ints, *how: Any
) -> Array:
    padding, ceil, counts_padding, divisor = how
    stride = stride or kernel
    if divisor is None:
        return ow.avg_pool_backward(grad, x.shape, kernel, stride, padding, ceil, counts_padding)
    before, after = _margins(x, grad.shape, kernel, stride, padding)
    padded = [*x.shape[:2], *map(sum, zip(x.shape[2:], before, after, strict=True))]
    spread = ow.avg_pool_backward(grad, padded, kernel, stride)
    cropped = ow.pad(spread, [-n for n in before], [-n for n in after])
    return scaled(cropped, _window_size(x, kernel) / divisor)


def _adaptive_max_pool(call: Call, x: Array, size: Ints) -> Results:
    return ow.adaptive_max_pool(x, size, saved=True)


def _adaptive_avg_pool(call: Call, x: Array, size: Ints) -> Array:
    return ow.adaptive_avg_pool(x, size)


def _adaptive_avg_pool_backward(call: Call, grad: Array, x: Array) -> Array:
    return ow.adaptive_avg_pool_backward(grad, x.shape)


_POOLS: dict[str, Callable[..., Any]] = {
    "max_pool{}d_with_indices": _max_pool,
    "max_pool{}d_with_indices_backward": _max_pool_backward,
    "avg_pool{}d": _avg_pool,
    "avg_pool{}d_backward": _avg_pool_backward,
    "_adaptive_avg_pool{}d": _adaptive_avg_pool,
    "_adaptive_avg_pool{}d_backward": _adaptive_avg_pool_backward,
    "adaptive_max_pool{}d": _adaptive_max_pool,
    "adaptive_max_pool{}d_backward": _max_pool_backward,
}
for _name, _function in _POOLS.items():
    for _rank in (2, 3):
        converts(getattr(aten, _name.format(_rank)), slow_in_f64=True)(
            partial(_batched, _rank, _function)
        )
