"""opweave as an execution provider of ONNX Runtime 1.23 and later.

name = opweave.onnxruntime.register()
session = onnxruntime.InferenceSession(path, providers=[name, "CPUExecutionProvider"])
print(opweave.onnxruntime.report())
"""

import ctypes
import json
import os
import threading
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn

import opweave as ow

__all__ = ["NAME", "Node", "Report", "library_path", "register", "report"]

NAME = "OpweaveExecutionProvider"
_registering = threading.Lock()


def _fail(code: str, message: str) -> NoReturn:
    error = ow.Error(message)
    error.code = code
    raise error


def library_path() -> str:
    """The provider's library, for a host that registers it by itself."""
    path = Path(__file__).with_name("libopweave_onnxruntime.so")
    if not path.exists():
        _fail("unsupported", "this build of opweave has no provider; see OPWEAVE_ONNXRUNTIME")
    return str(path.resolve())


def register() -> str:
    """Makes the provider known to ONNX Runtime, if it is not yet, and gives its name."""
    import onnxruntime

    if not hasattr(onnxruntime, "get_ep_devices"):
        _fail("unsupported", f"ONNX Runtime is {onnxruntime.__version__}, expected 1.23 or later")
    with _registering:
        if all(device.ep_name != NAME for device in onnxruntime.get_ep_devices()):
            onnxruntime.register_execution_provider_library(NAME, library_path())
    return NAME


@dataclass(frozen=True)
class Node:
    """A node that ONNX Runtime runs itself."""

    name: str
    op: str
    reason: str


@dataclass(frozen=True)
class Report:
    """How a session's nodes were shared out. Print it for a summary."""

    #: The model's file, or "" for one that was given as bytes.
    model: str
    #: The number of nodes in each of opweave's regions.
    regions: tuple[int, ...]
    left: tuple[Node, ...]

    def __str__(self) -> str:
        lines = [
            f"opweave runs {sum(self.regions)} nodes in {len(self.regions)} regions, "
            f"and leaves {len(self.left)} to ONNX Runtime"
        ]
        for (op, reason), count in Counter((n.op, n.reason) for n in self.left).most_common():
            lines.append(f"  {count} x {op}: {reason}")
        return "\n".join(lines)


def report(model: str | os.PathLike[str] | None = None) -> Report:
    """What the newest session left to ONNX Runtime, and why.

    With `model`, it is the newest session of that file. The session must still exist.
    """
    function = ctypes.CDLL(library_path()).opweave_onnxruntime_report
    function.restype = ctypes.c_char_p
    for each in reversed(json.loads(function())):
        if model is None or os.path.realpath(model) == os.path.realpath(each["model"]):
            left = tuple(Node(**node) for node in each["left"])
            return Report(each["model"], tuple(each["regions"]), left)
    which = "" if model is None else f" of {model}"
    _fail("invalid_argument", f"no session{which} has {NAME} among its providers")
