import functools

import torch


def binary(name):
    return lambda a, b: getattr(torch, name)(a, b)


SAME_NAME = (
    *("add", "sub", "mul", "fmod", "remainder", "pow", "atan2", "minimum", "maximum"),
    *("not_equal", "less", "less_equal", "greater", "greater_equal"),
    *("logical_and", "logical_or", "logical_xor", "bitwise_and", "bitwise_or", "bitwise_xor"),
)
DTYPES = {"bf16": torch.bfloat16, "s8": torch.int8, "bool": torch.bool}

OPERATORS = {name: binary(name) for name in SAME_NAME} | {
    "equal": binary("eq"),
    "div": lambda a, b: a.div(b, rounding_mode=None if a.is_floating_point() else "trunc"),
    # F.prelu has weights for axis 1 only. What it calls broadcasts them.
    "prelu": lambda x, weights: torch.ops.aten._prelu_kernel(x, weights),
    "where": lambda condition, a, b: torch.where(condition, a, b),
    "add_n": lambda arrays: functools.reduce(torch.add, arrays),
    "cast": lambda x, dtype: x.to(DTYPES[dtype]),
}
