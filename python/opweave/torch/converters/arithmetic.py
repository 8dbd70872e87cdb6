"""Elementwise arithmetic, comparisons and choices, with PyTorch's promotion of dtypes."""

from collections.abc import Callable
from functools import partial
from typing import Any

import opweave as ow
from opweave import Array
from opweave.torch.converters.table import (
    Call,
    Operand,
    as_dtype,
    aten,
    converts,
    is_float,
    is_rounded_by,
    number,
    promoted,
    wide,
)
from opweave.torch.errors import decline
from opweave.torch.internals import returns_tensor


def _overloads(name: str) -> list[Any]:
    """The overloads of an operator that take tensors and numbers, and give a new tensor."""
    packet = getattr(aten, name)
    kinds = ("default", "Tensor", "Scalar", "Scalar_Tensor")
    found = [getattr(packet, kind) for kind in kinds if kind in packet.overloads()]
    return [each for each in found if returns_tensor(each)]


def _promoting(function: Callable[..., Array], call: Call, *operands: Operand) -> Array:
    return function(*call.common(*operands))


def _comparing(function: Callable[..., Array], call: Call, *operands: Operand) -> Array:
    dtype = promoted(*operands)
    return function(*[as_dtype(x, dtype) for x in operands])


def _rounding(function: Callable[..., Array], call: Call, x: Array) -> Array:
    return x if x.dtype == "bool" else function(x)


for _name in (
    *("minimum", "maximum"),
    *("bitwise_and", "bitwise_or", "bitwise_xor", "bitwise_not"),
    *("exp", "expm1", "log", "log1p", "sqrt", "rsqrt", "reciprocal", "erf", "sin", "cos", "neg"),
    *("exp2", "log2", "log10", "tan", "sinh", "cosh", "asinh", "acosh", "atanh"),
    *("asin", "acos", "atan", "atan2"),
):
    converts(*_overloads(_name))(partial(_promoting, getattr(ow, _name)))
for _name in ("abs", "sign", "floor", "ceil", "round", "trunc"):
    converts(getattr(aten, _name))(partial(_rounding, getattr(ow, _name)))
converts(aten.sgn)(partial(_rounding, ow.sign))
for _name, _ours in {
    "eq": "equal",
    "ne": "not_equal",
    "lt": "less",
    "le": "less_equal",
    "gt": "greater",
    "ge": "greater_equal",
    "isnan": "is_nan",
    "isinf": "is_inf",
    **{name: name for name in ("logical_and", "logical_or", "logical_xor", "logical_not")},
}.items():
    converts(*_overloads(_name))(partial(_comparing, getattr(ow, _ours)))


def _unrounded(call: Call, a: Operand, b: Operand) -> list[Array]:
    """The operands of `mul` or `div`, in f32 if the result's dtype would round a scalar.

    Eager's CPU kernels keep such a scalar's precision only if it is the second operand.
    """
    if is_rounded_by(call.dtype, b):
        return call.common(as_dtype(a, call.dtype), b, dtype="f32")
    is_kept = not call.is_on_cpu and is_rounded_by(call.dtype, a)
    return call.common(a, b, dtype="f32" if is_kept else None)


@converts(*_overloads("mul"))
def multiply(call: Call, a: Operand, b: Operand) -> Array:
    return ow.mul(*_unrounded(call, a, b))


def _weighted(
    function: Callable[..., Array], call: Call, a: Operand, b: Operand, by: float
) -> Array:
    """`function(a, by * b)`, for `add` and `sub`.

    On the CPU eager rounds every scalar to the result's dtype, and on a GPU it rounds none.
    """
    a, b = call.common(a, b) if call.is_on_cpu else _unrounded(call, a, b)
    if by == 1:
        return function(a, b)
    factor = number(by, call.dtype if call.is_on_cpu else wide(call.dtype))
    a, b, factor = call.common(a, b, factor, dtype=wide(call.dtype))
    return function(a, ow.mul(b, factor))


converts(*_overloads("add"))(partial(_weighted, ow.add))
converts(*_overloads("sub"))(partial(_weighted, ow.sub))


@converts(*_overloads("rsub"))
def rsub(call: Call, a: Array, b: Operand, by: float) -> Array:
    return _weighted(ow.sub, call, b, a, by)


def _check_divisor(call: Call, b: Operand) -> None:
    """Declines an integer division by the number 0. checks.py handles a tensor divisor."""
    if isinstance(b, Array) or is_float(call.dtype):
        return
    if not (b if isinstance(b, ow.Size) else number(b, call.dtype).numpy()):
        decline("it divides an integer by zero")


