"""PyTorch's dtypes and strides."""

from collections.abc import Sequence
from typing import Any

import torch

from opweave.torch.errors import decline
from opweave.torch.internals import is_zero_tensor, to_dlpack

NAMES = {
    torch.float32: "f32",
    torch.float16: "f16",
    torch.bfloat16: "bf16",
    torch.float64: "f64",
    torch.int8: "s8",
    torch.uint8: "u8",
    torch.int32: "i32",
    torch.int64: "i64",
    torch.bool: "bool",
}
DTYPES = {name: dtype for dtype, name in NAMES.items()}


def name_of(dtype: torch.dtype) -> str:
    if dtype not in NAMES:
        decline(f"opweave has no dtype {dtype}")
    return NAMES[dtype]


def axis_order(shape: Sequence[int], strides: Sequence[int]) -> list[int]:
    """From the outermost axis in memory to the innermost."""
    return sorted(range(len(shape)), key=lambda axis: (-strides[axis], shape[axis] == 1))


def inverse(order: Sequence[int]) -> list[int]:
    return sorted(range(len(order)), key=order.__getitem__)


def dense_strides(shape: Sequence[Any], order: Sequence[int]) -> tuple[Any, ...]:
    strides, step = [0] * len(shape), 1
    for axis in reversed(order):
        strides[axis] = step
        step = step * torch.sym_max(shape[axis], 1)
    return tuple(strides)


def is_dense(shape: Sequence[int], strides: Sequence[int]) -> bool:
    """Whether the elements fill their memory, each in a place of its own."""
    expected = dense_strides(shape, axis_order(shape, strides))
    return 0 in shape or all(
        n == 1 or a == b for n, a, b in zip(shape, strides, expected, strict=True)
    )


def without_gaps(shape: Sequence[int], strides: Sequence[int]) -> tuple[int, ...]:
    """The strides themselves if they are dense, and otherwise dense ones in their order."""
    if is_dense(shape, strides):
        return tuple(strides)
    return dense_strides(shape, axis_order(shape, strides))


def to_capsule(tensor: torch.Tensor) -> Any:
    """DLPack without its Python protocol, which is slower and refuses a tensor that needs grad."""
    # A lazily negated tensor and a zero tensor do not have their values in memory.
    is_lazy = tensor.is_neg() or is_zero_tensor(tensor)
    return to_dlpack(tensor.clone() if is_lazy else tensor)
