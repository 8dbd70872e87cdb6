"""Written against release 0.1. It runs in its own folder."""

import json
import subprocess
import sys
import tempfile

import numpy as np
import torch

import opweave as ow
import opweave.torch

image = np.arange(9, dtype=np.float32).reshape(1, 1, 3, 3)
box = ow.freeze(np.ones((1, 1, 2, 2), np.float32))
with ow.Context(threads=2, precision="f32", tune=False, cache_dir=""):
    blocked = ow.from_dlpack(image).to_layout("nChw8c")
    y = ow.conv(blocked, box, bias=None, stride=1, padding=0, dilation=1, groups=1)
    assert y.numpy().ravel().tolist() == [8, 12, 20, 24]
    assert ow.max_pool(y, 2).numpy().item() == 24
    a = np.array([[1, 2], [3, 4]], np.float32)
    ow.matmul(a, a, out=a, accumulate=True)
    assert a.tolist() == [[8, 12], [18, 26]] and ow.stats()["add_back"] == 1
try:
    ow.add(a, image)
    raise AssertionError
except ow.Error as error:
    assert error.code == "shape"

x = np.array([[3, 4]], np.float32)
weights = {"w": np.array([[1, 2]], np.float32)}
graph = ow.Graph(lambda v: ow.linear(v["x"], v["w"]), {"x": ("f32", ["batch", 2])}, weights)
assert ow.compile(graph, threads=1).run({"x": x})[0].numpy().item() == 11
assert ow.compile("traced.engine").run(image)[0].numpy().ravel().tolist() == [0, 1, 5, 7]
engine = ow.compile("from_onnx.engine", precision="f32")
clone = engine.clone()
assert clone.run({"x": x})[0].numpy().tolist() == [[6, 12]]
engine.refit({"w": np.array([1, -1], np.float32)})
assert clone.run({"x": x})[0].numpy().tolist() == [[3, -4]]

model = torch.nn.Sequential(torch.nn.Linear(2, 4), torch.nn.GELU()).eval()
compiled = torch.compile(model, backend="opweave", options={"freeze": True, "strict": True})
with torch.no_grad():
    torch.testing.assert_close(compiled(torch.from_numpy(x)), model(torch.from_numpy(x)))
opweave.torch.refresh(model)


def program(*arguments):
    command = [sys.executable, "-m", "opweave", *arguments, "--json"]
    return json.loads(subprocess.run(command, capture_output=True, check=True).stdout)


with tempfile.TemporaryDirectory() as folder:
    np.save(f"{folder}/x.npy", x)
    program(
        "run", "from_onnx.engine", f"x={folder}/x.npy", "-o", f"{folder}/y.npy", "--threads", "1"
    )
    assert np.load(f"{folder}/y.npy").tolist() == [[6, 12]]
    assert program("cache", "import", "plans.export", "--cache-dir", folder)["imported"] == 2
    assert len(program("tune", "problems.jsonl", "--cache-dir", folder)["problems"]) == 1
    program("cache", "verify", "--cache-dir", "plans")
