"""The quantized operators of ONNX Runtime's own domain, one at a time, against ONNX Runtime."""

import numpy as np
import pytest
from onnx import helper

import opweave as ow
from onnx_text import normal, one_node
from test_quantized import codes
from test_quantized_models import by_onnxruntime

X, Y, IMAGE = codes(5, 12), codes(5, 12), codes(1, 3, 6, 6)
WEIGHTS = codes(12, 7, dtype=np.int8) // 2  # ONNX Runtime may saturate with 8 bits.
SCALES = abs(normal(7)) / 100


def code(scale, zero_point, dtype=np.uint8):
    return np.array(scale, np.float32), np.array(zero_point, dtype)


IN, OTHER, OUT = code(0.021, 120), code(0.013, 7), code(0.037, 99)
OF_WEIGHTS = SCALES, np.zeros(7, np.int8)
CASES = [
    ("DynamicQuantizeMatMul", [normal(5, 12), WEIGHTS, *OF_WEIGHTS, normal(7)], {}),
    ("MatMulIntegerToFloat", [X, WEIGHTS, IN[0], SCALES, IN[1], OF_WEIGHTS[1], normal(7)], {}),
    ("QGemm", [X, *IN, WEIGHTS, *OF_WEIGHTS], {"alpha": 0.5}),
    (
        "QGemm",
        [X.T.copy(), *IN, WEIGHTS.T.copy(), *OF_WEIGHTS, np.arange(7, dtype=np.int32) * 99, *OUT],
        {"transA": 1, "transB": 1},
    ),
    ("QLinearAdd", [X, *IN, Y[0], *OTHER, *OUT], {}),
    ("QLinearAveragePool", [IMAGE, *IN, *OUT], {"kernel_shape": [3, 3], "pads": [1] * 4}),
    ("QLinearConcat", [*OUT, X, *IN, Y, *OTHER], {"axis": 1}),
    ("QLinearGlobalAveragePool", [IMAGE, *IN, *OUT], {}),
    ("QLinearLeakyRelu", [X, *IN, *OUT], {"alpha": 0.3}),
    ("QLinearMul", [X, *IN, Y, *OTHER, *OUT], {}),
    ("QLinearSigmoid", [X, *IN, *code(1 / 256, 0)], {}),
    ("QLinearSoftmax", [X, *IN, *code(1 / 256, 0)], {"axis": -1, "opset": 13}),
    ("QLinearWhere", [X > Y, X, *IN, Y, *OTHER, *OUT], {}),
    # These leave attributes and zero points at their defaults.
    ("DynamicQuantizeMatMul", [normal(5, 12), WEIGHTS, SCALES], {}),
    ("MatMulIntegerToFloat", [X, WEIGHTS, IN[0], SCALES], {}),
    ("QGemm", [X, *IN, WEIGHTS, *OF_WEIGHTS], {}),
    ("QLinearLeakyRelu", [X, *IN, *code(0.001, 99)], {}),
    ("QLinearSigmoid", [X, IN[0], None, code(1 / 256, 0)[0], None], {}),
    *(("QLinearSoftmax", [IMAGE, *IN, *code(1 / 256, 0)], {"opset": v}) for v in (11, 13)),
    ("QLinearSoftmax", [IMAGE, *IN, *code(1 / 256, 0)], {"axis": 2, "opset": 11}),
]


def microsoft_node(op, inputs, attributes, outputs=1):
    model, feed = one_node(op, 17, inputs, outputs)
    node = model.graph.node[0]
    node.domain = "com.microsoft"
    node.attribute.extend(helper.make_attribute(*each) for each in attributes.items())
    model.opset_import.append(helper.make_opsetid("com.microsoft", 1))
    return model, feed


@pytest.mark.parametrize("op", ["QLinearAdd", "QLinearMul"])
def test_a_missing_zero_point_is_zero(op):
    """ONNX Runtime refuses these, although its schema makes the zero points optional."""
    results = []
    for zero in (None, np.array(0, np.uint8)):
        model, feed = microsoft_node(op, [X, IN[0], zero, Y, OTHER[0], zero, OUT[0], zero], {})
        results.append(ow.compile(model).run(feed)[0].numpy())
    np.testing.assert_array_equal(*results)


def test_a_quantized_softmax_with_no_axis_runs_along_the_last():
    inputs = [np.zeros((1, 2, 4), np.uint8), *IN, *code(1 / 256, 0)]
    model, feed = microsoft_node("QLinearSoftmax", inputs, {"opset": 11})
    assert (ow.compile(model).run(feed)[0].numpy() == 64).all()


@pytest.mark.parametrize("op, inputs, attributes", CASES, ids=[case[0] for case in CASES])
def test_an_operator_agrees_with_onnxruntime(op, inputs, attributes):
    model, feed = microsoft_node(op, inputs, attributes)
    (expected,) = by_onnxruntime(model.SerializeToString(), feed)
    got = ow.compile(model).run(feed)[0].numpy()
    assert (got.dtype, got.shape) == (expected.dtype, expected.shape)
    if expected.dtype == np.float32:
        np.testing.assert_allclose(got, expected, rtol=1e-5, atol=1e-5)
    else:
        assert abs(got.astype(int) - expected).max() <= 1
        assert np.mean(got != expected) < 0.05
