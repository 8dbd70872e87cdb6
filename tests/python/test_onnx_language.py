"""The operators of language models in ONNX Runtime's domain, against ONNX Runtime."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper
from onnxruntime.quantization import QuantFormat
from onnxruntime.quantization.matmul_bnb4_quantizer import MatMulBnb4Quantizer
from onnxruntime.quantization.matmul_nbits_quantizer import (
    DefaultWeightOnlyQuantConfig,
    HQQWeightOnlyQuantConfig,
    MatMulNBitsQuantizer,
)

import opweave as ow
from fusion import normal
from onnx_text import one_node, parse
from test_quantized_models import distance


def by_onnxruntime(model, feed):
    """Without its rewrites, which would round activations to int8."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, feed)


def codes(*shape):
    return np.random.default_rng(shape).integers(0, 256, shape, np.uint8)


def ints(*values):
    return np.array(values, np.int32)


def total(length):
    return np.array(length, np.int32)


def node_of(op, inputs, outputs, attributes):
    model, feed = one_node(op, 21, inputs, outputs, **attributes)
    if op != "SimplifiedLayerNormalization":
        model.graph.node[0].domain = "com.microsoft"
    model.opset_import.append(helper.make_opsetid("com.microsoft", 1))
    if op.startswith("Skip"):
        model.graph.node[0].output[1:3] = ["", ""]
        del model.graph.output[1:3]
    return model, feed


X, SCALES = normal(2, 3, 72), normal(5, 3) / 10
MATRIX = {"K": 72, "N": 5, "block_size": 32}
INDICES = np.array([[4, -5], [5, -6]])
Q, K, V = (normal(2, 3, 16 * heads, seed=i) for i, heads in enumerate((4, 2, 2)))
FIRST = [x[:1] for x in (Q, K, V)]
PAST = [normal(2, 2, 5, 16, seed=i) for i in range(2)]
TABLES = [f(normal(12, 8)) for f in (np.cos, np.sin)]
HEADS = {"num_heads": 4, "kv_num_heads": 2}
LATER = [*FIRST, *(x[:1] for x in PAST), ints(7), total(8)]
CASES = {
    "MatMulNBits": [
        ([X, codes(5, 3, 16), SCALES], 1, MATRIX),
        ([X, codes(5, 3, 16), SCALES.ravel(), codes(10), None, normal(5)], 1, MATRIX),
        ([X, codes(5, 3, 16), SCALES, normal(5, 3) + 8], 1, MATRIX),
        ([X, codes(5, 3, 32), SCALES, codes(5, 3)], 1, MATRIX | {"bits": 8}),
        ([X, codes(5, 3, 8), SCALES], 1, MATRIX | {"bits": 2}),
        ([X, codes(5, 3, 8), SCALES, codes(5, 1)], 1, MATRIX | {"bits": 2}),
    ],
    "GatherBlockQuantized": [
        ([codes(5, 48), INDICES, SCALES], 1, {"block_size": 32}),
        ([codes(5, 48), INDICES, SCALES, codes(5, 2)], 1, {"block_size": 32}),
        ([codes(5, 48), INDICES, SCALES, codes(5, 3)], 1, {"block_size": 16, "bits": 8}),
        ([codes(5, 2, 16), INDICES, normal(5, 2, 2)], 1, {"block_size": 16, "quantize_axis": 2}),
    ],
    "GroupQueryAttention": [
        ([Q, K, V, None, None, ints(2, 2), total(3)], 3, HEADS),
        ([*LATER, *TABLES], 3, HEADS | {"do_rotary": 1, "rotary_interleaved": 1, "scale": 0.5}),
        (LATER, 3, HEADS | {"local_window_size": 2, "softcap": 1.5}),
        (
            [np.concatenate([Q, K, V], 2)[:, :1], None, None, *PAST, ints(5, 5), total(6), *TABLES],
            3,
            HEADS | {"do_rotary": 1},
        ),
        ([*LATER, *TABLES, np.array([[9, 2, 4]]), normal(1, 4, 3, 8)], 3, HEADS | {"do_rotary": 1}),
        (
            [*FIRST, None, None, ints(2), total(3), *TABLES, np.array([[4, 5, 6]])],
            3,
            HEADS | {"do_rotary": 1},
        ),
    ],
    "MultiHeadAttention": [
        ([K, V, V, normal(96), ints(3, 2)], 1, {"num_heads": 2}),
        (
            [K, V, K, None, None, normal(1, 2, 3, 8), *PAST],
            3,
            {"num_heads": 2, "unidirectional": 1},
        ),
        ([K, *PAST, None, ints([1, 1, 0, 1, 0], [1] * 5)], 1, {"num_heads": 2, "scale": 0.3}),
    ],
    "RotaryEmbedding": [
        ([Q, np.array([[3, 1, 2], [0, 9, 9]]), *TABLES], 1, {}),
        ([PAST[0], np.array([4]), *TABLES], 1, {"interleaved": 1}),
        ([Q, np.array([2]), *TABLES], 1, {"num_heads": 2, "rotary_embedding_dim": 16}),
    ],
    "SimplifiedLayerNormalization": [([X, normal(72)], 1, {})],
    "SkipSimplifiedLayerNormalization": [([X, X[::-1].copy(), normal(72), X[0, 0]], 4, {})],
    "SkipLayerNormalization": [([X, X[:1], normal(72), X[1, 1], X[0, 0]], 4, {"epsilon": 0.1})],
    "BiasGelu": [([X, normal(72)], 1, {})],
    "FastGelu": [([X, normal(72)], 1, {}), ([X], 1, {})],
    "Gelu": [([X], 1, {})],
    "QuickGelu": [([X], 1, {}), ([X], 1, {"alpha": 1.0})],
}


