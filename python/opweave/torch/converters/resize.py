"""`interpolate` and its gradient.

Which pixel eager's nearest modes pick depends on which of its kernels runs, and so on the device,
the layout and the size of the image. Its gradient may pick yet other pixels. So the converters ask
PyTorch itself, by resizing a ramp: an image whose pixels hold their own positions. Wherever
`ow.resize` would differ, they index by PyTorch's answer.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any

import numpy as np
import torch

import opweave as ow
from opweave import Array
from opweave.torch import library
from opweave.torch.converters.table import (
    Call,
    Ints,
    as_dtype,
    aten,
    converts,
    fixed,
    is_float,
    wide,
)
from opweave.torch.errors import decline
from opweave.torch.internals import eagerly
from opweave.torch.tensors import axis_order, dense_strides, is_dense

#: PyTorch picks a kernel by whether an image has more than three channels.
_MANY_CHANNELS = 4
#: A ramp in float32 counts exactly up to this length.
_LONGEST_RAMP = 2**24


@dataclass(frozen=True)
class _Nearest:
    """All that decides which pixels eager picks."""

    #: The shapes of a batch that stands in for the real one, before and after resizing.
    before: tuple[int, ...]
    after: tuple[int, ...]
    scales: tuple[float, ...]
    coordinates: str
    #: The order in memory of the axes of the image, or of the gradient in a backward call.
    order: tuple[int, ...]
    dtype: torch.dtype
    device: torch.device
    is_backward: bool

    def blank(self, shape: Ints) -> torch.Tensor:
        strides = dense_strides(shape, self.order)
        return torch.empty_strided(shape, strides, dtype=self.dtype, device=self.device)

    def eagers_sources(self, axis: int) -> np.ndarray:
        """For each position of the result along an axis, the position that eager takes it from."""
        rank = len(self.before) - 2
        family = (
            "upsample_nearest" if self.coordinates == "asymmetric" else "_upsample_nearest_exact"
        )
        others = tuple(each for each in range(rank + 2) if each != axis)
        positions = np.arange(self.before[axis])
        if self.is_backward:
            # The gradient of one line of ones counts how often each position is a source.
            grad = self.blank(self.after).zero_()
            grad[tuple(slice(None) if i == axis else 0 for i in range(rank + 2))] = 1
            backward = getattr(aten, f"{family}{rank}d_backward").default
            counts = backward(grad, self.after[2:], self.before, *self.scales).sum(others)
            return np.repeat(positions, counts.long().tolist())
        ramp = self.blank(self.before).copy_(torch.from_numpy(np.expand_dims(positions, others)))
        picked = getattr(aten, f"{family}{rank}d").default(ramp, self.after[2:], *self.scales)
        return np.array(picked.amax(others).long().tolist())

    def our_sources(self, axis: int) -> np.ndarray:
        ramp = np.arange(self.before[axis]).reshape(1, 1, -1)
        scale = self.scales[axis - 2] if self.scales else None
        picked = ow.resize(ramp, self.after[axis], scale, coordinates=self.coordinates)
        return picked.numpy().ravel()


@lru_cache(maxsize=256)
def _sources_unlike_ours(nearest: _Nearest) -> dict[int, np.ndarray]:
    """Eager's sources along each spatial axis, or nothing if `ow.resize` has the same ones."""
    with eagerly():
        sources = {axis: nearest.eagers_sources(axis) for axis in range(2, len(nearest.before))}
    is_same = all(np.array_equal(sources[axis], nearest.our_sources(axis)) for axis in sources)
    return {} if is_same else sources


