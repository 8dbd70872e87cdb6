"""Calls of each pointwise and reducing operator of the PyTorch backend, on special values."""

import math
from dataclasses import dataclass, replace
from functools import cache

import torch

aten = torch.ops.aten


@cache
def special_values(dtype):
    """32 of them, so that a grid of pairs fills whole vectors of eager's kernels."""
    if dtype == torch.bool:
        return torch.tensor([False, True] * 16)
    if not dtype.is_floating_point:
        least, greatest = torch.iinfo(dtype).min, torch.iinfo(dtype).max
        sizes = [1, 2, 3, 7, 8, 10, 63, 100, 1000, 8192, 2**24 + 1, 2**31, 2**53 + 1]
        ends = [0, 5, least, least + 1, greatest - 1, greatest]
        return torch.tensor([*sizes, *[-n for n in sizes], *ends]).to(dtype)
    info = torch.finfo(dtype)
    sizes = [0, info.tiny * info.eps, info.tiny, 1e-3, 0.3, 0.5, 1, 2.5, 3, 89, 1e20, info.max]
    others = [math.inf, -math.inf, math.nan, 2, 6, 255, 1000, 8192]
    return torch.tensor([*sizes, *[-float(x) for x in sizes], *others], dtype=torch.float64).to(
        dtype
    )


def operands(dtype):
    """The tensors that the names in a call stand for."""
    values = special_values(dtype)
    x, y = [each.flatten() for each in torch.meshgrid(values, values, indexing="ij")]
    # Eager raises an error for a division by zero, and traps for the least integer over -1.
    is_safe = (y != 0) & (y != -1) | dtype.is_floating_point
    return {
        X: x,
        Y: y,
        Z: y.roll(5) if dtype == torch.bool else torch.where(x > y, x.roll(64), y.roll(5)),
        DIVISOR: torch.where(is_safe, y, torch.ones_like(y)),
        MASK: torch.arange(len(x)) % 3 == 0,
        PAIRS: torch.stack([x, y], 1),
        ROWS: torch.stack([x, y, torch.zeros_like(x)], 1),
        SHARE: x.float().nan_to_num().clamp(0, 1).to(dtype),
        OTHER_SHARE: y.float().nan_to_num().clamp(0, 1).to(dtype),
        FEW: torch.tensor([1e20, -1e20, 0] if dtype.is_floating_point else [100, 3, 0]).to(dtype),
        FIRST: torch.tensor([0]),
    }


def numbers(dtype):
    """Python numbers that the dtype rounds, cannot hold, or that an operator treats apart."""
    if dtype == torch.bool:
        return [True, 2]
    if not dtype.is_floating_point:
        return [0, 2, -3, 2.5, 2**53 + 1 if dtype == torch.int64 else torch.iinfo(dtype).max + 1]
    beyond = 1e5 if dtype == torch.float16 else 1e39
    return [0, 1.003, 0.29985, 1e-8, beyond, -math.inf, math.nan]


@dataclass(frozen=True)
class Name:
    text: str

    def __repr__(self):
        return self.text


#: X and Y go through every pair of special values, which PAIRS and ROWS have side by side.
X, Y, Z, DIVISOR, MASK, PAIRS, ROWS = map(Name, ["x", "y", "z", "divisor", "mask", "pairs", "rows"])
#: Probabilities, a short vector and the indices of its first element.
SHARE, OTHER_SHARE, FEW, FIRST = map(Name, ["share", "other_share", "few", "first"])
#: Each of `numbers`, as it is and as a tensor without axes.
NUMBER, SINGLE = Name("number"), Name("single")


@dataclass
class Entry:
    operator: object
    args: tuple
    kwargs: dict
    #: Whether the result must be eager's to the bit. Otherwise it may be a few ulp off.
    is_exact: bool
    #: Eager's choice between two zeros depends on the instruction set and the element's position.
    has_signed_zeros: bool = True
    #: The same call in separate steps, for one that eager fuses on some processors only, or whose
    #: result depends on the order of its sums. That answer is as good as eager's own.
    steps: object = None

    def or_in_steps(self, steps):
        return replace(self, steps=steps)


def exact(operator, *args, **kwargs):
    return Entry(operator, args, kwargs, True)


def choice(operator, *args, **kwargs):
    return Entry(operator, args, kwargs, True, has_signed_zeros=False)


def close(operator, *args, **kwargs):
    return Entry(operator, args, kwargs, False, has_signed_zeros=False)


def named(names):
    return [getattr(aten, name) for name in names.split()]


