"""The passes keep a graph's answer for non-finite and extreme inputs and weights."""

import numpy as np
import pytest

import opweave as ow
from fusion import compiled, normal
from onnx_text import parse
from opweave import matmul, mul, softmax, where

LARGEST = float(np.finfo(np.float32).max)


def f32(*values):
    return np.array(values, np.float32)


def steps_of(engine, inputs):
    return [step.operation for step in engine.explain(inputs).steps if step.operation != "reorder"]


def check_exactly(engine, function, inputs, weights, rtol=1e-5):
    """With no absolute tolerance, so that a tiny result counts."""
    expected = function(**{name: ow.from_dlpack(a) for name, a in (inputs | weights).items()})
    np.testing.assert_allclose(engine.run(inputs)[0].numpy(), expected.numpy(), rtol=rtol)


@pytest.mark.parametrize("hidden", [np.nan, np.inf, 3e38])
@pytest.mark.parametrize("fill", [-np.inf, -LARGEST])
def test_a_key_that_a_selection_hides_has_no_effect(hidden, fill):
    def body(q, k, v, seen):
        return matmul(softmax(where(seen, matmul(q, k.transpose()), fill)), v)

    inputs = {"q": f32([2]), "k": f32([0], [0], [hidden]), "v": f32([1], [2], [3])}
    inputs["seen"] = np.array([[True, True, False]])
    engine = compiled(body, inputs, {})
    assert engine.run(inputs)[0].numpy().item() == 1.5
    assert "attention" in steps_of(engine, inputs)


def scaled_first(q, k, v):
    return matmul(softmax(matmul(mul(q, 0.125), k.transpose())), v)


def scaled_both_ways(q, k, v):
    return matmul(softmax(mul(matmul(mul(q, 1e-30), k.transpose()), 1e30)), v)


def guarded(q, k, v):
    weights = softmax(matmul(q, k.transpose()))
    return matmul(where(ow.is_nan(weights), 0.0, weights), v)


@pytest.mark.parametrize(
    "body, q, k, v",
    [
        (scaled_first, [4], [3e38, 0], [1, 2]),
        (scaled_first, [0], [0, 0], [3e38, 3e38]),
        (scaled_first, [-np.inf, 1], [1, 2], [1, 2]),
        (scaled_both_ways, [1e20], [-1e18, 1e-20], [1, 2]),
        (guarded, [np.nan, np.inf, -np.inf, 1], [1, 2], [1, 2]),
        (guarded, [np.nan, 1], [1, 2], [1, np.inf]),
    ],
    ids=["product", "sum of values", "no finite score", "factors", "guard", "guard and value"],
)
def test_fused_attention_is_finite_exactly_where_its_pieces_are(body, q, k, v):
    inputs = {"q": f32(*q)[:, None], "k": f32(*k)[:, None], "v": f32(*v)[:, None]}
    check_exactly(compiled(body, inputs, {}), body, inputs, {})


def normalized_conv(x, w, mean, variance, scale):
    return ow.batch_norm(ow.conv(x, w), mean, variance, scale)


def layer(dtype, w=(0.5, 0.25), mean=0, variance=1, scale=1):
    statistics = {"mean": mean, "variance": variance, "scale": scale}
    return {"w": np.array(w, dtype).reshape(1, 2, 1, 1)} | {
        name: np.array([value], dtype) for name, value in statistics.items()
    }


FOLDS = {
    "f16 overflows": (np.float16, (0.001, 0), {"w": (300, 0), "variance": 0}),
    "f16 underflows": (np.float16, (0, 60000), {"w": (100, 1e-4), "scale": 1e-4}),
    "f16 mean cancels": (np.float16, (1000, 0), {"w": (1, 0), "mean": 1000, "variance": 0.01}),
    "f32 overflows": (np.float32, (1e-30, 0), {"w": (1e37, 0), "variance": 0}),
    "f32 underflows": (np.float32, (0, 1e38), {"w": (1, 1e-38), "scale": 1e-9}),
    "f32 bias overflows": (np.float32, (3e38, 0), {"w": (1, 0), "mean": 3e38, "scale": 2}),
    "f32 infinite scale": (np.float32, (1, 1), {"w": (2, -1), "scale": np.inf}),
    "f64 overflows": (np.float64, (1e-300, 0), {"w": (1e307, 0), "variance": 0}),
}


@pytest.mark.parametrize("way", ["compiled", "refitted", "cached"])
@pytest.mark.parametrize("name", FOLDS)
def test_a_batch_norm_is_folded_only_into_weights_that_can_hold_it(name, way, tmp_path):
    dtype, x, changes = FOLDS[name]
    inputs = {"x": np.array(x, dtype).reshape(1, 2, 1, 1)}
    ordinary, extreme = layer(dtype), layer(dtype, **changes)
    with ow.Context(cache_dir=str(tmp_path) if way == "cached" else ""):
        engine = compiled(normalized_conv, inputs, ordinary)
        assert steps_of(engine, inputs) == ["conv"]
        for weights in (extreme, ordinary):
            if way == "refitted":
                engine.refit(weights)
            else:
                engine = compiled(normalized_conv, inputs, weights)
            check_exactly(engine, normalized_conv, inputs, weights, 2e-3)
        assert steps_of(engine, inputs) == ["conv"]


