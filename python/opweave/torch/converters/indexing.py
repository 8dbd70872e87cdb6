"""Reading and writing by arrays of indices."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Literal

import numpy as np

import opweave as ow
from opweave import Array
from opweave.torch.converters.table import (
    Call,
    Ints,
    Operand,
    as_dtype,
    aten,
    converts,
    fixed,
    with_axis,
)
from opweave.torch.errors import fail
from opweave.torch.tensors import inverse

_MASKS = ("bool", "u8")


def from_zero(indices: Array) -> Array:
    """Makes negative indices out of range, for operators in which PyTorch refuses them.

    opweave would count a negative index from the back, so it becomes the least integer.
    """
    least = -(2**63) if indices.dtype == "i64" else -(2**31)
    return ow.where(ow.less(indices, 0), least, indices)


@converts(aten.embedding)
def embedding(call: Call, weights: Array, indices: Array, *_: object) -> Array:
    return ow.embedding(weights, from_zero(indices))


@converts(aten.embedding_dense_backward)
def embedding_backward(
    call: Call, grad: Array, indices: Array, rows: int, padding: int, by_frequency: bool
) -> Array:
    total = ow.embedding_backward(grad, indices, call.shape, padding if padding >= 0 else None)
    if not by_frequency:
        return total
    counts = ow.embedding_backward(
        call.full(1, grad.dtype, [*indices.shape, 1]), indices, [rows, 1]
    )
    return ow.div(total, ow.maximum(counts, 1))


@converts(aten.gather)
def gather(call: Call, x: Array, axis: int, indices: Array, _: bool) -> Array:
    if indices.size == 0:
        return call.full(0, x.dtype, indices.shape)
    return ow.gather(with_axis(x), with_axis(from_zero(indices)), axis).reshape(indices.shape)


@converts(aten.index_select)
def index_select(call: Call, x: Array, axis: int, indices: Array) -> Array:
    return ow.index_select(with_axis(x), with_axis(from_zero(indices)), axis).reshape(call.shape)


def _scatter(
    how: Literal["none", "add"], call: Call, x: Array, axis: int, indices: Array, source: Operand
) -> Array:
    if indices.size == 0:
        return x
    places = with_axis(from_zero(indices))
    return ow.scatter(with_axis(x), places, as_dtype(source, x.dtype), axis, how).reshape(x.shape)


converts(aten.scatter.src, aten.scatter.value)(partial(_scatter, "none"))
converts(aten.scatter_add)(partial(_scatter, "add"))


@converts(aten.scatter.reduce, aten.scatter.value_reduce, aten.scatter_reduce.two)
def scatter_reduce(
    call: Call, x: Array, axis: int, indices: Array, source: Operand, how: str, keeps: bool = True
) -> Array:
    if how in ("add", "sum") and keeps:
        return _scatter("add", call, x, axis, indices, source)
    if indices.size == 0:
        return x
    places, source = with_axis(from_zero(indices)), as_dtype(source, x.dtype)
    source = source[tuple(map(slice, places.shape))] if source.ndim else source
    reduction: Any = "prod" if how == "multiply" else how
    return ow.scatter_reduce(
        with_axis(x), places, source.broadcast_to(places.shape), axis, reduction, keeps
    ).reshape(x.shape)


def _into_slices(
    function: Callable[..., Array],
    call: Call,
    x: Array,
    axis: int,
    indices: Array,
    source: Array,
    by: float = 1,
) -> Array:
    source = source if by == 1 else ow.mul(source, as_dtype(by, source.dtype))
    result = function(with_axis(x), with_axis(from_zero(indices)), with_axis(source), axis)
    return result if x.ndim else result.reshape(())


converts(aten.index_copy)(partial(_into_slices, ow.index_copy))
converts(aten.index_add)(partial(_into_slices, ow.index_add))


@converts(aten.index_fill.int_Scalar, aten.index_fill.int_Tensor)
def index_fill(call: Call, x: Array, axis: int, indices: Array, value: Operand) -> Array:
    filled = ow.index_put(with_axis(x), as_dtype(value, x.dtype), [with_axis(indices)], axis)
    return filled.reshape(x.shape)


@converts(aten.nonzero)
def nonzero(call: Call, x: Array) -> Array:
    return call.positions(with_axis(x))[:, : x.ndim]


@converts(aten.masked_select)
def masked_select(call: Call, x: Array, mask: Array) -> Array:
    shape = np.broadcast_shapes(fixed(x.shape), fixed(mask.shape))
    return index(call, x.broadcast_to(shape).reshape(-1), [mask.broadcast_to(shape).reshape(-1)])


def _ranks(mask: Array, elsewhere: int) -> Array:
    """For each element of the flattened mask that is set, how many before it are."""
    mask = as_dtype(mask, "bool").reshape(mask.size)
    return ow.where(mask, ow.cumsum(as_dtype(mask, "i64"), exclusive=True), elsewhere)


@converts(aten.masked_scatter)
def masked_scatter(call: Call, x: Array, mask: Array, source: Array) -> Array:
    """The source gets one more element in front, so that too short a source is a bad index."""
    mask = mask.broadcast_to(call.shape)
    padded = ow.concat([call.full(0, source.dtype, [1]), source.reshape(source.size)])
    return ow.where(mask, ow.index_select(padded, _ranks(mask, -1) + 1).reshape(call.shape), x)


@converts(aten.masked_scatter_backward)
def masked_scatter_backward(call: Call, grad: Array, mask: Array, shape: Ints) -> Array:
    zeros = call.full(0, grad.dtype, [math.prod(shape) + 1])
    ranks = _ranks(mask.broadcast_to(grad.shape), -1)
    return ow.index_copy(zeros, ranks, grad.reshape(grad.size))[:-1].reshape(shape)


def _without_masks(call: Call, x: Array, indices: Sequence[Array | None]) -> list[Array | None]:
    """A mask becomes one array of positions for each of its axes."""
    plain: list[Array | None] = []
    for each in indices:
        if each is None or each.dtype not in _MASKS:
            plain.append(each)
            continue
        positions = call.positions(each)
        if each.shape != x.shape[len(plain) :][: each.ndim]:
            fail("shape", f"a mask of shape {each.shape} does not fit a tensor of shape {x.shape}")
        plain += [positions[:, axis] for axis in range(each.ndim)]
    return plain


def _adjacent(x: Array, indices: Sequence[Array | None]) -> tuple[list[int], list[Array], int]:
    """A permutation that makes the indexed axes adjacent, the index arrays, and the first axis."""
    axes = [axis for axis, each in enumerate(indices) if each is not None]
    arrays = [as_dtype(each, "i64") for each in indices if each is not None]
    if axes[-1] - axes[0] == len(axes) - 1:
        return list(range(x.ndim)), arrays, axes[0]
    return axes + [axis for axis in range(x.ndim) if axis not in axes], arrays, 0


@converts(aten.index.Tensor, aten._unsafe_index.Tensor)
def index(call: Call, x: Array, indices: Sequence[Array | None]) -> Array:
    order, arrays, axis = _adjacent(x, _without_masks(call, x, indices))
    return ow.index(x.permute(order), arrays, axis)


@converts(aten.index_put, aten._unsafe_index_put)
def index_put(
    call: Call, x: Array, indices: Sequence[Array | None], source: Array, adds: bool
) -> Array:
    *before, mask = indices
    source = as_dtype(source, x.dtype)
    if mask is not None and mask.dtype in _MASKS and all(each is None for each in before):
        after = x.ndim - len(before) - mask.ndim
        # A source without an axis for the picked elements needs no count of them.
        if source.size == 1 or source.ndim <= after:
            mask = mask.reshape(*mask.shape, *[1] * after)
            value = source if source.ndim <= after else source.reshape(())
            return ow.where(as_dtype(mask, "bool"), ow.add(x, value) if adds else value, x)
    order, arrays, axis = _adjacent(x, _without_masks(call, x, indices))
    changed = ow.index_put(x.permute(order), source, arrays, axis, "add" if adds else "none")
    return changed.permute(inverse(order))
