"""ONNX's recurrent operators against ONNX Runtime."""

import numpy as np
import onnx
import onnxruntime as ort
import pytest
import torch
from numpy.testing import assert_allclose
from torch import nn

import opweave as ow
from architectures import export
from onnx_text import normal, one_node
from opweave.onnx import backend

GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}
STEPS, BATCH, FEATURES, UNITS = 5, 3, 4, 6


def inputs_for(op, directions=1):
    """Every one that the operator has."""
    rows = GATES[op] * UNITS
    state = normal(directions, BATCH, UNITS)
    inputs = [
        normal(STEPS, BATCH, FEATURES),
        normal(directions, rows, FEATURES) / 2,
        normal(directions, rows, UNITS) / 3,
        normal(directions, 2 * rows),
        np.array([2, STEPS, 4], np.int32),
        state,
    ]
    return inputs + (
        [state[..., ::-1].copy(), normal(directions, 3 * UNITS)] if op == "LSTM" else []
    )


def node(op, inputs, **attributes):
    return one_node(op, 17, inputs, 3 if op == "LSTM" else 2, hidden_size=UNITS, **attributes)


def assert_same(actual, expected, tolerance=1e-5):
    for ours, theirs in zip(actual, expected, strict=True):
        assert ours.shape == theirs.shape
        assert_allclose(ours, theirs, rtol=tolerance, atol=tolerance)


def in_onnxruntime(model, feed):
    return ort.InferenceSession(model.SerializeToString()).run(None, feed)


@pytest.mark.parametrize("direction", ["forward", "reverse", "bidirectional"])
@pytest.mark.parametrize(
    ("op", "attributes"),
    [
        ("RNN", {}),
        ("RNN", {"activations": ["Relu"], "clip": 1.5}),
        ("GRU", {}),
        ("GRU", {"linear_before_reset": 1, "clip": 0.7}),
        ("GRU", {"activations": ["Tanh", "Sigmoid"]}),
        ("LSTM", {}),
        ("LSTM", {"clip": 0.5}),
        ("LSTM", {"input_forget": 1}),
        ("LSTM", {"activations": ["Sigmoid", "Relu", "Tanh"]}),
        ("LSTM", {"activations": ["Tanh", "Tanh", "Sigmoid"]}),
    ],
    ids=str,
)
def test_a_node_with_every_input_matches_onnxruntime(op, attributes, direction):
    directions = 2 if direction == "bidirectional" else 1
    if "activations" in attributes:
        attributes = attributes | {"activations": attributes["activations"] * directions}
    model, feed = node(op, inputs_for(op, directions), direction=direction, **attributes)
    assert_same(backend.run_model(model, feed), in_onnxruntime(model, feed))


@pytest.mark.parametrize("op", GATES)
def test_the_batch_may_come_first(op):
    inputs = inputs_for(op, 2)
    model, feed = node(op, inputs, direction="bidirectional")
    y, *states = in_onnxruntime(model, feed)
    turned = [x.swapaxes(0, 1).copy() if i in (0, 5, 6) else x for i, x in enumerate(inputs)]
    actual = backend.run_model(*node(op, turned, direction="bidirectional", layout=1))
    assert_same(actual, [y.transpose(2, 0, 1, 3), *[state.swapaxes(0, 1) for state in states]])


@pytest.mark.parametrize("opset", [17, None], ids=["torchscript", "dynamo"])
@pytest.mark.parametrize("layer", [nn.LSTM, nn.GRU])
def test_an_exported_model_packs_its_weights_once(layer, opset, tmp_path):
    torch.manual_seed(0)
    model = layer(12, 40, 2, bidirectional=True, batch_first=True).eval()
    file = export(model, {"x": torch.randn(3, 7, 12)}, {0: "batch"}, tmp_path / "m.onnx", opset)
    session = ort.InferenceSession(file)
    with ow.Context():
        engine = ow.compile(file)
        packed = []
        for batch in (3, 1, 8):
            feed = {"x": normal(batch, 7, 12)}
            assert_same([y.numpy() for y in engine.run(feed)], session.run(None, feed))
            packed.append(engine.usage.packed)
    kernels = [step.kernel for step in engine.explain(feed).steps]
    assert kernels.count(f"highway.{layer.__name__.lower()}") == 2
    # Only the exporter's initial states, which are constants of each batch size, may be new.
    assert packed[0] >= sum(4 * w.numel() for w in model.parameters())
    assert packed[-1] - packed[0] <= 4 * (2 * 2) * (1 + 8) * 40


@pytest.mark.parametrize("per_row", [False, True])
@pytest.mark.parametrize("dtype", [np.int8, np.uint8])
def test_eight_bit_weights_are_widened(dtype, per_row):
    inputs = inputs_for("LSTM", 2)
    scales = [np.abs(inputs[i]).max(2 if per_row else (1, 2)) / 127 for i in (1, 2)]
    wholes = [np.rint(inputs[i] / scales[i - 1].reshape(2, -1, 1)) for i in (1, 2)]
    inputs[1:3] = [w * scale.reshape(2, -1, 1) for w, scale in zip(wholes, scales, strict=True)]

    def quantized(dtype):
        zero = np.full(scales[0].shape, 0 if dtype == np.int8 else 128, dtype)
        weights = [(w + zero.reshape(2, -1, 1)).astype(dtype).swapaxes(1, 2).copy() for w in wholes]
        operands = [inputs[0], *weights, *inputs[3:], scales[0], zero, scales[1], zero]
        model, feed = node("LSTM", operands, direction="bidirectional")
        model.graph.node[0].op_type = "DynamicQuantizeLSTM"
        model.graph.node[0].domain = "com.microsoft"
        model.opset_import.append(onnx.helper.make_opsetid("com.microsoft", 1))
        return model, feed

    actual = backend.run_model(*quantized(dtype))
    assert_same(actual, in_onnxruntime(*node("LSTM", inputs, direction="bidirectional")))
    # ONNX Runtime also rounds the input and the states to 8 bits. It gets the same weights as u8,
    # because without VNNI it saturates on s8.
    assert_same(actual, in_onnxruntime(*quantized(np.uint8)), 0.05)


@pytest.mark.parametrize(
    ("attributes", "code", "message"),
    [
        ({"activations": ["HardSigmoid", "Tanh", "Tanh"]}, "unsupported", "'HardSigmoid' is not"),
        ({"activations": ["Tanh"] * 5 + ["Relu"]}, "unsupported", "different activations"),
        ({"activations": ["Tanh"] * 3, "input_forget": 1}, "unsupported", "input_forget with"),
        ({"activations": ["Tanh"]}, "invalid_argument", "activations has 1 values, expected 3"),
        ({"direction": "bidirectional"}, "shape", r"input 1 has shape .*, expected \[2, 24, 4\]"),
    ],
)
def test_what_cannot_run_is_named(attributes, code, message):
    with pytest.raises(ow.Error, match=rf"\(LSTM\): .*{message}") as error:
        backend.run_model(*node("LSTM", inputs_for("LSTM"), **attributes))
    assert error.value.code == code
