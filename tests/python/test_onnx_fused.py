"""The operators that ONNX Runtime's optimizers write, one at a time, against ONNX Runtime."""

import numpy as np
import pytest

import opweave as ow
from onnx_text import normal
from providing import alone
from test_onnx_microsoft import microsoft_node

X, PROJECTION = normal(2, 5, 16), [normal(16, 48) / 4, normal(48)]
PADDED = np.int32([[1] * 5, [1, 1, 1, 0, 0]])
TOKENS = np.int32([[3, 1, 4, 1, 5], [9, 2, 6, 0, 0]])
TABLES = [normal(10, 16), normal(7, 16)]
NORM = [normal(16), normal(1, 16)[0]]
IMAGE, FILTERS = normal(1, 4, 6, 6), normal(5, 4, 3, 3)
HEADS = {"num_heads": 4}
CASES = [
    ("Attention", [X, *PROJECTION], HEADS, 1),
    ("Attention", [X, *PROJECTION, PADDED], HEADS | {"scale": 0.3}, 1),
    ("Attention", [X, *PROJECTION, np.int32([5, 3])], HEADS, 1),
    ("Attention", [X, *PROJECTION, np.int32([5, 4, 0, 1])], HEADS, 1),
    ("Attention", [X, *PROJECTION, np.tril(np.ones((2, 5, 5), np.int32))], HEADS, 1),
    ("Attention", [X, *PROJECTION, None, None, normal(1, 4, 5, 5)], HEADS, 1),
    ("Attention", [X, *PROJECTION], HEADS | {"qkv_hidden_sizes": [12, 12, 24]}, 1),
    ("Attention", [X, *PROJECTION], HEADS | {"unidirectional": 1}, 1),
    ("Attention", [X, *PROJECTION, None, normal(2, 2, 4, 3, 4)], HEADS | {"unidirectional": 1}, 2),
    ("EmbedLayerNormalization", [TOKENS, None, *TABLES, None, *NORM], {}, 2),
    ("EmbedLayerNormalization", [TOKENS, PADDED, *TABLES, normal(2, 16), *NORM, PADDED], {}, 3),
    ("EmbedLayerNormalization", [TOKENS, None, *TABLES, None, *NORM, None, TOKENS % 7], {}, 2),
    ("FusedMatMul", [X, normal(16, 3)], {"alpha": 0.25}, 1),
    ("FusedMatMul", [X, normal(2, 3, 5)], {"transA": 1, "transB": 1}, 1),
    ("FusedMatMul", [X, normal(16, 5, 3)], {"transBatchA": 1, "transBatchB": 1}, 1),
    ("FusedConv", [IMAGE, FILTERS, normal(5)], {"activation": "Relu", "pads": [1] * 4}, 1),
    ("FusedConv", [IMAGE, FILTERS, None, normal(1, 5, 4, 4)], {"activation": "Tanh"}, 1),
    ("FusedConv", [IMAGE, FILTERS], {"activation": "Clip", "activation_params": [-1.0, 2.0]}, 1),
    ("FusedConv", [IMAGE, FILTERS], {"activation": "LeakyRelu", "activation_params": [0.2]}, 1),
    ("FusedGemm", [X[0], normal(3, 16), normal(3)], {"activation": "Sigmoid", "transB": 1}, 1),
    ("FusedGemm", [X[0], normal(16, 3)], {"activation": "LeakyRelu", "activation_alpha": 0.3}, 1),
]


@pytest.mark.parametrize("op, inputs, attributes, outputs", CASES, ids=[case[0] for case in CASES])
def test_a_fused_operator_agrees_with_onnxruntime(op, inputs, attributes, outputs):
    model, feed = microsoft_node(op, inputs, attributes, outputs)
    for got, expected in zip(
        ow.compile(model).run(feed), alone(model).run(None, feed), strict=True
    ):
        np.testing.assert_allclose(got.numpy(), expected, rtol=1e-4, atol=1e-5, strict=True)


def test_attention_becomes_one_matmul_and_one_attention():
    model, feed = microsoft_node("Attention", [X, *(x.tolist() for x in PROJECTION)], HEADS)
    steps = [step.operation for step in ow.compile(model).explain(feed).steps]
    assert steps == ["linear", "attention"]
