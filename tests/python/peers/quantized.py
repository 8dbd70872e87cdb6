"""Integers are summed in float64, which holds them exactly, and real numbers are float32."""

import torch

from peers import conv, per_axis, pool


def _along(parameter, axis, rank):
    if parameter is None or parameter.numel() == 1:
        return torch.tensor(0.0) if parameter is None else parameter.reshape(()).float()
    shape = [-1 if i == axis % rank else 1 for i in range(rank)]
    return (parameter.reshape(shape) if parameter.ndim == 1 else parameter).float()


def _stored(quotient, zero_point, axis=0):
    limits = torch.iinfo(zero_point.dtype)
    shifted = quotient.round() + _along(zero_point, axis, quotient.ndim)
    return shifted.clamp(limits.min, limits.max).nan_to_num(0).to(zero_point.dtype)


def quantize(x, scale, zero_point, axis=0):
    return x if scale is None else _stored(x / _along(scale, axis, x.ndim), zero_point, axis)


def dequantize(x, scale, zero_point, axis=0):
    return (x.float() - _along(zero_point, axis, x.ndim)) * _along(scale, axis, x.ndim)


def requantize(x, x_scale, x_zero_point, out_scale, out_zero_point, axis):
    return quantize(dequantize(x, x_scale, x_zero_point, axis), out_scale, out_zero_point, axis)


def dynamic_quantize(x):
    low, high = x.min().clamp(max=0), x.max().clamp(min=0)
    scale = (high - low) / 255 if high > low else torch.tensor(1.0)
    zero_point = (-low / scale).round().to(torch.uint8)
    return quantize(x, scale, zero_point), scale, zero_point


def _centred(values, zero_point, axis=0):
    return values.double() - _along(zero_point, axis, values.ndim)


def _finished(sums, axis, bias, x_scale, weights_scale, **rest):
    if bias is not None and bias.dtype == torch.int32:
        sums, bias = sums + _along(bias, axis, sums.ndim), None
    if x_scale is None:
        return sums.int()
    y = sums.float() * (x_scale * _along(weights_scale, axis, sums.ndim))
    y = y + _along(bias, axis, y.ndim)
    if (scale := rest["product_scale"]) is not None:
        zero_point = rest["product_zero_point"]
        y = dequantize(_stored(y * (1 / scale), zero_point), scale, zero_point)
    if rest["residual"] is not None:
        y = y + dequantize(rest["residual"], rest["residual_scale"], rest["residual_zero_point"])
    scale = rest["out_scale"]
    return y if scale is None else _stored(y * (1 / scale), rest["out_zero_point"])


def quantized_conv(x, weights, x_zero_point, weights_zero_point, **rest):
    window = [rest[name] for name in ("stride", "padding", "dilation", "groups", "padding_end")]
    factors = _centred(x, x_zero_point), _centred(weights, weights_zero_point)
    return _finished(conv.conv(*factors, None, *window), 1, **rest)


def quantized_matmul(x, weights, x_zero_point, weights_zero_point, **rest):
    sums = _centred(x, x_zero_point) @ _centred(weights, weights_zero_point, -1)
    return _finished(sums, -1, **rest)


def quantized_add(a, b, a_scale, a_zero_point, b_scale, b_zero_point, out_scale, out_zero_point):
    total = dequantize(a, a_scale, a_zero_point) + dequantize(b, b_scale, b_zero_point)
    return quantize(total, out_scale, out_zero_point)


def quantized_avg_pool(x, x_scale, x_zero_point, out_scale, out_zero_point, **window):
    ones = torch.ones_like(x, dtype=torch.float64)
    divisors = (_window_sums(ones, **window) / pool.avg_pool(ones, **window)).round()
    sums = _window_sums(_centred(x, x_zero_point), **window)
    return quantize(sums.float() * x_scale / divisors.float(), out_scale, out_zero_point)


def _window_sums(x, kernel, stride, padding, ceil_mode, **_):
    kernel, stride, padding = (
        per_axis(values, x.ndim - 2) for values in (kernel, stride or kernel, padding)
    )
    ones = [1] * (5 - x.ndim)
    volume = x.reshape(*x.shape[:2], *ones, *x.shape[2:])
    sums = torch.nn.functional.avg_pool3d(
        volume, ones + kernel, ones + stride, [0] * len(ones) + padding, ceil_mode, True, 1
    )
    return sums.reshape(*x.shape[:2], *sums.shape[2 + len(ones) :])
