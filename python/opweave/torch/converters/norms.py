"""Normalization. PyTorch may save statistics in a half type, and opweave takes them in f32."""

import math

import opweave as ow
from opweave import Array
from opweave.torch import library
from opweave.torch.converters.table import Call, Ints, Results, as_dtype, aten, converts, wide
from opweave.torch.internals import has_operator

Maybe = Array | None


def _widened(*arrays: Array) -> list[Array]:
    return [as_dtype(each, wide(each.dtype)) for each in arrays]


@converts(aten._native_batch_norm_legit_no_training)
def batch_norm(
    call: Call, x: Array, scale: Maybe, bias: Maybe, mean: Array, var: Array, _: float, eps: float
) -> Results:
    result = ow.batch_norm(x, mean, var, scale, bias, eps)
    if call.shape_of(1) != mean.shape:
        return [result, mean[:0], var[:0]]
    return [result, mean, ow.rsqrt(ow.add(as_dtype(var, wide(var.dtype)), eps))]


@converts(aten._native_batch_norm_legit_functional)
def batch_norm_with_updates(
    call: Call,
    x: Array,
    scale: Maybe,
    bias: Maybe,
    mean: Array,
    var: Array,
    training: bool,
    momentum: float,
    eps: float,
) -> Results:
    if not training:
        return [*batch_norm(call, x, scale, bias, mean, var, momentum, eps), mean, var]
    result, new_mean, new_var, *saved = ow.batch_norm_training(
        x, ow.copy(mean), ow.copy(var), scale, bias, eps, momentum, saved=True
    )
    return [result, *saved, new_mean, new_var]


@converts(aten._native_batch_norm_legit.no_stats)
def batch_norm_without_state(
    call: Call, x: Array, scale: Maybe, bias: Maybe, training: bool, momentum: float, eps: float
) -> Results:
    result, _, _, *saved = ow.batch_norm_training(x, None, None, scale, bias, eps, saved=True)
    return [result, *saved]


@converts(aten.native_batch_norm_backward)
def batch_norm_backward(
    call: Call,
    grad: Array,
    x: Array,
    scale: Maybe,
    running_mean: Array,
    running_var: Array,
    mean: Array,
    rstd: Array,
    training: bool,
    eps: float,
    _: object,
) -> Results:
    if not training:
        return ow.batch_norm_backward(grad, x, running_mean, running_var, scale, None, eps)
    mean, rstd = _widened(mean, rstd)
    return ow.batch_norm_training_backward(grad, x, mean, rstd, scale)


@converts(aten.native_layer_norm)
def layer_norm(call: Call, x: Array, shape: Ints, scale: Maybe, bias: Maybe, eps: float) -> Results:
    return ow.layer_norm(x, scale, bias, -len(shape), eps, saved=True)


@converts(aten.native_layer_norm_backward)
def layer_norm_backward(
    call: Call,
    grad: Array,
    x: Array,
    shape: Ints,
    mean: Array,
    rstd: Array,
    scale: Maybe,
    bias: Maybe,
    _: object,
) -> Results:
    mean, rstd = _widened(mean, rstd)
    return ow.layer_norm_backward(grad, x, mean, rstd, scale, bias, -len(shape))


@converts(aten.native_group_norm)
def group_norm(call: Call, x: Array, scale: Maybe, bias: Maybe, *how: float) -> Results:
    *_, groups, eps = how
    return ow.group_norm(x, scale, bias, int(groups), eps, saved=True)


@converts(aten.native_group_norm_backward)
def group_norm_backward(
    call: Call, grad: Array, x: Array, mean: Array, rstd: Array, scale: Maybe, *how: int
) -> Results:
    mean, rstd = _widened(mean, rstd)
    return ow.group_norm_backward(grad, x, mean, rstd, scale, None, how[-2])


@converts(library.ops.rms_norm)
def rms_norm(call: Call, x: Array, scale: Maybe, axes: int, eps: float | None, _: Ints) -> Results:
    return ow.rms_norm(x, scale, -axes, eps, saved=True)


@converts(library.ops.rms_norm_backward)
def rms_norm_backward(
    call: Call, grad: Array, x: Array, rstd: Array, scale: Maybe, axes: int
) -> Results:
    return ow.rms_norm_backward(grad, x, rstd, scale, -axes)


def fused_rms_norm(call: Call, x: Array, shape: Ints, scale: Maybe, eps: float | None) -> Results:
    return ow.rms_norm(x, scale, -len(shape), eps, saved=True)


def fused_rms_norm_backward(
    call: Call, grad: Array, x: Array, shape: Ints, rstd: Array, scale: Maybe, _: object
) -> Results:
    return ow.rms_norm_backward(grad, x, _widened(rstd)[0], scale, -len(shape))


# Older versions of PyTorch lack this pair of operators.
if has_operator("_fused_rms_norm_backward"):
    converts(aten._fused_rms_norm)(fused_rms_norm)
    converts(aten._fused_rms_norm_backward)(fused_rms_norm_backward)


def _all_but(axis: int, x: Array) -> list[int]:
    return [each for each in range(x.ndim) if each != axis % x.ndim]


@converts(aten._weight_norm_interface)
def weight_norm(call: Call, direction: Array, length: Array, axis: int) -> Results:
    direction, length = _widened(direction, length)
    norm = ow.sqrt(ow.sum(ow.mul(direction, direction), _all_but(axis, direction), True))
    scale = ow.div(length.reshape(norm.shape), norm)
    return [ow.mul(direction, scale), norm.reshape(call.shape_of(1))]


@converts(aten._weight_norm_interface_backward)
def weight_norm_backward(
    call: Call, grad: Array, direction: Array, length: Array, norm: Array, axis: int
) -> Results:
    grad, direction, length, norm = _widened(grad, direction, length, norm)
    overlap = ow.sum(ow.mul(grad, direction), _all_but(axis, direction), True)
    norm = norm.reshape(overlap.shape)
    grad_length = ow.div(overlap, norm)
    across = ow.sub(grad, ow.mul(direction, ow.div(grad_length, norm)))
    scale = ow.div(length.reshape(norm.shape), norm)
    return [ow.mul(across, scale), grad_length.reshape(length.shape)]


@converts(aten.linalg_vector_norm)
def vector_norm(
    call: Call, x: Array, order: float, axes: Ints | None, keeps: bool, _: object
) -> Array:
    x = as_dtype(x, wide(call.dtype))
    how = (axes if axes and x.ndim else None, keeps)
    if order == 0:
        return ow.sum(ow.cast(ow.not_equal(x, 0), x.dtype), *how)
    if math.isinf(order):
        return (ow.max if order > 0 else ow.min)(ow.abs(x), *how)
    # The norm of one element is its magnitude, even where its square is out of range.
    if order == 1 or x.size == math.prod(call.shape):
        return ow.sum(ow.abs(x), *how)
    if order == 2:
        return ow.sqrt(ow.sum(ow.mul(x, x), *how))
    return ow.pow(ow.sum(ow.pow(ow.abs(x), float(order)), *how), 1 / order)
