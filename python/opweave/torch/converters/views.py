"""Views, and the operators that write through one."""

import math
from itertools import accumulate

import numpy as np

import opweave as ow
from opweave import Array
from opweave.torch.converters.table import Call, Ints, along, as_dtype, aten, converts, fixed
from opweave.torch.errors import decline
from opweave.torch.tensors import axis_order, inverse, is_dense


@converts(aten.view, aten._unsafe_view, aten.unsqueeze, aten.alias, aten.detach)
@converts(aten.squeeze, aten.squeeze.dim, aten.squeeze.dims)
def reshape(call: Call, x: Array, *_: object) -> Array:
    return x.reshape(call.shape)


@converts(aten.expand)
def expand(call: Call, x: Array, *_: object) -> Array:
    return x.broadcast_to(call.shape)


@converts(aten.permute)
def permute(call: Call, x: Array, axes: Ints) -> Array:
    return x.permute(axes)


@converts(aten.t, aten.transpose.int)
def transpose(call: Call, x: Array, a: int = 0, b: int = 1) -> Array:
    return x if x.ndim < 2 else x.transpose(a, b)


@converts(aten.select.int)
def select(call: Call, x: Array, axis: int, i: int) -> Array:
    return x[along(axis, i, x)]


@converts(aten.slice.Tensor)
def slice_(
    call: Call, x: Array, axis: int, start: int | None, stop: int | None, step: int
) -> Array:
    return x[along(axis, slice(start, stop, step), x)]


@converts(aten.split.Tensor, aten.split_with_sizes)
@converts(aten.unsafe_split.Tensor, aten.unsafe_split_with_sizes)
def split(call: Call, x: Array, _: object, axis: int) -> list[Array]:
    stops = list(accumulate(call.shape_of(i)[axis] for i in range(len(call.results))))
    return [x[along(axis, slice(a, b), x)] for a, b in zip([0, *stops], stops, strict=False)]


@converts(aten.unbind.int)
def unbind(call: Call, x: Array, axis: int) -> list[Array]:
    return [x[along(axis, i, x)] for i in range(x.shape[axis])]


def _first_of(size: int, start: int | None) -> int:
    """The first position of a slice that has one."""
    if start is None:
        return 0
    return ow.max_of(start + size, 0) if start < 0 else start


@converts(aten.slice_scatter)
def slice_scatter(
    call: Call, x: Array, source: Array, axis: int, start: int | None, stop: int | None, step: int
) -> Array:
    source = as_dtype(source, x.dtype)
    size, count = x.shape[axis], source.shape[axis]
    if count in (0, size):
        return source if count else x
    first = _first_of(size, start)
    # `index_copy` can update its input in place, but is slow along the last axis, where it moves
    # single elements.
    if step == 1 and axis % x.ndim == x.ndim - 1:
        return ow.concat([x[..., :first], source, x[..., first + count :]], axis)
    return ow.index_copy(x, ow.arange(first, first + count * step, int(step)), source, axis)


@converts(aten.select_scatter)
def select_scatter(call: Call, x: Array, source: Array, axis: int, i: int) -> Array:
    i = _first_of(x.shape[axis], i)
    return slice_scatter(call, x, source[(*along(axis, None, x), ...)], axis, i, i + 1, 1)


@converts(aten.slice_backward)
def slice_backward(
    call: Call, grad: Array, shape: Ints, axis: int, start: int, stop: int, step: int
) -> Array:
    if step > 1 or grad.size == 0:
        return slice_scatter(call, call.full(0, grad.dtype, shape), grad, axis, start, stop, step)
    later = [0] * (grad.ndim - 1 - axis % grad.ndim)
    first = _first_of(shape[axis], start)
    return ow.pad(grad, [first, *later], [shape[axis] - first - grad.shape[axis], *later])


@converts(aten.select_backward)
def select_backward(call: Call, grad: Array, shape: Ints, axis: int, i: int) -> Array:
    axis %= len(shape)
    i = _first_of(shape[axis], i)
    grad = grad.reshape(*shape[:axis], 1, *shape[axis + 1 :])
    return slice_backward(call, grad, shape, axis, i, i + 1, 1)