def functions():
    for op in named("abs neg sign sgn floor ceil round trunc frac isnan isinf isposinf isneginf"):
        yield exact(op, X)
    for op in named("logical_not bitwise_not nan_to_num reciprocal clone"):
        yield exact(op, X)
    for op in named("exp exp2 expm1 log log2 log10 log1p sqrt rsqrt erf logit"):
        yield close(op, X)
    for op in named("sin cos tan sinh cosh tanh asinh acosh atanh"):
        yield close(op, X)
    for decimals in (0, 2, -1, 40):
        yield exact(aten.round, X, decimals=decimals)
    yield exact(aten.nan_to_num, X, 1.003, 1e5, -1e39)
    yield close(aten.logit, X, 1e-3)


def addcmul(x, y, z, value=1):
    return x + value * y * z


def lerp(x, y, weight):
    weight = torch.as_tensor(weight)
    return torch.where(weight.abs() < 0.5, x + weight * (y - x), y + (weight - 1) * (y - x))


def arithmetic():
    for op in named("add sub rsub mul div"):
        yield from (exact(op, X, other) for other in (Y, NUMBER))
    for op in named("add mul div"):
        yield from (exact(op, X, SINGLE), exact(op, SINGLE, X), exact(op.Scalar, X, NUMBER))
    yield close(aten.sub.Scalar, X, 1.003, 3)
    yield close(aten.add, X, Y, alpha=NUMBER).or_in_steps(lambda x, y, alpha: x + alpha * y)
    for more in ({}, {"value": NUMBER}):
        yield close(aten.addcmul, X, Y, Z, **more).or_in_steps(addcmul)
    yield close(aten.addcdiv, X, Y, Z)
    yield from (close(aten.lerp, X, Y, weight).or_in_steps(lerp) for weight in (Z, NUMBER))
    yield from (close(op, X, Y) for op in named("logaddexp xlogy"))
    yield from (close(aten.xlogy, X, 1.003), close(aten.xlogy, 1.003, X))


def divisions():
    for divisor in (DIVISOR, NUMBER):
        yield from (exact(op, X, divisor) for op in named("fmod remainder floor_divide"))
        yield from (exact(aten.div, X, divisor, rounding_mode=how) for how in ("floor", "trunc"))
    yield from (exact(op.Scalar, X, 3) for op in named("fmod remainder"))
    yield exact(aten.div.Scalar_mode, X, 0.3, rounding_mode="trunc")
    yield exact(aten.remainder.Scalar_Tensor, 7, DIVISOR)


def powers():
    yield from (close(aten.pow, *pair) for pair in ((X, Y), (X, NUMBER), (NUMBER, X)))
    yield from (close(aten.pow, X, power) for power in (1, 2, 3, -1, -2, 0.5, -0.5, 257))
    yield from (close(aten.pow, base, X) for base in (1, 2, 10))


def comparisons():
    for op in named("eq ne lt le gt ge"):
        yield from (exact(op, X, Y), exact(op, X, NUMBER if op in (aten.eq, aten.lt) else 0.3))
    yield from (exact(aten.le, X, SINGLE), exact(aten.le, SINGLE, X))
    yield from (exact(op, X, Y) for op in named("logical_and logical_or logical_xor"))
    for op in named("bitwise_and bitwise_or bitwise_xor"):
        yield from (exact(op, X, Y), exact(op.Scalar, X, 257), exact(op.Scalar_Tensor, -3, X))


def choices():
    yield from (choice(op, X, Y) for op in named("minimum maximum clamp_min clamp_max"))
    yield from (choice(op, X, NUMBER) for op in named("clamp_min clamp_max"))
    yield from (choice(aten.clamp, X, *ends) for ends in ((Y, Z), (0, NUMBER), (None, Y)))
    yield from (exact(torch.where, MASK, X, other) for other in (Y, NUMBER))
    yield from (exact(aten.masked_fill, X, MASK, value) for value in (NUMBER, SINGLE))


def fillings():
    yield exact(aten.full_like, FEW, NUMBER)
    yield exact(aten.constant_pad_nd, FEW, [1, 1], NUMBER)
    yield exact(aten.scatter, FEW, 0, FIRST, NUMBER)
    yield from (exact(aten.index_fill, FEW, 0, FIRST, value) for value in (NUMBER, SINGLE))


def activations():
    for op in named("sigmoid gelu silu mish hardsigmoid hardswish softplus elu celu"):
        yield close(op, X)
    yield from (
        choice(aten.relu, X),
        choice(aten.hardtanh, X),
        choice(aten.hardtanh, X, -9, NUMBER),
    )
    yield from (exact(aten.leaky_relu, X), exact(aten.leaky_relu, X, NUMBER))
    yield from (exact(aten.threshold, X, NUMBER, 7), exact(aten.threshold, X, 1, NUMBER))
    yield exact(aten._prelu_kernel, X, Y)
    yield close(aten.gelu, X, approximate="tanh")
    yield close(aten.softplus, X, 0.3, 1)
    yield close(aten.elu, X, 1.003, 0.3, 2)
    yield from (close(aten.celu, X, alpha) for alpha in (0.3, -2, 0))
    yield close(aten.log_sigmoid, X)
    yield close(aten.glu, PAIRS)
    yield close(aten._softmax, ROWS, 1, False)
    # The logarithm of a sum near 1 has the sum's absolute error, so this compares it beside a 1.
    yield close(lambda x: aten._log_softmax(x, 1, False) - 1, ROWS)
    yield close(aten._safe_softmax, PAIRS, 1)