def test_an_f16_model_with_a_variance_of_zero_stays_finite():
    model = parse("""
        g (float16[1, 1, 1, 1] x) => (float16[1, 1, 1, 1] y)
        <float[1, 1, 1, 1] w32 = {300}, float[1] one32 = {1}, float[1] zero32 = {0}> {
            w = Cast<to = 10>(w32)
            one = Cast<to = 10>(one32)
            zero = Cast<to = 10>(zero32)
            product = Conv(x, w)
            y = BatchNormalization(product, one, zero, zero, zero)
        }""")
    [y] = ow.compile(model).run([np.full((1, 1, 1, 1), 0.001, np.float16)])
    assert y.numpy().item() == pytest.approx(94.9, abs=0.1)


@pytest.mark.parametrize("scale", [np.inf, 3e38])
def test_a_group_norm_leaves_an_extreme_scale_outside(scale):
    def body(x, own, gain):
        groups = ow.instance_norm(x.reshape(1, 2, -1), own, own)
        return mul(groups.reshape(x.shape), gain)

    inputs = {"x": normal(1, 4, 3) / 100}
    weights = {"own": f32(0.1, 0.2), "gain": np.full((4, 1), scale, np.float32)}
    check_exactly(compiled(body, inputs, weights), body, inputs, weights, 1e-3)


def dequantized_product(x, w, x_scale, w_scale):
    return matmul(ow.dequantize(x, x_scale), ow.dequantize(w, w_scale))


def dequantized_conv(x, w, x_scale, w_scale):
    x, w = x.reshape(1, -1, 1, 5), w.reshape(1, -1, 1, 5)
    return ow.conv(ow.dequantize(x, x_scale), ow.dequantize(w, w_scale))


@pytest.mark.parametrize("body", [dequantized_product, dequantized_conv])
def test_a_sum_too_long_for_32_bits_stays_real(body):
    for terms, in_integers in [(33025, True), (70000, False)]:
        inputs = {"x": np.full((1, terms), 255, np.uint8)}
        weights = {"w": np.full((terms, 1), 127, np.int8), "x_scale": f32(0.01)}
        engine = compiled(body, inputs, weights | {"w_scale": f32(0.001)})
        assert engine.run(inputs)[0].numpy().item() == pytest.approx(terms * 0.32385, rel=1e-3)
        assert steps_of(engine, inputs)[-1].startswith("quantized_") == in_integers


def test_a_pool_too_large_for_32_bits_stays_real():
    inputs = {"x": np.full((1, 1, 3000, 3000), 255, np.uint8)}
    engine = compiled(lambda x: ow.global_avg_pool(ow.dequantize(x, 2.0)), inputs, {})
    assert engine.run(inputs)[0].numpy().item() == pytest.approx(510, rel=1e-3)


def quantized_again(x, w, x_scale, w_scale):
    return ow.quantize(ow.dequantize(x, x_scale, 3), x_scale, 3)


def pooled(x, w, x_scale, w_scale):
    return ow.max_pool(ow.dequantize(x, x_scale).reshape(1, 1, 2, 2))


def requantized_product(x, w, x_scale, w_scale):
    return ow.quantize(dequantized_product(x, w, f32(1), f32(1)), x_scale, 9)


@pytest.mark.parametrize("scale", [0, -1, 1e-44, 1e20, 3e38, np.inf, np.nan])
@pytest.mark.parametrize(
    "body", [dequantized_product, quantized_again, pooled, requantized_product]
)
def test_a_refit_to_an_extreme_scale_gives_the_graphs_answer(body, scale):
    inputs = {"x": np.array([[0, 1, 0, 1]], np.uint8)}
    weights = {"w": np.array([[1], [0], [1], [0]], np.int8), "x_scale": f32(1), "w_scale": f32(1)}
    engine = compiled(body, inputs, weights)
    weights |= {"x_scale": f32(scale), "w_scale": f32(scale)}
    engine.refit(weights)
    check_exactly(engine, body, inputs, weights)


@pytest.mark.parametrize(
    "finish",
    [
        lambda y: ow.pad(y, before=[0, 1], after=[0, 0], value=-LARGEST),
        lambda y: ow.clamp(y, max=-LARGEST),
    ],
    ids=["pad", "clamp"],
)
def test_in_bf16_the_lowest_f32_stays_finite(finish):
    inputs = {"x": normal(2, 2)}
    with ow.Context(precision="bf16"):
        engine = compiled(lambda x: finish(matmul(x, x)), inputs, {})
    assert engine.run(inputs)[0].numpy().min() == -LARGEST
