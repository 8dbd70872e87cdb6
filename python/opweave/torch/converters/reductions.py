"""Reductions and running sums and products."""

import math
from collections.abc import Callable
from functools import partial

import opweave as ow
from opweave import Array
from opweave.torch.converters.table import (
    Call,
    Ints,
    as_dtype,
    aten,
    converts,
    is_float,
    wide,
    with_axis,
)
from opweave.torch.errors import decline

Axes = Ints | int | None


def _reduced(
    function: Callable[..., Array], call: Call, x: Array, axes: Axes, **more: float
) -> Array:
    """An empty list means every axis, as None does."""
    everywhere = x.ndim == 0 or (not isinstance(axes, int) and not axes)
    keeps = len(call.shape) == x.ndim
    return function(x, None if everywhere else axes, keeps, **more)


def _over_axes(
    function: Callable[..., Array], call: Call, x: Array, axes: Axes = None, *_: object
) -> Array:
    return _reduced(function, call, as_dtype(x, call.dtype), axes)


def _over_all(function: Callable[..., Array], call: Call, x: Array, *_: object) -> Array:
    return _over_axes(function, call, x)


def _position(
    function: Callable[..., Array], call: Call, x: Array, axes: Axes = None, *_: object
) -> Array:
    if x.dtype == "bool":
        decline("PyTorch refuses bools")
    return _reduced(function, call, x, axes)


def _logical(
    function: Callable[..., Array], call: Call, x: Array, axes: Axes = None, *_: object
) -> Array:
    return as_dtype(x, "bool") if axes in ([], ()) else _reduced(function, call, x, axes)


def _with_positions(name: str, call: Call, x: Array, axis: int, _: bool) -> list[Array]:
    return [_reduced(getattr(ow, each), call, x, axis) for each in (name, f"arg{name}")]


def _sum(x: Array, *how: object) -> Array:
    return (ow.any if x.dtype == "bool" else ow.sum)(x, *how)  # type: ignore[arg-type]


def _prod(x: Array, *how: object) -> Array:
    return (ow.all if x.dtype == "bool" else ow.prod)(x, *how)  # type: ignore[arg-type]


for _function, _whole, _partly in (
    (_sum, aten.sum, aten.sum.dim_IntList),
    (ow.mean, aten.mean, aten.mean.dim),
    (_prod, aten.prod, aten.prod.dim_int),
    (ow.max, aten.max, aten.amax),
    (ow.min, aten.min, aten.amin),
):
    converts(_whole)(partial(_over_all, _function))
    converts(_partly)(partial(_over_axes, _function))
for _name in ("max", "min"):
    converts(getattr(aten, _name).dim)(partial(_with_positions, _name))
    converts(getattr(aten, f"arg{_name}"))(partial(_position, getattr(ow, f"arg{_name}")))
for _name in ("all", "any"):
    _packet = getattr(aten, _name)
    converts(_packet, _packet.dim, _packet.dims)(partial(_logical, getattr(ow, _name)))


@converts(aten.var.correction)
def var(call: Call, x: Array, axes: Axes, correction: float | None, _: bool) -> Array:
    if correction is None or correction >= 0:
        correction = 1 if correction is None else correction
        return _reduced(ow.variance, call, x, axes, correction=correction)
    count = x.size // max(math.prod(call.shape), 1)
    plain = _reduced(ow.variance, call, as_dtype(x, wide(x.dtype)), axes, correction=0)
    return ow.mul(plain, count / (count - correction))


@converts(aten.std.correction)
def std(call: Call, x: Array, axes: Axes, correction: float | None, keeps: bool) -> Array:
    if not is_float(x.dtype):
        decline("PyTorch refuses integers")
    # The variance may be out of f32's range when its root is not. On the CPU eager keeps it in f64.
    dtype = "f64" if call.is_on_cpu else wide(x.dtype)
    return ow.sqrt(var(call, as_dtype(x, dtype), axes, correction, keeps))


def _with_mean(
    spread: Callable[..., Array], call: Call, x: Array, axes: Axes, *how: object
) -> list[Array]:
    return [spread(call, x, axes, *how), _reduced(ow.mean, call, x, axes)]


converts(aten.var_mean.correction)(partial(_with_mean, var))
converts(aten.std_mean.correction)(partial(_with_mean, std))


@converts(aten.aminmax)
def aminmax(call: Call, x: Array, axis: int | None, _: bool) -> list[Array]:
    return [_reduced(function, call, x, axis) for function in (ow.min, ow.max)]


def _running(function: Callable[..., Array], call: Call, x: Array, axis: int, _: object) -> Array:
    return function(with_axis(as_dtype(x, call.dtype)), axis).reshape(x.shape)


converts(aten.cumsum)(partial(_running, ow.cumsum))
converts(aten.cumprod)(partial(_running, ow.cumprod))