def _diagonal_of(x: Array, offset: int, a: int, b: int) -> tuple[list[int], list[Array]]:
    """An order of the axes that ends in these two, and the diagonal's indices along them."""
    a, b = a % x.ndim, b % x.ndim
    row, column = ow.max_of(-offset, 0), ow.max_of(offset, 0)
    count = ow.max_of(ow.min_of(x.shape[a] - row, x.shape[b] - column), 0)
    others = [axis for axis in range(x.ndim) if axis not in (a, b)]
    return [*others, a, b], [ow.arange(first, first + count) for first in (row, column)]


@converts(aten.diagonal, aten.diagonal_copy)
def diagonal(call: Call, x: Array, offset: int, a: int, b: int) -> Array:
    order, indices = _diagonal_of(x, offset, a, b)
    return ow.index(x.permute(order), indices, x.ndim - 2)


@converts(aten.diagonal_scatter)
def diagonal_scatter(call: Call, x: Array, source: Array, offset: int, a: int, b: int) -> Array:
    order, indices = _diagonal_of(x, offset, a, b)
    changed = ow.index_put(x.permute(order), as_dtype(source, x.dtype), indices, x.ndim - 2)
    return changed.permute(inverse(order))


def _windows(length: int, size: int, step: int) -> Array:
    return ow.add(ow.arange(0, length - size + 1, int(step))[:, None], ow.arange(0, size))


@converts(aten.unfold)
def unfold(call: Call, x: Array, axis: int, size: int, step: int) -> Array:
    if x.ndim == 0:
        return x.broadcast_to(call.shape)
    axis %= x.ndim
    windows = ow.index_select(x, _windows(x.shape[axis], size, step), axis)
    return windows.permute([*range(axis + 1), *range(axis + 2, x.ndim + 1), axis + 1])


@converts(aten.unfold_backward)
def unfold_backward(call: Call, grad: Array, shape: Ints, axis: int, size: int, step: int) -> Array:
    if not shape:
        return ow.sum(grad)
    axis %= len(shape)
    windows = grad.permute([*range(axis + 1), len(shape), *range(axis + 1, len(shape))])
    zeros = call.full(0, grad.dtype, shape)
    return ow.index_add(zeros, _windows(shape[axis], size, step), windows, axis)


class _Memory:
    """An array's elements in the order that PyTorch has them in, and a strided window on those."""

    def __init__(
        self, call: Call, x: Array, shape: Ints, strides: Ints, offset: int | None
    ) -> None:
        own_strides, own_offset = call.first_in_memory()
        own_shape, shape, strides = fixed(x.shape), fixed(shape), fixed(strides)
        self.start = 0 if offset is None else int(offset) - own_offset
        last = self.start + sum((n - 1) * step for n, step in zip(shape, strides, strict=True))
        is_inside = 0 in shape or 0 <= self.start <= last < x.size
        if not is_dense(own_shape, own_strides) or not is_inside:
            decline("it may reach memory outside its input")
        self.order = axis_order(own_shape, own_strides)
        self.ordered = x.permute(self.order)
        self.flat = self.ordered.reshape(x.size)
        self.shape, self.strides = shape, strides

    def positions(self) -> np.ndarray:
        steps = np.tensordot(self.strides, np.indices(self.shape), 1)
        return np.asarray(self.start + steps, np.int64)


@converts(aten.as_strided)
def as_strided(call: Call, x: Array, shape: Ints, strides: Ints, offset: int | None) -> Array:
    memory = _Memory(call, x, shape, strides, offset)
    shape, strides = memory.shape, memory.strides
    distinct = [n if step else min(n, 1) for n, step in zip(shape, strides, strict=True)]
    if not is_dense(distinct, strides):
        return ow.index_select(memory.flat, memory.positions())
    order = axis_order(distinct, strides)
    window = memory.flat[memory.start : memory.start + math.prod(distinct)]
    return window.reshape([distinct[i] for i in order]).permute(inverse(order)).broadcast_to(shape)


@converts(aten.as_strided_scatter)
def as_strided_scatter(
    call: Call, x: Array, source: Array, shape: Ints, strides: Ints, offset: int | None
) -> Array:
    memory = _Memory(call, x, shape, strides, offset)
    shape, strides = memory.shape, memory.strides
    source = as_dtype(source, x.dtype)
    if is_dense(shape, strides):
        run = source.permute(axis_order(shape, strides)).reshape(source.size)
        flat = slice_scatter(call, memory.flat, run, 0, memory.start, memory.start + run.size, 1)
    else:
        flat = ow.index_copy(memory.flat, memory.positions(), source)
    return flat.reshape(memory.ordered.shape).permute(inverse(memory.order))
