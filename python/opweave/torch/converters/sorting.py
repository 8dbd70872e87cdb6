"""Sorting and searching."""

import opweave as ow
from opweave import Array
from opweave.torch.converters.table import (
    Call,
    Operand,
    Results,
    aten,
    converts,
    promoted,
    with_axis,
)


@converts(aten.sort)
def sort(call: Call, x: Array, axis: int, descending: bool) -> Results:
    return [each.reshape(x.shape) for each in ow.sort(with_axis(x), axis, descending)]


@converts(aten.sort.stable)
def stable_sort(call: Call, x: Array, stable: object, axis: int, descending: bool) -> Results:
    return sort(call, x, axis, descending)


@converts(aten.topk)
def topk(call: Call, x: Array, k: int, axis: int, largest: bool, _: bool) -> Results:
    return [x, call.full(0, "i64")] if x.ndim == 0 else ow.top_k(x, k, axis, largest)


@converts(aten.searchsorted.Tensor, aten.searchsorted.Scalar)
def searchsorted(
    call: Call,
    sequence: Array,
    values: Operand,
    in_i32: bool,
    right: bool,
    side: str | None = None,
    sorter: Array | None = None,
) -> Array:
    sequence = sequence if sorter is None else ow.gather(sequence, sorter, -1)
    sequence, values = call.common(sequence, values, dtype=promoted(sequence, values))
    return ow.searchsorted(sequence, values, right or side == "right")


@converts(aten.bucketize.Tensor)
def bucketize(call: Call, values: Array, boundaries: Array, in_i32: bool, right: bool) -> Array:
    return searchsorted(call, boundaries, values, in_i32, right)
