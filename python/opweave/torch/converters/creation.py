"""Tensors that come from numbers."""

import math

import numpy as np
import torch

import opweave as ow
from opweave import Array
from opweave.torch.converters.table import Call, as_dtype, aten, converts, is_float


@converts(aten.zeros, aten.zeros_like, aten.new_zeros, aten.zero)
@converts(aten.empty.memory_format, aten.empty_like, aten.new_empty)
@converts(aten.empty_strided, aten.new_empty_strided, aten._efficientzerotensor)
def zeros(call: Call, *_: object) -> Array:
    return call.full(0, call.dtype, call.shape)


@converts(aten.ones, aten.ones_like, aten.new_ones)
def ones(call: Call, *_: object) -> Array:
    return call.full(1, call.dtype, call.shape)


@converts(aten.scalar_tensor, torch.ops.prims.scalar_tensor)
def scalar_tensor(call: Call, value: float, *_: object) -> Array:
    return call.full(value, call.dtype)


@converts(aten.full, aten.full_like, aten.fill.Scalar)
def full(call: Call, like: object, value: float, *_: object) -> Array:
    return call.full(value, call.dtype, call.shape)


@converts(aten.new_full)
def new_full(call: Call, like: Array, shape: object, value: float, *_: object) -> Array:
    return call.full(value, call.dtype, call.shape)


@converts(aten.arange.start_step)
def arange_in_steps(call: Call, start: float, stop: float, step: float, *_: object) -> Array:
    if any(isinstance(n, ow.Size) for n in (start, step, *call.shape)):
        dtype = "f64" if is_float(call.dtype) else "i64"
        steps = ow.arange(0, call.shape[0], dtype=dtype)
        steps = steps if step == 1 else ow.mul(steps, as_dtype(step, dtype))
        is_from_zero = not isinstance(start, ow.Size) and start == 0
        return steps if is_from_zero else ow.add(as_dtype(start, dtype), steps)
    number = float if is_float(call.dtype) else int
    return ow.from_dlpack(number(start) + number(step) * np.arange(*call.shape))


@converts(aten.arange.start)
def arange_from(call: Call, start: float, stop: float, *_: object) -> Array:
    return arange_in_steps(call, start, stop, 1)


@converts(aten.arange)
def arange(call: Call, stop: float, *_: object) -> Array:
    return arange_in_steps(call, 0, stop, 1)


@converts(aten.linspace)
def linspace(call: Call, start: float, stop: float, count: int, *_: object) -> Array:
    """As in PyTorch, integers' ends are truncated first, and each half counts from its own end."""
    number = float if is_float(call.dtype) else int
    start, stop, count = number(start), number(stop), int(count)
    step, i = (stop - start) / max(count - 1, 1), np.arange(count)
    is_early = i < max(count // 2, 1)
    return ow.from_dlpack(np.where(is_early, start + step * i, stop - step * i[::-1]))


@converts(aten.resize)
def resize(call: Call, x: Array, *_: object) -> Array:
    """What a tensor gains by growing is undefined, and here it is zero."""
    size = math.prod(call.shape)
    zeros = call.full(0, x.dtype, [size])
    return ow.concat([x.reshape(x.size), zeros])[:size].reshape(call.shape)