@pytest.mark.parametrize(
    "op, case", [(op, i) for op, cases in CASES.items() for i in range(len(cases))]
)
def test_an_operator_agrees_with_onnxruntime(op, case):
    model, feed = node_of(op, *CASES[op][case])
    for got, expected in zip(ow.compile(model).run(feed), by_onnxruntime(model, feed), strict=True):
        np.testing.assert_allclose(got.numpy(), expected, rtol=1e-4, atol=1e-4, strict=True)


@pytest.mark.parametrize("before, resident", [(0, 3), (2, 5), (3, 3), (7, 4)])
def test_a_windowed_cache_keeps_the_rows_that_onnxruntime_keeps(before, resident):
    inputs = [*FIRST, *(x[:1] for x in PAST), ints(before + 2), total(before + 3), *TABLES]
    window = {"do_rotary": 1, "local_window_size": 3, "sliding_window_cache": 1}
    model, feed = node_of("GroupQueryAttention", inputs, 3, HEADS | window)
    for got, expected in zip(ow.compile(model).run(feed), by_onnxruntime(model, feed), strict=True):
        rows = np.s_[:, :, :resident] if expected.ndim == 4 else ...
        np.testing.assert_allclose(got.numpy()[rows], expected[rows], atol=1e-5)


def test_a_padded_prompt_agrees_where_it_has_tokens():
    model, feed = node_of(
        "GroupQueryAttention", [Q, K, V, None, None, ints(2, 1), total(3)], 3, HEADS
    )
    got, expected = ow.compile(model).run(feed)[0].numpy(), by_onnxruntime(model, feed)[0]
    np.testing.assert_allclose(got[0], expected[0], atol=1e-5)
    np.testing.assert_allclose(got[1, :2], expected[1, :2], atol=1e-5)


@pytest.mark.parametrize("level", [0, 1, 2, 3, 4])
def test_only_accuracy_level_4_rounds_activations(level):
    inputs = [X, codes(5, 3, 16), SCALES]
    exact = by_onnxruntime(*node_of("MatMulNBits", inputs, 1, MATRIX))[0]
    model, feed = node_of("MatMulNBits", inputs, 1, MATRIX | {"accuracy_level": level})
    error = distance(ow.compile(model).run(feed)[0].numpy(), exact)
    assert 1e-3 < error < 1e-2 if level == 4 else error < 1e-6


@pytest.mark.parametrize(
    "op, inputs, attributes, message",
    [
        (
            "MatMulNBits",
            [X, codes(5, 3, 16), SCALES, None, np.zeros(72, np.int32)],
            MATRIX,
            "g_idx",
        ),
        ("MatMulNBits", [X, codes(5, 3, 16), SCALES], MATRIX | {"K": 70}, "expected K, 70"),
        ("MatMulNBits", [X, codes(5, 3, 12), SCALES], MATRIX | {"bits": 3}, "3 bits"),
        ("GroupQueryAttention", [*LATER, None, None, None, None, normal(4)], HEADS, "head sink"),
        ("GroupQueryAttention", [*LATER[:5], ints(8), total(8)], HEADS, "lengths has 9"),
    ],
)
def test_what_cannot_run_is_named(op, inputs, attributes, message):
    model, feed = node_of(op, inputs, 1, attributes)
    with pytest.raises(ow.Error, match=message):
        ow.compile(model).run(feed)


