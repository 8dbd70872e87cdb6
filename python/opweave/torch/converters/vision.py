"""`grid_sample` and its gradients."""

from typing import Literal

import opweave as ow
from opweave import Array
from opweave.torch.converters.table import Call, Results, aten, converts

#: Both are indexed by the integers that ATen uses.
_MODES: tuple[Literal["linear", "nearest", "cubic"], ...] = ("linear", "nearest", "cubic")
_PADDINGS: tuple[Literal["zeros", "border", "reflection"], ...] = ("zeros", "border", "reflection")


@converts(aten.grid_sampler_2d, aten.grid_sampler_3d)
def grid_sample(call: Call, x: Array, grid: Array, mode: int, padding: int, aligned: bool) -> Array:
    return ow.grid_sample(x, grid, _MODES[mode], _PADDINGS[padding], aligned)


@converts(aten.grid_sampler_2d_backward, aten.grid_sampler_3d_backward)
def grid_sample_backward(
    call: Call,
    grad: Array,
    x: Array,
    grid: Array,
    mode: int,
    padding: int,
    aligned: bool,
    _: object,
) -> Results:
    return ow.grid_sample_backward(grad, x, grid, _MODES[mode], _PADDINGS[padding], aligned)
