"""Sessions of ONNX Runtime, with opweave's provider and without."""

from types import SimpleNamespace

import onnxruntime

import opweave as ow
import opweave.onnxruntime


def session(model, providers, options=None):
    settings = onnxruntime.SessionOptions()
    settings.log_severity_level = 4
    source = model.SerializeToString() if hasattr(model, "SerializeToString") else model
    # Otherwise a provider that fails would be dropped, and the test would pass without it.
    return onnxruntime.InferenceSession(source, settings, providers, options, enable_fallback=0)


def alone(model):
    return session(model, ["CPUExecutionProvider"])


def provided(model, **options):
    providers = [opweave.onnxruntime.register(), "CPUExecutionProvider"]
    return session(model, providers, [options, {}])


def directly(model):
    """An engine, behind a session's `run`."""
    engine = ow.compile(model)
    return SimpleNamespace(
        run=lambda names, feed: [each.numpy() for each in engine.run(feed, outputs=names)]
    )


def wholly_provided(model):
    session = provided(model)
    report = opweave.onnxruntime.report()
    assert (len(report.regions), report.left) == (1, ())
    return session
