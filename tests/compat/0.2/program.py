"""Written against release 0.2. It runs in its own folder."""

import json
import pickle
import shutil
import subprocess
import sys
import tempfile

import numpy as np
import onnxruntime
import torch
from onnx import parser

import opweave as ow
import opweave.onnxruntime
import opweave.torch


def arrays():
    x = ow.array([[1.0, -2.0], [3.0, 4.0]])
    assert (x @ x.T - 1).tolist() == [[4, -6], [-6, 24]]
    assert pickle.loads(pickle.dumps(x[x > 0])).tolist() == [1, 3, 4]
    values, indices = ow.top_k(x, k=1, axis=-1, largest=True)
    assert (values.tolist(), indices.tolist()) == ([[1], [4]], [[0], [1]])
    assert ow.elementwise(lambda a, b: ow.relu(ow.mul(a, b)), x, 2).tolist() == [[2, 0], [6, 8]]
    assert ow.linear(x, x, epilogue=lambda y: ow.abs(y)).tolist() == [[5, 5], [5, 25]]

    keys, values = (ow.zeros((1, 1, 8, 4), "f32") for _ in range(2))
    new = np.full((1, 1, 2, 4), 3, np.float32)
    mixed, _, _ = ow.cached_attention(
        new, new, new, keys, values, np.array([2]), out=(None, keys, values)
    )
    assert values.numpy()[0, 0, :3, 0].tolist() == [3, 3, 0]
    np.testing.assert_allclose(mixed.numpy(), new, rtol=1e-6)
    np.testing.assert_allclose(ow.attention(new, keys, values, lengths=2).numpy(), new, rtol=1e-6)


def saved_engines():
    # Two stages, and two traces: the positive elements, squared if x has more than three.
    staged = ow.compile("staged.engine")
    assert staged.run([np.float32([5, -1, 2, 0, 1, 3])])[0].tolist() == [25, 4, 1, 9]
    assert staged.run([np.float32([-1, 7])])[0].tolist() == [7]

    stateful = ow.compile("stateful.engine")
    total = np.float32([1, 2, 3])
    stateful.run({"total": total, "x": np.float32([1, 1, 2])})
    assert total.tolist() == [3, 4, 7]
    saved = {"winograd": False, "deterministic": True, "winograd_limit": 1 << 20}
    assert {name: stateful.policy[name] for name in saved} == saved
    assert list(stateful.policy["deny"]) == ["onednn"]

    # An `If`: 2 * x where the sum of x is positive, and otherwise -x.
    model = ow.compile("from_onnx.engine")
    assert model.metadata["purpose"] == "compatibility"
    assert model.run([np.float32([1, -4, 2])])[0].tolist() == [-1, 4, -2]
    model.refit({"w": np.float32([5])})
    assert model.run([np.float32([1, 2])])[0].tolist() == [5, 10]


def packed_weights(folder):
    """A file from another machine or release is a miss, and is written again."""
    file = shutil.copy("low_bit.weights", folder)
    engine = ow.compile("low_bit.engine", weights_file=file)
    assert (engine.policy["weight_bits"], engine.policy["weight_group_size"]) == (8, 16)
    x = np.ones((2, 32), np.float32)
    np.testing.assert_allclose(engine.run([x])[0].numpy(), [32 * np.arange(8)] * 2, rtol=0.01)


def front_ends():
    model = torch.nn.Sequential(torch.nn.Linear(2, 4), torch.nn.GELU())
    compiled = torch.compile(model, backend="opweave", dynamic=True, options={"strict": True})
    for rows in (2, 5):
        x = torch.randn(rows, 2)
        torch.testing.assert_close(compiled(x), model(x))

    model = parser.parse_model("""
        <ir_version: 8, opset_import: ["" : 17]>
        squares (float[n] x) => (float[n] y) { y = Mul(x, x) }
    """).SerializeToString()
    providers = [(opweave.onnxruntime.register(), {"threads": 1}), "CPUExecutionProvider"]
    session = onnxruntime.InferenceSession(model, providers=providers)
    assert session.run(None, {"x": np.float32([2, 3])})[0].tolist() == [4, 9]
    assert not opweave.onnxruntime.report().left


def cli(*arguments):
    command = [sys.executable, "-m", "opweave", *arguments, "--json"]
    return json.loads(subprocess.run(command, capture_output=True, check=True).stdout)


def command_line(folder):
    np.savez(f"{folder}/inputs.npz", x=np.float64([1, 2]))
    cli("run", "from_onnx.engine", f"{folder}/inputs.npz", "-o", f"{folder}/y.npy")
    assert np.load(f"{folder}/y.npy").tolist() == [2, 4]
    assert cli("cache", "import", "plans.export", "--cache-dir", folder)["imported"] == 2
    assert len(cli("tune", "problems.jsonl", "--cache-dir", folder)["problems"]) == 2
    cli("cache", "verify", "--cache-dir", "plans")


arrays()
saved_engines()
front_ends()
with tempfile.TemporaryDirectory() as scratch:
    packed_weights(scratch)
with tempfile.TemporaryDirectory() as scratch:
    command_line(scratch)
