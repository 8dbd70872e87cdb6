"""The environment of all tests here, and the fixtures of the PyTorch backend's."""

import os
import weakref

import pytest

import opweave as ow

# pytest loads this file before any test imports ONNX Runtime, and child processes inherit it.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"


@pytest.fixture
def fresh_compiler():
    import torch

    from opweave.torch import report

    torch.compiler.reset()
    torch.manual_seed(0)
    report(clear=True)
    # Past its limit, Dynamo would run a function eagerly and every comparison would pass.
    with ow.Context(), torch._dynamo.config.patch(fail_on_recompile_limit_hit=True):
        yield


@pytest.fixture
def engines(monkeypatch):
    """Weak references to the engines that regions compile."""
    made, original = [], ow.compile

    def recording(graph, **settings):
        engine = original(graph, **settings)
        if settings:
            made.append(weakref.ref(engine))
        return engine

    monkeypatch.setattr(ow, "compile", recording)
    return made


@pytest.fixture
def steps(monkeypatch):
    """The steps of each program that regions run."""
    found, original = [], ow.Engine.run

    def recording(engine, inputs, *places, **keywords):
        inputs = [ow.from_dlpack(each) for each in inputs]
        found.append(engine.explain(inputs).steps)
        return original(engine, inputs, *places, **keywords)

    monkeypatch.setattr(ow.Engine, "run", recording)
    return found
