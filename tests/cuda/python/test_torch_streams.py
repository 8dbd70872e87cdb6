"""The PyTorch backend works in PyTorch's current stream, for which a mock stands here."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch
from numpy.testing import assert_array_equal

import opweave as ow
from opweave.torch.options import parse
from opweave.torch.streams import on_current_stream

VALUES = np.arange(4, dtype=np.float32)


@pytest.fixture(params=[(0, "own"), (1, "own"), (1, "default")], ids=str)
def current(request, monkeypatch):
    """PyTorch's device, and its current stream on that."""
    index, kind = request.param
    device = torch.device("cuda", index)
    stream = (ow.Stream if kind == "own" else ow.Stream.default)(str(device))
    streams = {device: SimpleNamespace(cuda_stream=stream.cuda_stream, device=device)}
    monkeypatch.setattr(torch.cuda, "current_stream", streams.__getitem__)
    with ow.Context():
        yield device, stream


def test_an_engine_runs_between_the_earlier_and_later_work_of_the_stream(current):
    device, stream = current
    with ow.Context(stream=stream):
        x = ow.from_dlpack(VALUES).to(device)
        pending, result = ow.add(x, x), ow.empty((4,), "f32", device=device)
    inputs = {"x": ("f32", None), "case": ("u8", None)}
    graph = ow.Graph(lambda a: ow.add(a["x"], a["w"]), inputs, {"w": pending})
    with on_current_stream(device):
        assert ow.current_stream(device).cuda_stream == stream.cuda_stream
        engine = ow.compile(graph, threads=1, device=str(device), **parse(None, None).engine)
        given = [pending.__dlpack__(stream=-1), ow.empty((0, 3), "u8", device=device)]
        engine.run(given, [result.__dlpack__(stream=-1)])
    assert ow.stats()["kernel_runs"] > 0
    with ow.Context(stream=stream):
        assert_array_equal(result.numpy(), 4 * VALUES)


def test_the_context_has_its_own_stream_again_even_after_an_error(current):
    device, _ = current
    own = ow.Stream(str(device))
    ow.set_stream(own)
    with pytest.raises(KeyError), on_current_stream(device):
        assert ow.current_stream(device) != own
        raise KeyError
    assert ow.current_stream(device) == own


def test_the_cpu_asks_for_no_stream(monkeypatch):
    monkeypatch.delattr(torch.cuda, "current_stream")
    with on_current_stream(torch.device("cpu")):
        assert_array_equal(ow.add(VALUES, VALUES).numpy(), 2 * VALUES)
