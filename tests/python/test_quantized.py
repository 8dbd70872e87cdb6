"""The quantized operators at size, their errors, and the passes that bring graphs to them."""

import random

import numpy as np
import pytest
import torch

import opweave as ow
import peers
import processes
from cases import OPERATORS
from fusion import compiled

RANDOM = np.random.default_rng(0)


def codes(*shape, dtype=np.uint8):
    limits = np.iinfo(dtype)
    return RANDOM.integers(limits.min, limits.max, shape, dtype, endpoint=True)


def scale(value, *shape):
    return np.asarray(value * RANDOM.uniform(0.8, 1.2, shape), np.float32)


def check_against_pytorch(op, only="highway", **arguments):
    everything = dict.fromkeys(OPERATORS[op].inputs) | OPERATORS[op].options | arguments
    tensors = {k: torch.tensor(v) if hasattr(v, "dtype") else v for k, v in everything.items()}
    expected = peers.find(op)(**tensors)
    expected = expected if isinstance(expected, tuple) else (expected,)
    for threads in (1, 2, 5):
        with ow.Context(threads=threads, only=only):
            actual = getattr(ow, op)(**arguments)
        actual = actual if isinstance(actual, tuple) else (actual,)
        for got, wanted in zip(actual, expected, strict=False):
            np.testing.assert_array_equal(got.numpy(), wanted.numpy())


def product_parameters(dice, x, weights, filters, shape):
    """Some of the optional operands, with scales that keep the results within their range."""
    given = {"x_zero_point": dice.choice([None, np.zeros((), x.dtype), codes(dtype=x.dtype)])}
    if dice.random() < 0.4:
        given["weights_zero_point"] = codes(*dice.choice([(), (filters,)]), dtype=weights.dtype)
    if dice.random() < 0.3:
        return given
    given |= {"x_scale": scale(0.01), "weights_scale": scale(1e-4, filters)}
    given["bias"] = RANDOM.standard_normal(filters, np.float32)
    if dice.random() < 0.7:
        given |= {"out_scale": scale(0.03), "out_zero_point": codes(dtype=np.int8)}
    if dice.random() < 0.5:
        given |= {"residual": codes(*shape), "residual_scale": scale(0.01)}
        given |= {"product_scale": scale(0.02), "product_zero_point": codes()}
    return given