def gradients():
    for name in ["sigmoid", "tanh", "gelu", "silu", "mish", "hardsigmoid", "hardswish", "logit"]:
        yield close(getattr(aten, f"{name}_backward"), X, Y)
    yield close(aten.gelu_backward, X, Y, approximate="tanh")
    yield close(aten.logit_backward, X, Y, 1e-3)
    yield close(aten.softplus_backward, X, Y, 1, 20)
    yield from (close(aten.elu_backward, X, 1.003, 2, 0.3, flag, Y) for flag in (False, True))
    yield exact(aten.leaky_relu_backward, X, Y, 1.003, False)
    yield from (choice(aten.threshold_backward, X, Y, bound) for bound in (0, 0.29985))
    yield choice(aten.hardtanh_backward, X, Y, -1, 0.3001)
    yield choice(aten._prelu_kernel_backward, X, Y, Z)
    yield close(aten.native_dropout_backward, X, MASK, 1.003)
    yield close(lambda g, x: aten.log_sigmoid_backward(g, x, aten.log_sigmoid_forward(x)[1]), X, Y)
    yield close(lambda g, x: aten.glu_backward(g[:, None], x, 1), Z, PAIRS)

    def result(y):
        return y.flip(1).clamp(-1, 0).nan_to_num()

    yield close(lambda g, y: aten._softmax_backward_data(g, result(y), 1, g.dtype), PAIRS, PAIRS)
    # Its terms cancel, and eager fuses the multiplication with the subtraction on some processors.
    yield close(
        lambda g, y: aten._log_softmax_backward_data(g, result(y), 1, g.dtype), PAIRS, PAIRS
    ).or_in_steps(lambda g, y: g - result(y).exp() * g.sum(1, keepdim=True))


def losses():
    for op, more in ((aten.mse_loss, ()), (aten.smooth_l1_loss, (0.3,)), (aten.huber_loss, (0.3,))):
        yield close(op, X, Y, 0, *more)
        yield close(getattr(aten, f"{op.__name__}_backward"), Z, X, Y, 0, *more)
    yield from (
        close(aten.smooth_l1_loss, X, Y, 0, 0.0),
        close(aten.smooth_l1_loss_backward, Z, X, Y, 0, 0.0),
    )
    yield from (close(aten.binary_cross_entropy, x, OTHER_SHARE, None, 0) for x in (SHARE, X))
    yield close(aten.binary_cross_entropy, SHARE, Y, None, 0)
    yield close(aten.binary_cross_entropy_backward, Z, SHARE, OTHER_SHARE, None, 0)
    yield close(aten.binary_cross_entropy_with_logits, X, OTHER_SHARE, None, None, 0)


def reductions():
    for op in named("sum mean prod var std logsumexp"):
        yield close(op, ROWS if op is not aten.prod else PAIRS, 1 if op is aten.prod else [1])
        yield close(op, FEW, *[[0]] * (op is aten.logsumexp))
    for op, spread in ((aten.var_mean, aten.var), (aten.std_mean, aten.std)):
        yield close(op, ROWS, [1]).or_in_steps(lambda x, axes, f=spread: (f(x, axes), x.mean(axes)))
    for correction in (0, 3, -1, 0.5):
        yield from (close(op, ROWS, [1], correction=correction) for op in named("var std"))
    for op in named("max min argmax argmin all any count_nonzero"):
        yield from (choice(op, PAIRS, 1), choice(op, X))
    yield from (
        choice(op, PAIRS, [1]) for op in (aten.amax, aten.amin, aten.all.dims, aten.any.dims)
    )
    yield choice(aten.aminmax, PAIRS, dim=1)
    yield close(aten.cumsum, ROWS, 1)
    for order in (2, 0, 1, 3, -1, 0.5, math.inf, -math.inf):
        yield close(aten.linalg_vector_norm, PAIRS, order, [1])
    yield from (
        close(lambda x, p=p: aten.linalg_vector_norm(x[:, None], p, [1]), X) for p in (2, 3)
    )


FAMILIES = {
    each.__name__: each
    for each in (
        *(functions, arithmetic, divisions, powers, comparisons, choices, fillings),
        *(activations, gradients, losses, reductions),
    )
}
#: Eager has no kernels for these, or its tracing gives another dtype than its kernels do.
LEFT_OUT = {
    "gradients": ("int64", "uint8", "bool"),
    "losses": ("int64", "uint8", "bool"),
    "powers": ("bool",),
}
