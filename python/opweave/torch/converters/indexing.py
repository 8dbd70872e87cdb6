"""Reading and writing by arrays of indices."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Literal

import opweave as ow
from opweave import Array
from opweave.torch.converters.table import Call, Operand, as_dtype, aten, converts, with_axis
from opweave.torch.errors import decline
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
    if how not in ("add", "sum"):
        decline("it scatters with a reduction other than the sum")
    start = x if keeps else _scatter("none", call, x, axis, indices, 0)
    return _scatter("add", call, start, axis, indices, source)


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


def _adjacent(x: Array, indices: Sequence[Array | None]) -> tuple[list[int], list[Array], int]:
    """A permutation that makes the indexed axes adjacent, the index arrays, and the first axis."""
    axes = [axis for axis, each in enumerate(indices) if each is not None]
    arrays = [each for each in indices if each is not None]
    if any(each.dtype in _MASKS for each in arrays):
        decline("it picks elements by a mask")
    arrays = [as_dtype(each, "i64") for each in arrays]
    if axes[-1] - axes[0] == len(axes) - 1:
        return list(range(x.ndim)), arrays, axes[0]
    return axes + [axis for axis in range(x.ndim) if axis not in axes], arrays, 0


@converts(aten.index.Tensor, aten._unsafe_index.Tensor)
def index(call: Call, x: Array, indices: Sequence[Array | None]) -> Array:
    order, arrays, axis = _adjacent(x, indices)
    return ow.index(x.permute(order), arrays, axis)


@converts(aten.index_put, aten._unsafe_index_put)
def index_put(
    call: Call, x: Array, indices: Sequence[Array | None], source: Array, adds: bool
) -> Array:
    *before, mask = indices
    source = as_dtype(source, x.dtype)
    is_alone = all(each is None for each in before)
    if mask is not None and mask.dtype in _MASKS and is_alone and source.size == 1:
        mask = mask.reshape(*mask.shape, *[1] * (x.ndim - len(before) - mask.ndim))
        value = source.reshape(())
        return ow.where(as_dtype(mask, "bool"), ow.add(x, value) if adds else value, x)
    order, arrays, axis = _adjacent(x, indices)
    changed = ow.index_put(x.permute(order), source, arrays, axis, "add" if adds else "none")
    return changed.permute(inverse(order))