def _rest(function: Callable[..., Array], call: Call, a: Operand, b: Operand) -> Array:
    _check_divisor(call, b)
    return function(*call.common(a, b))


converts(*_overloads("fmod"))(partial(_rest, ow.fmod))
converts(*_overloads("remainder"))(partial(_rest, ow.remainder))


@converts(*_overloads("div"), aten.div.Tensor_mode, aten.div.Scalar_mode)
def divide(call: Call, a: Operand, b: Operand, rounding: str | None = None) -> Array:
    if rounding == "floor":
        return floor_divide(call, a, b)
    _check_divisor(call, b)
    a, b = _unrounded(call, a, b)
    if rounding is None:
        return ow.div(a, b)
    # Eager rounds a quotient to a half type before it truncates it, unless the divisor has only one
    # element.
    return ow.trunc(ow.div(*call.common(a, b, dtype=wide(a.dtype) if b.size == 1 else a.dtype)))


@converts(aten.floor_divide)
def floor_divide(call: Call, a: Operand, b: Operand) -> Array:
    """Python's `//`, computed from the remainder because `a / b` may round to a whole number."""
    _check_divisor(call, b)
    a, b = _unrounded(call, a, b)
    a, b = call.common(a, b, dtype=wide(a.dtype) if b.size == 1 else a.dtype)
    left = ow.fmod(a, b)
    is_above = ow.logical_and(ow.not_equal(left, 0), ow.not_equal(ow.less(left, 0), ow.less(b, 0)))
    quotient = ow.sub(ow.div(ow.sub(a, left), b), ow.cast(is_above, a.dtype))
    if not is_float(a.dtype):
        return quotient
    below, plain = ow.floor(quotient), ow.div(a, b)
    nearest = ow.add(below, ow.cast(ow.greater(ow.sub(quotient, below), 0.5), a.dtype))
    # A zero has the sign of the plain quotient.
    signed = ow.where(ow.equal(quotient, 0), ow.mul(plain, 0), nearest)
    return ow.where(ow.equal(b, 0), plain, signed)


@converts(aten.pow.Tensor_Scalar, aten.pow.Tensor_Tensor, aten.pow.Scalar)
def power(call: Call, a: Operand, b: Operand) -> Array:
    base, exponent = call.common(a, b)
    if isinstance(b, Array):
        return ow.pow(base, exponent)
    if b < 0 and not is_float(call.dtype):
        decline("it raises an integer to a negative power")
    # PyTorch special-cases these exponents too. They are faster, and the roots differ from `pow` at
    # -0 and -inf.
    usual: dict[float, Callable[[Array], Array]] = {
        1: lambda x: x,
        2: lambda x: ow.mul(x, x),
        0.5: ow.sqrt,
        -0.5: ow.rsqrt,
        -1: ow.reciprocal,
    }
    return usual[b](base) if b in usual else ow.pow(base, exponent)


@converts(aten.frac)
def frac(call: Call, x: Array) -> Array:
    return ow.sub(x, ow.trunc(x))


@converts(aten.round.decimals)
def round_to_decimals(call: Call, x: Array, decimals: int) -> Array:
    x, shift = call.common(x, 10.0 ** abs(decimals), dtype=wide(call.dtype))
    there, back = (ow.mul, ow.div) if decimals >= 0 else (ow.div, ow.mul)
    return back(ow.round(there(x, shift)), shift)


@converts(aten.where.self)
def where(call: Call, condition: Array, a: Operand, b: Operand) -> Array:
    return ow.where(as_dtype(condition, "bool"), as_dtype(a, call.dtype), as_dtype(b, call.dtype))


@converts(aten.masked_fill.Scalar, aten.masked_fill.Tensor)
def masked_fill(call: Call, x: Array, mask: Array, value: Operand) -> Array:
    return where(call, mask, value, x)


@converts(aten.clamp, aten.clamp.Tensor, aten.hardtanh)
def clamp(call: Call, x: Array, low: Operand | None, high: Operand | None = None) -> Array:
    x = as_dtype(x, call.dtype)
    if is_float(x.dtype) and not isinstance(low, Array) and not isinstance(high, Array):
        return ow.clamp(x, *[None if end is None else float(end) for end in (low, high)])
    x = x if low is None else ow.maximum(x, as_dtype(low, x.dtype))
    return x if high is None else ow.minimum(x, as_dtype(high, x.dtype))


converts(aten.clamp_min, aten.clamp_min.Tensor)(clamp)


@converts(aten.clamp_max, aten.clamp_max.Tensor)
def clamp_max(call: Call, x: Array, high: Operand) -> Array:
    return clamp(call, x, None, high)
