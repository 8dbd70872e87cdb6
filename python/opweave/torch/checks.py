"""Makes a graph raise an error for the data that eager's CPU kernels refuse.

opweave's operators give a value for any data, and PyTorch's decompositions drop its kernels'
checks. So each check is traced as a condition, which an engine computes, and an assertion, which
PyTorch makes. On a GPU eager raises nothing at the call either, and reading the condition would
stall the stream.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from opweave.torch.eager import limits_of
from opweave.torch.internals import aten

ASSERT = aten._assert_async.msg


def _require(condition: Tensor, message: str) -> None:
    if condition.device.type == "cpu":
        ASSERT(condition.all(), message)


def _check_divisor(a: Any, b: Any, rounding_mode: str | None = "floor") -> None:
    """A divisor that is a number is checked by the converter."""
    if rounding_mode is None or not isinstance(b, Tensor):
        return
    dtype = torch.result_type(a, b)
    if not dtype.is_floating_point and not dtype.is_complex:
        divisor = b.to(dtype)
        # Nothing is divided if the dividend is empty.
        _require(
            torch.broadcast_tensors(a, divisor)[1] if _may_be_empty(a) else divisor,
            "ZeroDivisionError",
        )


def _may_be_empty(x: Any) -> bool:
    """PyTorch never makes a size of 0 symbolic, unless it depends on data."""
    return isinstance(x, Tensor) and any(isinstance(n, int) and n == 0 for n in x.shape)


def _check_probabilities(x: Tensor, target: Tensor, *_: object, **__: object) -> None:
    for name, each in (("input", x), ("target", target)):
        _require((each >= 0) & (each <= 1), f"all elements of {name} should be between 0 and 1")


def _check_filler(x: Tensor, *rest: Any) -> None:
    """Eager reads a fill value as a number, which must fit in the dtype of `x`."""
    value = rest[-1]
    if x.dtype == torch.bool or x.is_complex() or value.is_complex():
        return
    if torch.promote_types(value.dtype, x.dtype) == x.dtype and x.dtype != torch.float16:
        return
    if value.dtype in (x.dtype, torch.bool):
        return
    least, greatest = limits_of(x.dtype)
    number = value.double()
    if x.is_floating_point():
        fits = (number.abs() <= greatest) | ~number.isfinite()
    else:
        # A negative integer may wrap around into an unsigned one.
        least = least if value.is_floating_point() else least or -greatest
        fits = (number >= least) & (number < float(greatest + 1))
    _require(fits, f"value cannot be converted to type {x.dtype} without overflow")


#: Each function gets the arguments of its operator.
CHECKS: dict[Any, Callable[..., None]] = {
    aten.div.Tensor_mode: _check_divisor,
    aten.floor_divide.default: _check_divisor,
    aten.fmod.Tensor: _check_divisor,
    aten.remainder.Tensor: _check_divisor,
    aten.remainder.Scalar_Tensor: _check_divisor,
    aten.binary_cross_entropy.default: _check_probabilities,
    aten.masked_fill.Tensor: _check_filler,
    aten.index_fill.int_Tensor: _check_filler,
}
