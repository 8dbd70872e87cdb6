"""Each operator as a user of PyTorch would write it, with nothing added for the comparison.

A function gets the inputs that a case gives, and the options that it sets, by opweave's names.
"""

from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F

DTYPES = {
    "f32": torch.float32,
    "f64": torch.float64,
    "f16": torch.float16,
    "bf16": torch.bfloat16,
    "s8": torch.int8,
    "u8": torch.uint8,
    "i32": torch.int32,
    "i64": torch.int64,
    "bool": torch.bool,
}

_IN_TORCH = """
    add sub mul div fmod remainder atan2 minimum maximum pow not_equal less greater_equal
    logical_and logical_or logical_not bitwise_and bitwise_xor bitwise_not where matmul relu sigmoid
    tanh exp exp2 expm1 erf sin cos sinh asinh atan reciprocal neg abs sign floor round log log1p
    sqrt rsqrt tan asin acos clamp searchsorted
"""
_IN_FUNCTIONAL = """
    linear leaky_relu elu gelu softplus silu hardsigmoid hardswish mish cross_entropy nll_loss
    mse_loss batch_norm
"""


def _reduction(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda x, axes=None: function(x) if axes is None else function(x, axes)


def _pad(x: Any, before: list[int], after: list[int], mode: str = "constant") -> Any:
    pairs = zip(before[::-1], after[::-1], strict=True)
    return F.pad(x, [n for pair in pairs for n in pair], mode)


def _resize(x: Any, size: Any = None, scale: Any = None, mode: str = "", **more: Any) -> Any:
    return F.interpolate(x, size, scale, f"bi{mode}" if mode else "nearest", **more)


def _fourier(function: Callable[..., Any]) -> Callable[..., Any]:
    def transform(x: Any, norm: str) -> Any:
        y = function(x if function is torch.fft.rfft else torch.view_as_complex(x), norm=norm)
        return torch.view_as_real(y) if y.is_complex() else y

    return transform


def _ctc_loss(x: Any, targets: Any) -> Any:
    steps, batch, _ = x.shape
    return F.ctc_loss(x, targets, [steps] * batch, [targets.shape[1]] * batch)


PEERS: dict[str, Callable[..., Any]] = {
    **{name: getattr(torch, name) for name in _IN_TORCH.split()},
    **{name: getattr(F, name) for name in _IN_FUNCTIONAL.split()},
    **{name: _fourier(getattr(torch.fft, name)) for name in ("fft", "rfft", "irfft")},
    **{
        name: _reduction(getattr(torch, {"variance": "var", "max": "amax"}.get(name, name)))
        for name in ("sum", "mean", "prod", "variance", "max", "argmax", "any")
    },
    "equal": torch.eq,
    "is_nan": torch.isnan,
    "cast": lambda x, dtype: x.to(DTYPES[dtype]),
    "copy": torch.clone,
    "concat": lambda *arrays, axis: torch.cat(arrays, axis),
    "pad": _pad,
    "cumsum": lambda x: x.cumsum(-1),
    "cumprod": lambda x: x.cumprod(-1),
    "softmax": lambda x, axis=-1: x.softmax(axis),
    "log_softmax": lambda x, axis=-1: x.log_softmax(axis),
    "conv": F.conv2d,
    "conv_transpose": F.conv_transpose2d,
    "attention": lambda q, k, v, causal=False: F.scaled_dot_product_attention(
        q, k, v, is_causal=causal, enable_gqa=q.shape[1] != k.shape[1]
    ),
    "batch_norm_training": lambda *operands: F.batch_norm(*operands, training=True),
    "layer_norm": lambda x, scale: F.layer_norm(x, scale.shape, scale),
    "rms_norm": lambda x, scale: F.rms_norm(x, scale.shape, scale),
    "group_norm": lambda x, scale, bias, groups: F.group_norm(x, groups, scale, bias),
    "instance_norm": lambda x, scale, bias: F.instance_norm(x, weight=scale, bias=bias),
    "max_pool": lambda x, kernel, **window: F.max_pool2d(x, kernel, **window),
    "avg_pool": lambda x, kernel, **window: F.avg_pool2d(x, kernel, **window),
    "adaptive_avg_pool": lambda x, size: F.adaptive_avg_pool2d(x, size),
    "global_avg_pool": lambda x: F.adaptive_avg_pool2d(x, 1),
    "resize": _resize,
    "grid_sample": lambda x, grid: F.grid_sample(x, grid, align_corners=False),
    "embedding": lambda weights, indices: F.embedding(indices, weights),
    "gather": lambda x, indices, axis: x.gather(axis, indices),
    "index_select": lambda x, indices: x.index_select(0, indices),
    "index": lambda x, *indices: x[indices],
    "scatter": lambda x, indices, source, axis, reduction: x.scatter_add(axis, indices, source),
    "scatter_reduce": lambda x, indices, source, reduction: x.scatter_reduce(
        0, indices, source, reduction
    ),
    "index_add": lambda x, indices, source: x.index_add(0, indices, source),
    "sort": lambda x: x.sort(stable=True),
    "top_k": torch.topk,
    "ctc_loss": _ctc_loss,
    "dropout": lambda x, probability: F.dropout(x, probability),
    "random_uniform": lambda shape, seed: torch.rand(shape),
    "random_normal": lambda shape, seed: torch.randn(shape),
    "random_integers": lambda shape, high, seed: torch.randint(high, shape),
    "random_permutation": lambda size, seed: torch.randperm(size),
    "random_categorical": lambda weights, seed: torch.multinomial(weights, 1),
}
