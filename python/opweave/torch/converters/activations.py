"""Activations, softmax and dropout, with their gradients."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import opweave as ow
from opweave import Array
from opweave.torch import library
from opweave.torch.converters.table import (
    Call,
    as_dtype,
    aten,
    converts,
    is_rounded_by,
    scaled,
    wide,
    with_axis,
)


def _alike(function: Callable[..., Array], call: Call, *arguments: Any) -> Array:
    """For the operators whose arguments are opweave's, in its order."""
    return function(*[as_dtype(x, call.dtype) if isinstance(x, Array) else x for x in arguments])


for _name in ("sigmoid", "tanh", "gelu", "silu", "mish", "hardsigmoid", "hardswish", "softplus"):
    for _each in (_name, f"{_name}_backward"):
        converts(getattr(aten, _each))(partial(_alike, getattr(ow, _each)))
for _name in ("relu", "leaky_relu", "elu"):
    converts(getattr(aten, _name))(partial(_alike, getattr(ow, _name)))
converts(aten.hardtanh_backward)(partial(_alike, ow.clamp_backward))
converts(aten._prelu_kernel)(partial(_alike, ow.prelu))


@converts(aten._prelu_kernel_backward)
def prelu_backward(call: Call, grad: Array, x: Array, weights: Array) -> tuple[Array, ...]:
    return ow.prelu_backward(grad, x, weights.broadcast_to(x.shape))


@converts(aten.celu)
def celu(call: Call, x: Array, alpha: float) -> Array:
    return ow.elu(x, alpha, 1, 1 / alpha)


@converts(aten.elu_backward)
def elu_backward(
    call: Call, grad: Array, alpha: float, scale: float, by: float, is_result: bool, x: Array
) -> Array:
    if not is_result:
        return ow.elu_backward(grad, x, alpha, scale, by)
    grad, x = call.common(grad, x, dtype=wide(call.dtype))
    slope = ow.where(ow.less_equal(x, 0), ow.mul(ow.add(x, alpha * scale), by), float(scale))
    return ow.mul(grad, slope)


@converts(aten.leaky_relu_backward)
def leaky_relu_backward(call: Call, grad: Array, x: Array, slope: float, _: bool) -> Array:
    return ow.leaky_relu_backward(grad, x, slope)


def _is_at_most(x: Array, bound: float) -> Array:
    """Eager compares a half type with the bound in f32."""
    dtype = "f32" if is_rounded_by(x.dtype, bound) else x.dtype
    return ow.less_equal(as_dtype(x, dtype), as_dtype(bound, dtype))


@converts(aten.threshold)
def threshold(call: Call, x: Array, bound: float, value: float) -> Array:
    return ow.where(_is_at_most(x, bound), as_dtype(value, x.dtype), x)


@converts(aten.threshold_backward)
def threshold_backward(call: Call, grad: Array, x: Array, bound: float) -> Array:
    if bound == 0 and grad.shape == x.shape:
        return _alike(ow.relu_backward, call, grad, x)
    return ow.where(_is_at_most(x, bound), 0, grad)


def _on_axis(function: Callable[..., Array], call: Call, x: Array, axis: int, _: object) -> Array:
    return function(with_axis(as_dtype(x, call.dtype)), axis).reshape(x.shape)


def _on_axis_backward(
    function: Callable[..., Array], call: Call, grad: Array, result: Array, axis: int, _: object
) -> Array:
    return function(with_axis(grad), with_axis(result), axis).reshape(grad.shape)


for _name in ("softmax", "log_softmax"):
    converts(getattr(aten, f"_{_name}"))(partial(_on_axis, getattr(ow, _name)))
    converts(getattr(aten, f"_{_name}_backward_data"))(
        partial(_on_axis_backward, getattr(ow, f"{_name}_backward"))
    )


@converts(aten._safe_softmax)
def safe_softmax(call: Call, x: Array, axis: int, dtype: object) -> Array:
    scores = with_axis(as_dtype(x, call.dtype))
    is_hidden = ow.all(ow.equal(scores, -math.inf), axis, True)
    return ow.where(is_hidden, 0, ow.softmax(scores, axis)).reshape(x.shape)


@converts(library.ops.dropout, slow_in_f64=True)
def dropout(call: Call, x: Array, probability: float, seed: None, draw: int, *_: object) -> Array:
    return ow.dropout(x, probability, call.seed, library.offset_of(draw))


@converts(aten.native_dropout_backward)
def native_dropout_backward(call: Call, grad: Array, mask: Array, scale: float) -> Array:
    return scaled(ow.mul(*call.common(grad, mask)), scale)
