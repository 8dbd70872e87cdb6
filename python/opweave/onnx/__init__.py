"""`opweave.onnx.backend` is ONNX's standard interface to a runtime, and needs the `onnx` package.

`opweave.compile` reads ONNX models without that package.
"""
