"""Matmuls, convolutions and attention."""

from typing import Any

import opweave as ow
from opweave import Array
from opweave.torch import library
from opweave.torch.converters.table import (
    Call,
    Ints,
    Results,
    as_dtype,
    aten,
    converts,
    is_float,
    scaled,
    wide,
)


@converts(aten.mm, aten.bmm, aten.mv, aten.dot)
def matmul(call: Call, a: Array, b: Array) -> Array:
    return ow.matmul(a, b)


@converts(aten._int_mm)
def int8_matmul(call: Call, a: Array, b: Array) -> Array:
    return ow.quantized_matmul(a, b)


@converts(aten.addmm, aten.baddbmm, aten.addmv)
def add_matmul(call: Call, bias: Array, a: Array, b: Array, beta: float, alpha: float) -> Array:
    if alpha == beta == 1 and b.ndim == 2 and bias.shape == b.shape[1:] and is_float(a.dtype):
        return ow.linear(a, b.transpose(), bias)
    # The matmul's result may be out of f16's range before it is scaled.
    if alpha != 1 and a.dtype == "f16":
        a, b = call.common(a, b, dtype="f32")
    product = scaled(ow.matmul(a, b), alpha)
    # As in PyTorch, the bias is not read if `beta` is 0, so a NaN in it does not propagate.
    if beta == 0:
        return product
    dtype = call.dtype if alpha == beta == 1 else wide(call.dtype)
    return ow.add(*call.common(product, scaled(bias, beta), dtype=dtype))


def _settings(
    stride: Ints, padding: Ints, dilation: Ints, transposed: bool, extra: Ints, groups: int
) -> dict[str, Any]:
    settings = {"stride": stride, "padding": padding, "dilation": dilation, "groups": groups}
    return settings | {"output_padding": extra} if transposed else settings


@converts(aten.convolution)
def convolution(call: Call, x: Array, weights: Array, bias: Array | None, *how: Any) -> Array:
    settings = _settings(*how)
    function = ow.conv_transpose if "output_padding" in settings else ow.conv
    return function(x, weights, bias, **settings)


@converts(aten.convolution_backward)
def convolution_backward(
    call: Call, grad: Array, x: Array, weights: Array, bias_shape: object, *how: Any
) -> Results:
    settings = _settings(*how[:-1])
    function = ow.conv_transpose_backward if "output_padding" in settings else ow.conv_backward
    return function(grad, x, weights, **settings)


def _attention_settings(
    call: Call, causal: bool, scale: float | None, dropout: float, seed: None, draw: int
) -> dict[str, Any]:
    random = {"dropout": dropout, "seed": call.seed, "offset": library.offset_of(draw)}
    return {"causal": causal, "scale": scale, **random}


def _mask_for(query: Array, mask: Array | None) -> Array | None:
    return mask if mask is None or mask.dtype in ("bool", "f32") else as_dtype(mask, query.dtype)


@converts(library.ops.attention, slow_in_f64=True)
def attention(
    call: Call, query: Array, key: Array, value: Array, mask: Array | None, *how: Any
) -> Results:
    settings = _attention_settings(call, *how[:-1])
    return ow.attention(query, key, value, _mask_for(query, mask), **settings, saved=True)


@converts(library.ops.attention_backward, slow_in_f64=True)
def attention_backward(
    call: Call,
    grad: Array,
    result: Array,
    log_sum_exp: Array,
    query: Array,
    key: Array,
    value: Array,
    mask: Array | None,
    *how: Any,
) -> Results:
    *settings, for_mask = how
    return ow.attention_backward(
        *(grad, query, key, value, result, log_sum_exp, _mask_for(query, mask)),
        **_attention_settings(call, *settings),
        out=[None, None, None, None if for_mask else ow.SKIP],
    )


@converts(library.ops.rotary_embedding_backward, slow_in_f64=True)
def rotary_embedding_backward(call: Call, grad: Array, cos: Array, sin: Array) -> Array:
    pairs = grad.shape[-1] // 2
    return ow.rotary_embedding_backward(grad, cos[..., :pairs], sin[..., :pairs])
