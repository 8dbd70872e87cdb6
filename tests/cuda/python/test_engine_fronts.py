"""Engines on the emulated GPU, from Python and from the program."""

import subprocess
from pathlib import Path

import numpy as np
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
