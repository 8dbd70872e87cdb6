import torch
import torch.nn.functional as F


def method(name):
    return lambda x: getattr(x, name)()


SAME_NAME = (
    *("relu", "sigmoid", "tanh", "exp", "expm1", "log", "log1p", "sqrt", "rsqrt", "reciprocal"),
    *("erf", "sin", "cos", "neg", "abs", "sign", "floor", "ceil", "round", "trunc"),
    *("exp2", "log2", "log10", "tan", "sinh", "cosh", "asinh", "acosh", "atanh"),
    *("asin", "acos", "atan"),
    *("logical_not", "bitwise_not"),
)


def clamp(x, min, max):
    bounds = [b if b is None or x.is_floating_point() else int(b) for b in (min, max)]
    return x.clamp(*bounds)


OPERATORS = {name: method(name) for name in SAME_NAME} | {
    "is_nan": method("isnan"),
    "is_inf": method("isinf"),
    "leaky_relu": lambda x, slope: F.leaky_relu(x, slope),
    "elu": lambda x, alpha, scale, input_scale: torch.ops.aten.elu(x, alpha, scale, input_scale),
    "gelu": lambda x, approximate: F.gelu(x, approximate=approximate),
    "softplus": lambda x, beta, threshold: F.softplus(x, beta, threshold),
    "silu": lambda x: F.silu(x),
    # The gradient of F.hardsigmoid has 1 / 6 as a float32, even in float64.
    "hardsigmoid": lambda x: (x + 3).clamp(0, 6) / 6,
    "hardswish": lambda x: F.hardswish(x),
    "mish": lambda x: F.mish(x),
}
