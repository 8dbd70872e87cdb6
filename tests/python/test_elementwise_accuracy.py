"""The f32 kernels over the whole range of floats, in ulp from PyTorch in float64.

The sweeps are long enough to be shared between two threads.
"""

import math

import numpy as np
import pytest
import torch

import opweave as ow
import peers
from cases import OPERATORS

EDGES = [0, 1e-45, 1e-38, 0.5, 1, 2, 3, 3.5, 2**24, 2**31, 3.4028234e38, math.inf, math.nan]
EDGES = np.array(EDGES + [-value for value in EDGES], np.float32)
SWEEP = np.concatenate(
    [
        EDGES,
        np.arange(0, 2**32, 50021).astype(np.uint32).view(np.float32),
        np.linspace(-110, 110, 40001, dtype=np.float32),
        np.linspace(-4, 4, 20001, dtype=np.float32),
        np.float32(np.arange(1, 700000, 37) * (math.pi / 2)),
        np.float32(np.outer([-1, 1], 1 + np.arange(-300, 300) * 2.0**-24)).ravel(),
    ]
)

# PyTorch's own forms of these cancel in the negative tail, even in float64.
WITHOUT_CANCELLATION = {
    ("gelu", "none"): lambda x: x * (torch.erfc(-x / math.sqrt(2)) / 2),
    ("gelu", "tanh"): lambda x: x * (math.sqrt(8 / math.pi) * (x + 0.044715 * x**3)).sigmoid(),
}

EXACT = ["relu", "neg", "abs", "sign", "floor", "ceil", "round", "trunc", "sqrt", "reciprocal"]
FUNCTIONS = [
    *[(op, {}, 0.5) for op in EXACT],
    *[(op, {}, 1) for op in ("sin", "cos", "tan")],
    *[
        (op, {}, 0.51)
        for op in ("exp2", "log2", "log10", "sinh", "cosh", "asinh", "acosh", "atanh")
    ],
    *[(op, {}, 2) for op in ("exp", "log", "rsqrt", "leaky_relu", "hardsigmoid")],
    *[(op, {}, 4) for op in ("expm1", "log1p", "erf", "tanh", "sigmoid", "elu", "hardswish")],
    *[(op, {}, 6) for op in ("silu", "mish", "softplus")],
    ("softplus", {"beta": 0.7}, 6),
    ("elu", {"alpha": 1.7, "input_scale": 0.7}, 6),
    ("gelu", {"approximate": "none"}, 8),
    ("gelu", {"approximate": "tanh"}, 8),
]
# These multiply x by a factor that becomes denormal a little before the product does.
GATED = {"silu", "mish", "gelu"}


@pytest.fixture(autouse=True)
def fast_kernels():
    with ow.Context(only="highway", threads=2), np.errstate(all="ignore"):
        yield


def assert_within_ulps(actual, expected, ulps, inputs, least_scale=0.0):
    """An ulp is that of the expected value or of `least_scale`, whichever is larger."""
    actual, expected = actual.numpy(), expected.detach().numpy()
    rounded = expected.astype(np.float32)
    same = (actual == rounded) | (np.isnan(actual) & np.isnan(rounded))
    scale = np.clip(np.maximum(np.abs(rounded), least_scale), 0, 3e38).astype(np.float32)
    error = np.where(same, 0, np.abs(actual - expected) / np.spacing(scale))
    worst = np.argmax(error)
    at = [x[worst] for x in inputs]
    assert error[worst] <= ulps, f"{at} gives {actual[worst]}, expected {expected[worst]}"


def peer_of(op, options):
    better = WITHOUT_CANCELLATION.get((op, options.get("approximate")))
    return better or (lambda x: peers.find(op)(x, **OPERATORS[op].options | options))


@pytest.mark.parametrize(("op", "options", "ulps"), FUNCTIONS)
def test_a_function_is_within_a_few_ulp(op, options, ulps):
    actual = getattr(ow, op)(SWEEP, **options)
    expected = peer_of(op, options)(torch.tensor(SWEEP).double())
    assert_within_ulps(actual, expected, ulps, [SWEEP], 1e-36 if op in GATED else 0)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_powers_of_a_base_are_exact(dtype):
    exponents = np.arange(-149, 128)
    powers = np.ldexp(dtype(1), exponents)
    np.testing.assert_array_equal(ow.exp2(dtype(exponents)).numpy(), powers)
    np.testing.assert_array_equal(ow.log2(powers).numpy(), exponents)
    np.testing.assert_array_equal(ow.log10(dtype(10 ** np.arange(11))).numpy(), np.arange(11))


@pytest.mark.parametrize(
    "op",
    [
        *("sqrt", "expm1", "log1p", "erf", "sin", "tan", "sinh", "tanh", "asinh", "atanh"),
        *("floor", "ceil", "round", "trunc"),
    ],
)
def test_an_odd_function_keeps_the_sign_of_zero(op):
    assert np.signbit(getattr(ow, op)(np.float32([-0.0, 0.0])).numpy()).tolist() == [True, False]


@pytest.mark.parametrize(
    ("op", "options"),
    [
        row[:2]
        for row in FUNCTIONS
        if "x" in getattr(OPERATORS.get(f"{row[0]}_backward"), "inputs", [])
    ],
)
def test_a_gradient_is_within_a_few_ulp(op, options):
    values = SWEEP[~np.isnan(SWEEP)]
    x = torch.tensor(values).double().requires_grad_()
    (expected,) = torch.autograd.grad(peer_of(op, options)(x).sum(), x)
    actual = getattr(ow, f"{op}_backward")(np.ones_like(values), values, **options)
    # Their derivatives pass through zero near -1, where only the absolute error can be small.
    least_scale = np.where(np.abs(values) < 3, 0.25, 1e-36) if op in GATED else 0
    assert_within_ulps(actual, expected, 12, [values], least_scale)


def pairs():
    random = np.random.default_rng(0)
    count = 30000
    wide = [random.choice(SWEEP, count), random.choice(SWEEP, count)]
    whole = [random.uniform(-9, 9, count), random.integers(-50, 50, count)]
    near_one = [1 + random.normal(0, 1e-4, count), random.normal(0, 3e5, count)]
    multiples = [np.float32(0.1) * random.integers(0, 2**25, count), np.full(count, 0.1)]
    edges = [grid.ravel() for grid in np.meshgrid(EDGES, EDGES)]
    return np.concatenate([wide, whole, near_one, multiples, edges], axis=1).astype(np.float32)


@pytest.mark.parametrize(
    ("op", "ulps"),
    [("pow", 0.51), ("fmod", 0), ("remainder", 0.5), ("div", 0.5), ("minimum", 0), ("maximum", 0)],
)
def test_a_binary_function_is_correctly_rounded_or_nearly(op, ulps):
    a, b = pairs()
    expected = peers.find(op)(torch.tensor(a).double(), torch.tensor(b).double())
    assert_within_ulps(getattr(ow, op)(a, b), expected, ulps, [a, b])
