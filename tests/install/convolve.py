"""What a user of the wheel writes: it fails unless a tuned kernel gives the right answer.

usage: convolve.py MODULE...    imports these first, in this order
"""

import importlib
import os
import re
import sys
from pathlib import Path

for name in sys.argv[1:]:
    importlib.import_module(name)

import numpy as np  # noqa: E402

import opweave as ow  # noqa: E402

x = np.ones((1, 32, 16, 16), np.float32)
weights = ow.freeze(np.full((32, 32, 3, 3), 0.5, np.float32))
with ow.Context(threads=2, tune=True, cache_dir=""):
    assert np.allclose(ow.conv(x, weights).numpy(), 144)
    assert ow.stats()["tunings"] == 1 and ow.stats()["reference_fallbacks"] == 0
    print(ow.explain(ow.conv, x, weights))
with ow.Context(only=["onednn"]):
    assert np.allclose(ow.conv(x, weights).numpy(), 144)

if torch := sys.modules.get("torch"):
    model = torch.nn.Sequential(torch.nn.Conv2d(32, 32, 3), torch.nn.ReLU())
    compiled = torch.compile(model, backend="opweave", options={"strict": True})
    images = torch.randn(2, 32, 32, 32)
    with torch.no_grad():
        torch.testing.assert_close(compiled(images), model(images), atol=1e-4, rtol=1e-4)
    compiled(images).sum().backward()

if onnxruntime := sys.modules.get("onnxruntime"):
    from onnx import parser

    from opweave.onnxruntime import register, report

    text = '<ir_version: 8, opset_import: ["": 17]> g (float[n] x) => (float[n] y) { y = Neg(x) }'
    source = parser.parse_model(text).SerializeToString()
    session = onnxruntime.InferenceSession(source, providers=[register()])
    assert session.run(None, {"x": x[0, 0, 0]})[0].sum() == -16 and report().regions == (1,)

maps = Path("/proc/self/maps").read_text()
assert len(set(re.findall(r"\S*/lib[gi]?omp\S*", maps))) == 1, "there are two OpenMP runtimes"
assert ow.__file__.startswith(sys.prefix)
if os.fork() == 0:
    os._exit(not np.allclose(ow.conv(x, weights).numpy(), 144))
assert os.wait()[1] == 0
