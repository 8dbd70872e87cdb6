"""Winograd's inner product stays within a few times the plain kernel's error on any data."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from numpy.testing import assert_array_equal

import opweave as ow

ROWS, DEPTH, COLUMNS = 43, 1100, 200
LARGEST = np.finfo(np.float32).max


def normal(random, *shape):
    return random.standard_normal(shape)


def wide(decades):
    return lambda r, *shape: normal(r, *shape) * 10 ** r.uniform(-decades, decades, shape)


def sparse(share):
    return lambda r, *shape: normal(r, *shape) * (r.random(shape) < share)


def whole(most):
    return lambda r, *shape: r.integers(-most, most + 1, shape)


def one_hot(r, rows, depth):
    return np.eye(depth)[r.integers(depth, size=rows)] * normal(r, rows, 1)


def with_outliers(r, rows, depth):
    """Each row has two of them side by side, which may be a pair."""
    values, places = normal(r, rows, depth), r.integers(depth - 1, size=rows)
    for step in (0, 1):
        values[np.arange(rows), places + step] *= 10 ** r.uniform(0, 6, rows)
    return values


def in_blocks(r, rows, depth):
    return normal(r, rows, depth) * (np.arange(depth) * 8 // depth == np.arange(rows)[:, None] % 8)


UNITS = 10 ** np.random.default_rng(0).uniform(-4, 4, DEPTH)
KINDS = {
    "normal": normal,
    "positive": lambda r, *shape: 100 + r.random(shape),
    "rectified": lambda r, *shape: np.maximum(normal(r, *shape), 0),
    "constant": lambda r, *shape: np.full(shape, 0.1),
    "heavy tails": lambda r, *shape: r.standard_cauchy(shape),
    "a range of 1e2": wide(1),
    "a range of 1e6": wide(3),
    "a range of 1e24": wide(12),
    "outliers": with_outliers,
    "rows of any scale": lambda r, n, k: normal(r, n, k) * 10 ** r.uniform(-15, 15, (n, 1)),
    "channels in units": lambda r, *shape: normal(r, *shape) * UNITS,
    "channels in inverse units": lambda r, *shape: normal(r, *shape) / UNITS,
    "half zeros": sparse(0.5),
    "a fifth": sparse(0.2),
    "a hundredth": sparse(0.01),
    "zeros": sparse(0),
    "rows of zeros": lambda r, n, k: normal(r, n, k) * (r.random((n, 1)) < 0.5),
    "one-hot": one_hot,
    "blocks": in_blocks,
    "triangle": lambda r, n, k: np.tri(n, k, k // 3),
    "sinusoids": lambda r, n, k: np.cos(np.outer(np.arange(n), np.arange(k)) * np.pi / k),
    "small whole numbers": whole(3),
    "whole numbers": whole(1000),
}


def both(x, weights):
    """The results of the pairs and of the plain kernel."""
    results = []
    for policy in ({"only": ["highway.packed/pairs"]}, {"winograd": False}):
        with ow.Context(**policy):
            results.append(ow.linear(x, ow.freeze(weights)).numpy())
    return results


def assert_nearly_as_exact(x, weights):
    """An element's error counts against its own terms, so one without any must be exactly 0."""
    ours, plain = both(x, weights)
    x, weights = x.astype(float), weights.astype(float)
    exact, terms = x @ weights.T, abs(x) @ abs(weights).T
    assert_array_equal(ours[terms == 0], 0)
    if np.array_equal(plain, exact):
        assert_array_equal(ours, exact)
    errors = [abs(y - exact) / np.maximum(terms, 1e-300) for y in (ours, plain)]
    # No sum that rounds at all is sure to do better than the last place of its terms.
    assert errors[0].max() <= 4 * max(errors[1].max(), 2**-24)


@pytest.mark.parametrize("kind", KINDS)
def test_each_element_is_about_as_exact_as_a_plain_sum(kind):
    random = np.random.default_rng(0)
    for name, other in KINDS.items():
        x, weights = KINDS[kind](random, ROWS, DEPTH), other(random, COLUMNS, DEPTH)
        try:
            assert_nearly_as_exact(x.astype(np.float32), weights.astype(np.float32))
        except AssertionError as error:
            pytest.fail(f"with weights of the kind '{name}': {error}")


def ordinary():
    random = np.random.default_rng(1)
    return (normal(random, count, DEPTH).astype(np.float32) for count in (ROWS, COLUMNS))


def test_ordinary_data_takes_the_pairs_and_a_row_does_not_depend_on_the_others():
    x, weights = ordinary()
    ours, plain = both(x, weights)
    x[1::2] = np.round(x[1::2] * 9)
    assert_array_equal(both(x, weights)[0][::2], ours[::2])
    assert_array_equal(both(x[2:3], weights)[0], ours[2:3])
    assert np.mean(ours != plain) > 0.5


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf, LARGEST, 1e30, 1e-42])
@pytest.mark.parametrize("operand", [0, 1])
def test_an_extreme_value_gives_what_a_plain_sum_does(value, operand):
    operands = list(ordinary())
    operands[1] /= 8
    for place in range(8):
        operands[operand][3 * place, 40 + place] = value
    operands[1 - operand][5, 40:48] = 0
    ours, plain = both(*operands)
    is_clear = ~np.isfinite(value) | (abs(plain) < LARGEST / 2)
    np.testing.assert_allclose(ours[is_clear], plain[is_clear], rtol=1e-5, atol=1e-4)


@pytest.mark.parametrize("kind", ["normal", "rows of any scale", "rows of zeros", "one-hot"])
def test_an_engine_gives_back_the_very_weights(kind, tmp_path):
    weights = KINDS[kind](np.random.default_rng(0), COLUMNS, DEPTH).astype(np.float32)
    x = np.eye(DEPTH, dtype=np.float32)
    graph = ow.Graph(lambda a: ow.linear(a["x"], a["w"]), {"x": ("f32", x.shape)}, {"w": weights})
    ow.compile(graph, only=["highway.packed/pairs"]).save(tmp_path / "engine")
    assert_array_equal(
        ow.compile(tmp_path / "engine", only=[], winograd=False).run([x])[0], weights.T
    )


@pytest.mark.parametrize("threads", [1, 2])
def test_a_convolution_has_its_padding_and_its_epilogue_in_place(threads):
    torch.manual_seed(0)
    x, weights, bias = torch.randn(2, 68, 25, 23), torch.randn(70, 68, 3, 3) / 25, torch.randn(70)
    x[:, :, 5:12] = x[:, :, 5:12].round()
    y = torch.randn(2, 70, 13, 12).contiguous(memory_format=torch.channels_last)
    expected = F.gelu((F.conv2d(x.double(), weights.double(), bias.double(), 2, 1) + y).relu())
    with ow.Context(only=["highway.packed/pairs"], verify=True, threads=threads):
        ow.conv(x, weights, bias, stride=2, padding=1, epilogue=[("add", y), "relu", "gelu"], out=y)
        assert ow.stats()["in_place"] == 1
    torch.testing.assert_close(y, expected.float())
