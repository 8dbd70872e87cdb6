"""The ways in which an ONNX model reaches `compile` and the program."""

import numpy as np
import onnx.parser
import pytest
from numpy.testing import assert_array_equal

import opweave as ow
from processes import opweave

MODEL = onnx.parser.parse_model("""
    <ir_version: 8, opset_import: ["": 17]>
    scaled (float[2] w, float[batch, 2] x) => (float[batch, 2] y) <float[2] w = {2, 3}> {
        y = Mul(x, w)
    }
""")
X = np.arange(6, dtype=np.float32).reshape(3, 2)
Y = X * [2, 3]


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "model").write_bytes(MODEL.SerializeToString())
    np.save("x.npy", X)


@pytest.mark.parametrize(
    "model",
    ["model", MODEL, MODEL.SerializeToString(), bytearray(MODEL.SerializeToString())],
    ids=lambda model: type(model).__name__,
)
def test_compile_takes_a_path_a_message_or_bytes(model):
    assert_array_equal(ow.compile(model).run({"x": X})[0], Y)


def test_a_file_by_position_passes_over_an_input_with_a_default():
    opweave("run", "model", "x.npy", "-o", "y.npy")
    assert_array_equal(np.load("y.npy"), Y)


def test_an_engine_file_takes_shapes_that_it_was_not_compiled_for():
    assert opweave("compile", "model", "-o", "engine")["programs"] == 0
    opweave("run", "engine", "x.npy", "-o", "y.npy")
    assert_array_equal(np.load("y.npy"), Y)
    assert_array_equal(ow.compile("engine").run({"x": X})[0], Y)
