"""Sessions of ONNX Runtime, with opweave's provider and without."""

import onnxruntime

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
