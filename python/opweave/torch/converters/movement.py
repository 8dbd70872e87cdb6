"""Copies. An engine chooses its own layouts, so a copy that changes only the layout is dropped."""

from collections.abc import Sequence
from functools import partial

import torch

import opweave as ow
from opweave import Array
from opweave.torch.converters.table import (
    Call,
    Ints,
    along,
    as_dtype,
    aten,
    converts,
    is_float,
    number,
)
from opweave.torch.errors import decline


@converts(aten.clone, aten.lift_fresh_copy, torch.ops.prims.convert_element_type)
def clone(call: Call, x: Array, *_: object) -> Array:
    return x


@converts(aten._to_copy)
def to_copy(
    call: Call, x: Array, dtype: object, layout: object, device: object, pinned: bool, *_: object
) -> Array:
    if pinned:
        decline("its result is pinned")
    return x


@converts(aten.copy, aten.copy_, aten.fill.Tensor)
def copy(call: Call, x: Array, source: Array, *_: object) -> Array:
    return as_dtype(source, x.dtype).broadcast_to(x.shape)


@converts(aten.cat)
def cat(call: Call, arrays: Sequence[Array], axis: int) -> Array:
    parts = [as_dtype(x, call.dtype) for x in arrays if x.size > 0]
    return ow.concat(parts, axis) if parts else call.full(0, call.dtype, call.shape)


@converts(aten.stack)
def stack(call: Call, arrays: Sequence[Array], axis: int) -> Array:
    shape = list(call.shape)
    shape[axis] = 1
    return cat(call, [x.reshape(shape) for x in arrays], axis)


@converts(aten.repeat)
def repeat(call: Call, x: Array, times: Ints) -> Array:
    """Puts a broadcast axis before each axis that repeats, and then merges the two."""
    own: list[int] = []
    spread: list[int] = []
    for count, size in zip(times, [*[1] * (len(times) - x.ndim), *x.shape], strict=True):
        # Axes of one element are left out, to stay within the limit on the rank.
        if count != 1:
            own, spread = [*own, 1], [*spread, count]
        if size != 1:
            own, spread = [*own, size], [*spread, size]
    return x.reshape(own).broadcast_to(spread).reshape(call.shape)


@converts(aten.flip)
def flip(call: Call, x: Array, axes: Ints) -> Array:
    for axis in axes if x.ndim else ():
        x = x[along(axis, slice(None, None, -1), x)]
    return x


@converts(aten.tril)
def tril(call: Call, x: Array, diagonal: int) -> Array:
    rows, columns = ow.arange(0, x.shape[-2])[:, None], ow.arange(0, x.shape[-1])
    return ow.where(ow.less_equal(ow.sub(columns, rows), diagonal), x, call.full(0, x.dtype))


@converts(aten.triu)
def triu(call: Call, x: Array, diagonal: int) -> Array:
    return tril(call, x.transpose(), -diagonal).transpose()


def _amounts(padding: Ints) -> tuple[Ints, Ints]:
    """The amounts before and after each axis. PyTorch lists them in pairs, last axis first."""
    return padding[::2][::-1], padding[1::2][::-1]


@converts(aten.constant_pad_nd)
def constant_pad(call: Call, x: Array, padding: Ints, value: float) -> Array:
    if isinstance(value, int | ow.Size) and not is_float(x.dtype):
        return ow.pad(x, *_amounts(padding), integer=int(number(value, x.dtype).numpy()))
    return ow.pad(x, *_amounts(padding), value=float(value))


def _cropped(x: Array, before: Ints, after: Ints) -> Array:
    ends = zip(before, after, strict=True)
    return x[(..., *[slice(max(-a, 0), b if b < 0 else None) for a, b in ends])]


def _edge_pad(mode: str, call: Call, x: Array, padding: Ints) -> Array:
    grown = ow.pad(x, *_amounts([max(n, 0) for n in padding]), mode)
    return _cropped(grown, *_amounts(padding))


def _edge_pad_backward(mode: str, call: Call, grad: Array, x: Array, padding: Ints) -> Array:
    whole = ow.pad(grad, *_amounts([max(-n, 0) for n in padding]))
    return ow.pad_backward(whole, *_amounts([max(n, 0) for n in padding]), mode)


for _name, _mode in (("reflection", "reflect"), ("replication", "replicate")):
    for _rank in (1, 2, 3):
        converts(getattr(aten, f"{_name}_pad{_rank}d"))(partial(_edge_pad, _mode))
        converts(getattr(aten, f"{_name}_pad{_rank}d_backward"))(partial(_edge_pad_backward, _mode))