def float_model(dtype):
    kind = {np.float32: "float", np.float16: "float16"}[dtype]
    text = f"""g (int64[n] ids) => ({kind}[n, 24] y) {{
        rows = Gather(table, ids)
        product = MatMul(rows, first)
        hidden = Add(product, bias)
        y = MatMul(hidden, second)
    }}"""
    shapes = {"table": (10, 64), "first": (64, 96), "bias": (96,), "second": (96, 24)}
    model = parse(text, 21, **{name: normal(*s, dtype=dtype) / 4 for name, s in shapes.items()})
    del model.opset_import[1]
    return model


def quantized(model, config):
    quantizer = MatMulNBitsQuantizer(model, algo_config=config)
    quantizer.process()
    return quantizer.model.model


def by_default(**settings):
    return lambda model: quantized(model, DefaultWeightOnlyQuantConfig(block_size=32, **settings))


def by_bitsandbytes(kind):
    def quantize(model):
        quantizer = MatMulBnb4Quantizer(model, kind, 32)
        quantizer.process()
        return quantizer.model.model

    return quantize


BOTH = {"op_types_to_quantize": ("MatMul", "Gather")}
QUANTIZERS = {
    "symmetric": (by_default(is_symmetric=True, **BOTH), 3),
    "asymmetric": (by_default(is_symmetric=False, **BOTH), 3),
    "eight_bits": (by_default(bits=8), 2),
    "qdq_symmetric": (by_default(is_symmetric=True, quant_format=QuantFormat.QDQ), 2),
    "qdq_asymmetric": (by_default(is_symmetric=False, quant_format=QuantFormat.QDQ), 2),
    "hqq": (lambda model: quantized(model, HQQWeightOnlyQuantConfig(block_size=32)), 2),
    "fp4": (by_bitsandbytes(0), 0),
    "nf4": (by_bitsandbytes(1), 0),
}


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize("quantize, lowbit_steps", QUANTIZERS.values(), ids=QUANTIZERS)
def test_what_the_quantizers_write_loads_and_is_saved(quantize, lowbit_steps, dtype, tmp_path):
    model, feed = quantize(float_model(dtype)), {"ids": np.array([3, 9, 0])}
    engine = ow.compile(model)
    got = engine.run(feed)[0].numpy()
    assert got.dtype == dtype
    steps = engine.explain(feed).steps
    assert sum(step.operation.startswith("lowbit") for step in steps) == lowbit_steps
    engine.save(tmp_path / "saved")
    np.testing.assert_array_equal(ow.compile(tmp_path / "saved").run(feed)[0].numpy(), got)

    # ONNX Runtime's CPU kernels lack f16 for some of these, so it runs the same weights in f32.
    for weight in model.graph.initializer:
        if weight.data_type == TensorProto.FLOAT16:
            wide = numpy_helper.to_array(weight).astype(np.float32)
            weight.CopyFrom(numpy_helper.from_array(wide, weight.name))
    model.graph.output[0].type.tensor_type.elem_type = TensorProto.FLOAT
    del model.graph.value_info[:]
    error = distance(got.astype(np.float32), by_onnxruntime(model, feed)[0])
    assert error < (1e-5 if dtype == np.float32 else 2e-3)


def test_four_bit_weights_are_only_for_operators_that_unpack_them():
    model = parse("g (float[3] x) => (float[3] y) { z = Cast<to = 1>(w) y = Add(x, z) }", 21)
    model.graph.initializer.append(helper.make_tensor("w", TensorProto.INT4, [3], [1, -8, 7]))
    with pytest.raises(ow.Error, match="int4 or uint4 as input 0 of Cast"):
        ow.compile(model)
    model.graph.node[0].CopyFrom(onnx.parser.parse_node("z = DequantizeLinear<axis = 0>(w, x)"))
    assert ow.compile(model).run([np.float32([1, 2, 3])])[0].numpy().tolist() == [2, -14, 24]
