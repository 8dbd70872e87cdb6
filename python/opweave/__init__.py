"""Deep-learning operators that are right under any aliasing.

Operators take an `Array` or any DLPack object, and all take `out=` and `accumulate=`.
`operators()` lists them. `compile` makes an engine of an ONNX model or a `Graph`.
"""

from opweave import _openmp  # noqa: F401
from opweave._native import *  # noqa: F403
from opweave._native import __version__ as __version__  # type: ignore[attr-defined]
from opweave._signatures import with_signatures as _with_signatures
from opweave.typing import ArrayLike as ArrayLike
from opweave.typing import Store as Store

# Type checkers follow the imports above, and could not evaluate these.
globals().update(_with_signatures(globals()))
globals()["__all__"] = sorted(name for name in dir() if name[0] != "_" and name != "typing")
