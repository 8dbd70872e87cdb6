"""`opweave.onnx.backend` is ONNX's standard interface to a runtime, and needs the `onnx` package.

`opweave.compile` reads ONNX models without that package.
"""

from opweave import _native


def supported_operators() -> list[str]:
    """The operators that the importer reads, sorted, as in "Conv" and "com.microsoft.Attention"."""
    return list(_native._onnx_operators())  # type: ignore[attr-defined]
