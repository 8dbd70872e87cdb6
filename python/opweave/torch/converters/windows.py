"""Pooling and resizing."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import opweave as ow
from opweave import Array
from opweave.torch import library
from opweave.torch.converters.table import Call, Ints, Results, aten, converts
from opweave.torch.errors import decline


def _batched(rank: int, function: Callable[..., Any], call: Call, *arguments: Any) -> Any:
    """PyTorch's pools also take one image without a batch axis."""
    if arguments[0].ndim == rank + 2:
        return function(*arguments)
    result = function(*[x[None] if isinstance(x, Array) else x for x in arguments])
    return result[0] if isinstance(result, Array) else [each[0] for each in result]


def _max_pool(
    x: Array, kernel: Ints, stride: Ints, padding: Ints, dilation: Ints, ceil: bool
) -> Results:
    return ow.max_pool(x, kernel, stride or None, padding, ceil, dilation, saved=True)


def _max_pool_backward(grad: Array, x: Array, *rest: Any) -> Array:
    return ow.max_pool_backward(grad, rest[-1], x.shape)


def _average_settings(
    x: Array,
    kernel: Ints,
    stride: Ints,
    padding: Ints,
    ceil: bool,
    padded: bool,
    divisor: int | None,
) -> tuple[tuple[Any, ...], float]:
    """opweave's options, and what the average has to be multiplied by."""
    if divisor is None:
        return (kernel, stride or None, padding, ceil, padded), 1
    if ceil:
        decline("it has both ceil_mode and divisor_override")
    window = math.prod(kernel) if len(kernel) > 1 else kernel[0] ** (x.ndim - 2)
    return (kernel, stride or None, padding, False, True), window / divisor


def _avg_pool(x: Array, *how: Any) -> Array:
    settings, factor = _average_settings(x, *how)
    average = ow.avg_pool(x, *settings)
    return average if factor == 1 else ow.mul(average, factor)


def _avg_pool_backward(grad: Array, x: Array, *how: Any) -> Array:
    settings, factor = _average_settings(x, *how)
    grad = grad if factor == 1 else ow.mul(grad, factor)
    return ow.avg_pool_backward(grad, *settings, x_shape=x.shape)  # type: ignore[misc]


def _adaptive_max_pool(x: Array, size: Ints) -> Results:
    return ow.adaptive_max_pool(x, size, saved=True)


def _adaptive_avg_pool_backward(grad: Array, x: Array) -> Array:
    return ow.adaptive_avg_pool_backward(grad, x.shape)


_POOLS: dict[str, Callable[..., Any]] = {
    "max_pool{}d_with_indices": _max_pool,
    "max_pool{}d_with_indices_backward": _max_pool_backward,
    "avg_pool{}d": _avg_pool,
    "avg_pool{}d_backward": _avg_pool_backward,
    "_adaptive_avg_pool{}d": ow.adaptive_avg_pool,
    "_adaptive_avg_pool{}d_backward": _adaptive_avg_pool_backward,
    "adaptive_max_pool{}d": _adaptive_max_pool,
    "adaptive_max_pool{}d_backward": _max_pool_backward,
}
for _name, _function in _POOLS.items():
    for _rank in (2, 3):
        converts(getattr(aten, _name.format(_rank)), slow_in_f64=True)(
            partial(_batched, _rank, _function)
        )


def _resize_settings(
    size: Ints, scales: Sequence[float], mode: str, coordinates: str
) -> dict[str, Any]:
    names = ("scale_width", "scale_height", "scale_depth")
    own = dict(zip(names, reversed(scales), strict=False))
    return {"size": size, "mode": mode, "coordinates": coordinates, **own}


@converts(library.ops.resize, slow_in_f64=True)
def resize(call: Call, x: Array, *how: Any) -> Array:
    if x.dtype == "u8" and how[2] != "nearest":
        decline("it interpolates integers")
    return ow.resize(x, **_resize_settings(*how[:-1]))


@converts(library.ops.resize_backward, slow_in_f64=True)
def resize_backward(call: Call, grad: Array, shape: Ints, *how: Any) -> Array:
    return ow.resize_backward(grad, x_shape=shape, **_resize_settings(grad.shape[2:], *how[:-1]))
