"""Rounding to integers is done in float32, as the operators' contracts say."""

import torch
import torch.nn.functional as F


def _dequantized(weights, scales, zero_points, bits, group_size, depth=None):
    codes = weights if bits == 8 else torch.stack([weights & 15, weights >> 4], -1).flatten(1)
    codes = codes[:, :depth].to(scales.dtype)
    group = torch.arange(codes.shape[1]) // (group_size or 2**62)
    middle = 0 if weights.dtype == torch.int8 else 2 ** (bits - 1)
    return (codes - (middle if zero_points is None else zero_points[:, group])) * scales[:, group]


def _through_int8(block):
    largest = block.float().abs().amax(-1, keepdim=True)
    steps = torch.where(largest == 0, 0, block.float() / largest * 127).round()
    return torch.where(largest.isfinite(), steps.double() * (largest / 127), torch.nan)


def lowbit_linear(x, weights, scales, zero_points, bias, bits, group_size, int8_activations):
    if int8_activations:
        x = torch.cat([_through_int8(b) for b in x.split(min(group_size or 128, 128), -1)], -1)
    matrix = _dequantized(weights, scales, zero_points, bits, group_size, x.shape[-1])
    return F.linear(x, matrix, bias)


def lowbit_embedding(weights, indices, scales, zero_points, bits, group_size):
    return _dequantized(weights, scales, zero_points, bits, group_size)[indices.long()]


def _quantized_group(x, bits, symmetric):
    middle, top = 2 ** (bits - 1), 2**bits - 1
    low, high = x.amin(1, keepdim=True).clamp(max=0), x.amax(1, keepdim=True).clamp(min=0)
    scale = torch.where(-low >= high, low, high) / -middle if symmetric else high / top - low / top
    scale = torch.where(x.isfinite().all(1, keepdim=True), scale, torch.nan)

    def steps(values):
        return torch.where((scale == 0) | scale.isnan(), 0, values / scale).round()

    zero = torch.full_like(scale, middle) if symmetric else steps(-low).clamp(max=top)
    return (steps(x) + zero).clamp(0, top).byte(), scale, zero.byte()


def lowbit_quantize(x, bits, group_size, symmetric):
    groups = [_quantized_group(g, bits, symmetric) for g in x.split(group_size or x.shape[1], 1)]
    codes, scales, zero_points = (torch.cat(parts, 1) for parts in zip(*groups, strict=True))
    if bits == 4:
        codes = F.pad(codes, (0, codes.shape[1] % 2))
        codes = codes[:, ::2] | codes[:, 1::2] << 4
    return codes, scales, None if symmetric else zero_points
