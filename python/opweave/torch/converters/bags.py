"""`embedding_bag`. It holds every row that it looks up, which PyTorch's kernel does not."""

from dataclasses import dataclass
from typing import Literal

import opweave as ow
from opweave import Array
from opweave.torch.converters.indexing import from_zero
from opweave.torch.converters.table import Call, Ints, Results, as_dtype, aten, converts, wide
from opweave.torch.errors import decline

#: The integers that ATen uses for the modes other than the sum.
_MEAN, _MAX = 1, 2


@dataclass
class _Bags:
    """What is in no bag, such as padding, goes to one more bag, which is then dropped."""

    call: Call
    count: int
    of_index: Array

    @classmethod
    def of(cls, call: Call, count: int, indices: Array, offsets: Array, padding: int) -> "_Bags":
        places = ow.arange(0, indices.shape[0], dtype="i64")
        bags = ow.searchsorted(as_dtype(offsets, "i64"), places, right=True) - 1
        return cls(call, count, ow.where(indices == padding, count, bags))

    def sums(self, rows: Array) -> Array:
        zeros = self.call.full(0, rows.dtype, (self.count + 1, rows.shape[1]))
        return ow.index_add(zeros, self.of_index, rows, 0)[:-1]

    def sizes(self, dtype: str) -> Array:
        return self.sums(self.call.full(1, dtype, (self.of_index.shape[0], 1)))

    def extremes(self, rows: Array, how: Literal["amax", "amin"], of_empty: int) -> Array:
        start = self.call.full(of_empty, rows.dtype, (self.count + 1, rows.shape[1]))
        bags = self.of_index[:, None].broadcast_to(rows.shape)
        return ow.scatter_reduce(start, bags, rows, 0, how, include_self=False)[:-1]

    def spread(self, values: Array) -> Array:
        """For each index, its bag's row of `values`."""
        return ow.index_select(ow.pad(values, [0, 0], [1, 0]), self.of_index, 0)


def _first_maxima(bags: _Bags, rows: Array, maxima: Array, indices: Array) -> Array:
    """The index that gave each maximum, or -1 in an empty bag."""
    count = indices.shape[0]
    places = ow.where(rows == bags.spread(maxima), ow.arange(0, count, dtype="i64")[:, None], count)
    padded = ow.concat([indices, bags.call.full(-1, indices.dtype, [1])])
    return ow.index_select(padded, bags.extremes(places, "amin", -1), 0)


@converts(aten._embedding_bag, aten._embedding_bag_forward_only, is_slow=True)
def embedding_bag(
    call: Call,
    weights: Array,
    indices: Array,
    offsets: Array,
    by_frequency: bool,
    mode: int,
    is_sparse: bool,
    factors: Array | None,
    has_last_offset: bool,
    padding: int,
) -> Results:
    """Of the other results, backward needs only the indices of the maxima. The rest are zero."""
    bags = _Bags.of(call, call.shape[0], indices, offsets, padding)
    rows = as_dtype(ow.embedding(weights, from_zero(indices)), wide(weights.dtype))
    others = [call.full(0, "i64", call.shape_of(i)) for i in (1, 2, 3)]
    if mode == _MAX:
        maxima = bags.extremes(rows, "amax", 0)
        return [maxima, *others[:2], _first_maxima(bags, rows, maxima, indices)]
    sums = bags.sums(rows if factors is None else rows * as_dtype(factors, rows.dtype)[:, None])
    return [sums / ow.maximum(bags.sizes(rows.dtype), 1) if mode == _MEAN else sums, *others]


@converts(aten._embedding_bag_backward, is_slow=True)
def embedding_bag_backward(
    call: Call,
    grad: Array,
    indices: Array,
    offsets: Array,
    _bags: Array,
    _sizes: Array,
    maxima: Array,
    rows: Ints,
    by_frequency: bool,
    mode: int,
    is_sparse: bool,
    factors: Array | None,
    padding: int,
) -> Array:
    if by_frequency or is_sparse:
        decline("its gradient is sparse, or scaled by frequency")
    grad = as_dtype(grad, wide(grad.dtype))
    if mode == _MAX:
        zeros = call.full(0, grad.dtype, (call.shape[0] + 1, call.shape[1]))
        return ow.scatter(zeros, maxima, grad, 0, "add")[:-1]
    bags = _Bags.of(call, grad.shape[0], indices, offsets, padding)
    shares = bags.spread(grad / ow.maximum(bags.sizes(grad.dtype), 1) if mode == _MEAN else grad)
    shares = shares if factors is None else shares * as_dtype(factors, grad.dtype)[:, None]
    return ow.embedding_backward(shares, indices, call.shape)


@converts(aten._embedding_bag_per_sample_weights_backward, is_slow=True)
def factors_backward(
    call: Call,
    grad: Array,
    weights: Array,
    indices: Array,
    offsets: Array,
    _bags: Array,
    mode: int,
    padding: int,
) -> Array:
    shares = _Bags.of(call, grad.shape[0], indices, offsets, padding).spread(grad)
    shares, rows = call.common(shares, ow.embedding(weights, indices), dtype=wide(grad.dtype))
    return ow.sum(shares * rows, 1)