@pytest.mark.parametrize("seed", range(40))
def test_large_convolutions_are_exact(seed):
    dice = random.Random(seed)
    groups, channels, filters = dice.choice(
        [(1, 3, 64), (1, 64, 136), (1, 258, 70), (1, 512, 130), (4, 8, 20), (3, 5, 7), (150, 1, 1)]
    )
    side = dice.choice([7, 14] if channels > 100 else [14, 45])
    kernel = dice.choice([1, 3, 3, 5])
    options = {"stride": dice.choice([1, 2]), "padding": kernel // 2, "groups": groups}
    x = codes(dice.choice([1, 2]), groups * channels, side, side + 1, dtype=dice.choice("bB"))
    weights = codes(groups * filters, channels, kernel, kernel, dtype=dice.choice("bbB"))
    shape = ow.quantized_conv(x, weights, **options).shape
    given = product_parameters(dice, x, weights, groups * filters, shape)
    check_against_pytorch("quantized_conv", x=x, weights=weights, **given, **options)


@pytest.mark.parametrize("seed", range(24))
def test_winograds_form_gives_the_direct_forms_values(seed):
    dice = random.Random(seed)
    channels, filters = dice.choice([(16, 8), (33, 70), (64, 64), (130, 24)])
    size = dice.choice([(1, 1), (7, 7), (5, 130), (45, 3), (14, 28)])
    x = codes(dice.choice([1, 3]), channels, *size, dtype=dice.choice("bB"))
    weights = codes(filters, channels, 3, 3, dtype=dice.choice("bbB"))
    options = {"padding": dice.choice([1, 2] if min(size) < 3 else [0, 1, 2])}
    shape = ow.quantized_conv(x, weights, **options).shape
    given = product_parameters(dice, x, weights, filters, shape)
    only = "highway.quantized_conv/winograd2"
    check_against_pytorch("quantized_conv", only, x=x, weights=weights, **given, **options)


def test_winograds_form_takes_as_many_channels_as_cannot_overflow():
    def extreme(channels):
        x = np.full((1, channels, 4, 4), 255, np.uint8)
        with ow.Context(only="highway.quantized_conv/winograd2"):
            return ow.quantized_conv(x, np.full((1, channels, 3, 3), -128, np.int8)).numpy()

    np.testing.assert_array_equal(extreme(1827), np.full((1, 1, 2, 2), 1827 * 9 * 255 * -128))
    with pytest.raises(ow.Error, match="might overflow"):
        extreme(1828)


@pytest.mark.parametrize("seed", range(30))
def test_large_matrix_products_are_exact(seed):
    dice = random.Random(seed)
    stack = dice.choice([(), (), (3,), (2, 9)])
    rows, depth, columns = (dice.choice([1, 25, 49, 64, 130, 333]) for _ in range(3))
    x = codes(*stack, rows, depth, dtype=dice.choice("bB"))
    weights = codes(*stack[dice.choice([0, 1]) :], columns, depth, dtype=dice.choice("bB"))
    weights = dice.choice([np.ascontiguousarray, np.asarray])(weights.swapaxes(-1, -2))
    given = product_parameters(dice, x, weights, columns, (*stack, rows, columns))
    check_against_pytorch("quantized_matmul", x=x, weights=weights, **given)


def test_large_conversions_additions_and_pools_are_exact():
    reals = RANDOM.standard_normal((2, 70, 45, 47), np.float32)
    a, b = (codes(2, 45, 47, 70).transpose(0, 3, 1, 2) for _ in range(2))
    out = {"out_scale": scale(0.03), "out_zero_point": codes()}
    check_against_pytorch("quantize", x=reals, scale=scale(0.02), zero_point=codes())
    check_against_pytorch("dynamic_quantize", x=reals)
    check_against_pytorch("dequantize", x=a, scale=scale(0.02), zero_point=codes())
    for other in (b, b[:1, :, :1, :1], b[:, :, :1, :1]):
        check_against_pytorch(
            "quantized_add", a=a, b=other, a_scale=scale(0.01), b_scale=scale(0.01), **out
        )
    check_against_pytorch("quantized_avg_pool", x=a, x_scale=scale(0.02), kernel=3, **out)
    # PyTorch's own refuses bytes in an image of this size.
    maxima = torch.nn.functional.max_pool2d(torch.tensor(a).float(), 3, 2, 1)
    np.testing.assert_array_equal(ow.max_pool(a, kernel=3, stride=2, padding=1).numpy(), maxima)


@pytest.mark.parametrize("isa", ["none", "avx2", "baseline"])
def test_no_instruction_set_saturates_a_pair_of_products(isa):
    script = """
    x, w = np.full((1, 2, 1), 255, np.uint8), np.full((1, 2, 1), 127, np.int8)
    with ow.Context(only="highway"):
        sums = ow.quantized_matmul(x.reshape(1, 2), w[0]), ow.quantized_conv(x, w)
    print([each.numpy().item() for each in sums])
    """
    assert processes.run(script, OPWEAVE_MAX_ISA=isa)[0] == [64770, 64770]


@pytest.mark.parametrize("isa", ["none", "avx2", "baseline"])
def test_every_pair_of_bytes_times_the_extreme_weights_is_exact(isa):
    script = """
    pairs = np.arange(2**16, dtype=np.uint16).view(np.uint8).reshape(-1, 2)
    weights = np.array([[127, 127, -128, -128], [127, -128, 127, -128]] * 2, np.int8)
    wrong = 0
    for zero_point in (0, 64, 100, 128, 191, 255):
        for order in (1, -1):
            x = np.hstack([pairs, np.full_like(pairs, zero_point)][::order])
            with ow.Context(only="highway"):
                sums = ow.quantized_matmul(x, weights, x_zero_point=zero_point).numpy()
            wrong += np.count_nonzero(sums != (x.astype(int) - zero_point) @ weights)
    print(wrong)
    """
    assert processes.run(script, OPWEAVE_MAX_ISA=isa)[0] == 0


def test_ties_round_to_even_and_the_ends_saturate():
    x = np.array([-1e30, -2.5, -1.5, -0.5, 0.5, 1.5, 2.5, np.inf, np.nan], np.float32)
    assert ow.quantize(x, 1, np.int8(0)).numpy().tolist() == [-128, -2, -2, 0, 0, 2, 2, 127, 0]
    assert ow.quantize(x, 1, 3).numpy().tolist() == [0, 1, 1, 3, 3, 5, 5, 255, 0]


def test_numbers_serve_as_scales_and_zero_points():
    values = np.array([-3, 5], np.int8)
    assert ow.dequantize(values, 0.5, -1).numpy().tolist() == [-1, 3]
    again = ow.requantize(values, 0.5, -1, 0.25, 10)
    assert (again.dtype, again.numpy().tolist()) == ("u8", [6, 22])
    with pytest.raises(ow.Error, match="zero_point: got 200, expected a value of dtype s8"):
        ow.dequantize(values, 0.5, 200)


def test_frozen_weights_are_packed_once_and_scales_need_no_new_plan():
    x, weights = codes(1, 8, 6, 6), ow.freeze(codes(8, 8, 3, 3, dtype=np.int8))
    with ow.Context():
        first = ow.quantized_conv(x, weights, x_scale=1, weights_scale=1).numpy()
        builds = ow.stats()["plan_builds"]
        second = ow.quantized_conv(x, weights, x_scale=2, weights_scale=1).numpy()
        assert (ow.stats()["weight_packs"], ow.stats()["plan_builds"]) == (1, builds)
    np.testing.assert_array_equal(second, 2 * first)


X, W = codes(2, 4), codes(4, 3, dtype=np.int8)
SCALES = {"x_scale": 1, "weights_scale": 1}


@pytest.mark.parametrize(
    "arguments, message",
    [
        ({"x": X.astype(np.float32)}, "x .*f32.*expected.* s8"),
        ({"weights": W[:, 0]}, "weights has shape"),
        ({"x_scale": 1}, "got x_scale, expected weights_scale with it"),
        ({"out_scale": 1, "out_zero_point": 0}, "got out_scale, expected x_scale with it"),
        ({**SCALES, "out_scale": 1}, "got out_scale, expected a zero point with it"),
        ({**SCALES, "residual": X[:, :3]}, "got residual, expected residual_scale with it"),
        ({**SCALES, "residual": X, "residual_scale": 1}, "residual has shape"),
        ({"x_scale": scale(1, 2), "weights_scale": 1}, "x_scale has shape .*one element$"),
        ({"x_scale": 1, "weights_scale": scale(1, 4)}, r"one element or \[3\]"),
        ({"x_zero_point": codes(dtype=np.int8)}, "x_zero_point .*s8.*expected u8"),
        ({"bias": scale(1, 3)}, "bias .*f32.*expected.* i32"),
        ({"epilogue": ["relu"]}, "the result is i32"),
    ],
)
def test_a_bad_product_is_an_error_that_names_the_operand(arguments, message):
    with pytest.raises(ow.Error, match=f"quantized_matmul: .*{message}"):
        ow.quantized_matmul(**{"x": X, "weights": W} | arguments)


def test_scales_must_fit_their_axis():
    with pytest.raises(ow.Error, match=r"scale has shape \[3\], expected .* the 4 of axis 1"):
        ow.dequantize(X, scale(1, 3))
    with pytest.raises(ow.Error, match="axis is 2"):
        ow.dequantize(X, scale(1, 4), axis=2)


# Powers of two make the floating operators exact, so that fusing must not change one value.
PARAMETERS = {
    "s": np.array(2**-3, np.float32),
    "t": np.array(2**-2, np.float32),
    "z": np.array(120, np.uint8),
    "ws": np.array([2**-9, 2**-10] * 4, np.float32),
    "w": codes(8, 8, 3, 3, dtype=np.int8),
    "m": codes(8, 8, dtype=np.int8),
    "b": (codes(8) / 64).astype(np.float32),
}


def fused_steps(function, x=None):
    inputs = {"x": codes(1, 8, 6, 8) if x is None else x}
    engine = compiled(function, inputs, PARAMETERS)
    expected = function(**{k: ow.from_dlpack(v) for k, v in (inputs | PARAMETERS).items()})
    np.testing.assert_array_equal(engine.run(inputs)[0].numpy(), expected.numpy())
    return [step.operation for step in engine.explain(inputs).steps if step.operation != "reorder"]


def rounded(x, scale, zero_point):
    return ow.dequantize(ow.quantize(x, scale, zero_point), scale, zero_point)


def test_a_residual_block_is_one_kernel():
    def block(x, s, t, z, ws, w, b, **_):
        real = ow.dequantize(x, s, z)
        y = ow.conv(real, ow.dequantize(w, ws, axis=0), b, padding=1)
        return ow.quantize(ow.relu(ow.add(rounded(y, t, z), real)), t, z)

    def without_rounding(x, s, t, z, ws, w, **_):
        real = ow.dequantize(x, s, z)
        y = ow.conv(real, ow.dequantize(w, ws, axis=0), padding=1)
        return ow.quantize(ow.add(real, y), t, z)

    assert fused_steps(block) == ["quantized_conv+relu"]
    assert fused_steps(without_rounding) == ["quantized_conv"]


def test_a_product_with_another_reader_keeps_its_own_result():
    def function(x, s, t, z, ws, w, **_):
        real = ow.dequantize(x, s, z)
        y = rounded(ow.conv(real, ow.dequantize(w, ws, axis=0), padding=1), t, z)
        return ow.quantize(ow.add(rounded(ow.add(y, real), t, z), y), t, z)

    assert fused_steps(function) == ["quantized_conv", "quantized_add", "quantized_add"]


def test_pools_views_and_concat_stay_in_integers():
    def function(x, s, t, z, **_):
        real = ow.dequantize(x, s, z)
        parts = [ow.max_pool(real), rounded(ow.avg_pool(real), t, z)]
        return ow.quantize(ow.concat([part.reshape(8, 12) for part in parts], 1), s, z)

    assert set(fused_steps(function)) <= {
        "max_pool",
        "quantized_avg_pool",
        "requantize",
        "concat",
        "copy_back",
    }


def test_a_mean_over_the_pixels_is_a_pool():
    def over(*axes):
        return lambda x, s, t, z, **_: ow.quantize(
            ow.mean(ow.dequantize(x, s, z), axes=axes, keep_dims=True), t, z
        )

    x = codes(2, 8, 4, 8)
    assert fused_steps(over(-1, -2), x) == ["quantized_avg_pool"]
    assert fused_steps(over(1, 3), x) == ["dequantize", "mean", "quantize"]


def test_a_max_pool_under_a_negative_scale_stays_real():
    def function(x, s, z, **_):
        return ow.max_pool(ow.dequantize(x, ow.neg(s), z))

    assert fused_steps(function) == ["dequantize", "max_pool"]


def test_scales_along_the_summed_axis_keep_a_product_real():
    def along(axis):
        return lambda x, s, z, ws, m, **_: ow.matmul(
            ow.dequantize(x, s, z), ow.dequantize(m, ws, axis=axis)
        )

    assert fused_steps(along(1)) == ["quantized_matmul"]
    assert fused_steps(along(0)) == ["dequantize", "matmul"]


def test_an_activation_between_integers_is_one_requantization():
    def function(x, s, t, z, **_):
        return ow.quantize(ow.relu(ow.dequantize(x, s, z)), t, z)

    assert fused_steps(function) == ["requantize+relu"]


def test_a_dynamic_product_takes_its_scales_and_bias():
    def function(x, ws, m, b, **_):
        values, x_scale, zero_point = ow.dynamic_quantize(x)
        sums = ow.cast(ow.quantized_matmul(values, m, x_zero_point=zero_point), dtype="f32")
        return ow.relu(ow.add(b, ow.mul(sums, ow.mul(x_scale, ws))))

    x = RANDOM.standard_normal((5, 8), np.float32)
    assert fused_steps(function, x) == ["dynamic_quantize", "quantized_matmul+relu"]
