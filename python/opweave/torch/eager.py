"""Asks PyTorch's own kernels what its tracing does not tell."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch.fx.node import map_aggregate

from opweave.torch.errors import decline
from opweave.torch.internals import eagerly, parameters_of
from opweave.torch.sizes import Bindings, evaluate, evaluate_all


def limits_of(dtype: torch.dtype) -> tuple[float, float]:
    """The least and the greatest finite value of a dtype other than bool."""
    info = torch.finfo(dtype) if dtype.is_floating_point else torch.iinfo(dtype)
    return info.min, info.max


def is_out_of_range(number: object, dtype: torch.dtype) -> bool:
    """False of anything that is not a plain, real number."""
    if not isinstance(number, int | float) or dtype == torch.bool or dtype.is_complex:
        return False
    least, greatest = limits_of(dtype)
    return not least <= number <= greatest and (
        math.isfinite(number) or not dtype.is_floating_point
    )


def decline_if_a_number_is_refused(
    target: Any, values: Sequence[Any], dtype: torch.dtype, bindings: Bindings
) -> None:
    """Leaves a call to PyTorch, which then raises its error, if it refuses one of the numbers.

    `values` has every argument of the schema, and `dtype` is that of the result. A number beyond
    its range is an error for some operators, and wraps around or becomes infinite for others. Such
    numbers are rare, so the call is simply tried on zeros.
    """
    pairs = list(zip(parameters_of(target), values, strict=True))
    numbers = [value for each, value in pairs if str(each.type) in ("number", "Optional[number]")]
    if not any(is_out_of_range(evaluate(number, bindings), dtype) for number in numbers):
        return

    def plain(value: Any) -> Any:
        if not isinstance(value, torch.Tensor):
            return evaluate(value, bindings)
        shape = evaluate_all(value.shape, bindings)
        return torch.zeros(shape, dtype=value.dtype, device=value.device)

    with eagerly():
        args = [map_aggregate(value, plain) for each, value in pairs if not each.kwarg_only]
        kwargs = {each.name: plain(value) for each, value in pairs if each.kwarg_only}
        try:
            target(*args, **kwargs)
        except RuntimeError as error:
            decline(f"PyTorch refuses it: {error}")
