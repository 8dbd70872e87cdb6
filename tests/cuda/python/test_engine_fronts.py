"""Engines on the emulated GPU, from Python and from the program."""

import ctypes
import subprocess
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import opweave as ow

PROGRAM = Path(ow._native.__file__).parents[2] / "bin" / "opweave"
X = np.arange(6, dtype=np.float32).reshape(2, 3)
GRAPH = ow.Graph(
    lambda a: ow.add(ow.mul(a["x"], a["factor"]), 1), {"x": ("f32", [2, 3]), "factor": ("f32", [])}
)


def test_numbers_in_a_body_and_among_the_inputs_reach_the_contexts_device():
    with ow.Context(device="cuda", stream=ow.Stream()):
        [y] = ow.compile(GRAPH).run([ow.from_dlpack(X).to("cuda"), 2])
        assert y.device == "cuda:0"
        assert_array_equal(y.numpy(), 2 * X + 1)


def test_the_program_moves_files_to_the_device_and_back(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    ow.compile(GRAPH).save("model")
    np.save("x.npy", np.asfortranarray(X))
    np.save("factor.npy", np.float32(2))
    files = ["x.npy", "factor.npy", "-o", "y.npy"]
    subprocess.run([PROGRAM, "run", "model", *files, "--device", "cuda:0"], check=True)
    assert_array_equal(np.load("y.npy"), 2 * X + 1)


@pytest.mark.parametrize("cuda_graph", [False, True])
def test_a_bad_index_raises_when_the_result_is_read(cuda_graph):
    inputs = {"x": ("f32", [2, 3]), "at": ("i64", [1])}
    graph = ow.Graph(lambda a: ow.softmax(ow.embedding(a["x"], a["at"])), inputs)
    with ow.Context(device="cuda"):
        engine = ow.compile(graph, cuda_graph=cuda_graph)
        x, good, bad = (ow.from_dlpack(a).to("cuda") for a in (X, np.array([1]), np.array([9])))
        for _ in range(3):
            [expected] = engine.run([x, good])
        [y] = engine.run([x, bad])
        with pytest.raises(ow.Error, match="embedding: indices holds 9"):
            y.numpy()
        assert_array_equal(engine.run([x, good])[0].numpy(), expected.numpy())


def waits_in(body):
    """How often the host waits for the GPU in a warm `body`."""
    get = ctypes.CDLL(None).opweave_emulation_get
    get.restype = ctypes.c_int64
    body()
    before = get(b"waits")
    body()
    return get(b"waits") - before


def test_numbers_as_operands_wait_for_nothing():
    with ow.Context(device="cuda"):
        x = ow.from_dlpack(X).to("cuda")
        engine = ow.compile(GRAPH)
        assert waits_in(lambda: engine.run([ow.add(x, 1), 2])) == 0


def test_the_trips_of_a_counted_loop_wait_for_nothing():
    onnx = pytest.importorskip("onnx")
    model = onnx.parser.parse_model("""
        <ir_version: 8, opset_import: ["": 17]>
        sums (int64 trips, float[2, 3] x) => (float[2, 3] y) {
          y = Loop (trips, , x) <body = step (int64 i, bool go, float[2, 3] a) =>
              (bool more, float[2, 3] b) {
            more = Identity(go)
            step = Cast <to = 1> (i)
            b = Add(a, step)
          }>
        }""")
    with ow.Context(device="cuda"):
        engine = ow.compile(model.SerializeToString())
        x, few, many = (ow.from_dlpack(a).to("cuda") for a in (X, np.array(3), np.array(9)))
        assert_array_equal(engine.run([many, x])[0].numpy(), X + 36)
        assert waits_in(lambda: engine.run([many, x])) == waits_in(lambda: engine.run([few, x]))