def _own_sources(
    call: Call, before: Ints, after: Ints, scales: Sequence[float], coordinates: str, back: bool
) -> dict[int, np.ndarray]:
    if 0 in before or 0 in after:
        return {}
    # Every kernel of eager's is exact where it only doubles.
    doubles = all(m == 2 * n for n, m in zip(before[2:], after[2:], strict=True))
    if doubles and all(scale == 2 for scale in scales):
        return {}
    before, after = fixed(before), fixed(after)
    if max(*before[2:], *after[2:]) > _LONGEST_RAMP:
        decline(f"it resizes an axis of more than {_LONGEST_RAMP} positions")
    shape, strides = after if back else before, call.first_in_memory()[0]
    order = axis_order(shape, strides) if is_dense(shape, strides) else range(len(shape))
    batch = (min(before[0], 2), min(before[1], _MANY_CHANNELS))
    nearest = _Nearest(
        before=(*batch, *before[2:]),
        after=(*batch, *after[2:]),
        scales=tuple(scales),
        coordinates=coordinates,
        order=tuple(order),
        dtype=torch.promote_types(call.first.dtype, torch.float32),
        device=call.first.device,
        is_backward=back,
    )
    return _sources_unlike_ours(nearest)


def _settings(after: Ints, scales: Sequence[float], mode: str, coordinates: str) -> dict[str, Any]:
    names = ("scale_width", "scale_height", "scale_depth")
    own = dict(zip(names, reversed(scales), strict=False))
    return {"size": after[2:], "mode": mode, "coordinates": coordinates, **own}


@converts(library.ops.resize, slow_in_f64=True)
def resize(
    call: Call, x: Array, size: Ints, scales: Sequence[float], mode: str, coordinates: str, _: Ints
) -> Array:
    if mode != "nearest":
        if x.dtype == "u8":
            decline("it interpolates integers")
    elif sources := _own_sources(call, x.shape, call.shape, scales, coordinates, back=False):
        for axis, positions in sources.items():
            x = ow.index_select(x, positions, axis)
        return x
    # A GPU has no kernel that resizes bytes.
    x = as_dtype(x, "f16") if x.dtype == "u8" else x
    return ow.resize(x, **_settings(call.shape, scales, mode, coordinates))


@converts(library.ops.resize_backward, slow_in_f64=True)
def resize_backward(
    call: Call,
    grad: Array,
    shape: Ints,
    scales: Sequence[float],
    mode: str,
    coordinates: str,
    _: Ints,
) -> Array:
    # Eager passes this gradient on unchanged, even if a scale moved the pixels.
    if mode == "cubic" and grad.shape == call.shape:
        return grad
    if mode == "nearest" and (
        sources := _own_sources(call, call.shape, grad.shape, scales, coordinates, back=True)
    ):
        grad = as_dtype(grad, wide(grad.dtype))
        for axis, positions in sources.items():
            zeros = call.full(0, grad.dtype, (*call.shape[: axis + 1], *grad.shape[axis + 1 :]))
            grad = ow.index_add(zeros, positions, grad, axis)
        return grad
    return ow.resize_backward(grad, shape, **_settings(grad.shape, scales, mode, coordinates))


def _antialiased(mode: str, x: Array, size: Ints, aligned: bool, *scales: Any) -> dict[str, Any]:
    if aligned or not is_float(x.dtype):
        decline("it antialiases integers, or with aligned corners")
    settings = _settings([0, 0, *size], scales, mode, "half_pixel")
    return settings | {"antialias": True, "cubic_coefficient": -0.5}


def _resize_antialiased(mode: str, call: Call, x: Array, *how: Any) -> Array:
    return ow.resize(x, **_antialiased(mode, x, *how))


def _resize_antialiased_backward(
    mode: str, call: Call, grad: Array, size: Ints, shape: Ints, *how: Any
) -> Array:
    return ow.resize_backward(grad, shape, **_antialiased(mode, grad, size, *how))


for _mode in ("linear", "cubic"):
    _name = f"_upsample_bi{_mode}2d_aa"
    converts(getattr(aten, _name), slow_in_f64=True)(partial(_resize_antialiased, _mode))
    converts(getattr(aten, f"{_name}_backward"), slow_in_f64=True)(
        partial(_resize_antialiased_backward, _mode)
    )
