"""Types for annotations."""

import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol, TypeAlias

from opweave._native import Array, Graph, Skip


class ArrayLike(Protocol):
    """An `Array`, a NumPy array, a PyTorch tensor or anything else that speaks DLPack."""

    def __dlpack__(self, *args: Any, **kwargs: Any) -> Any: ...


class Store(Protocol):
    """Keeps tuned decisions and compiled graphs, as `store=`. It may be called from any thread.

    Entries carry a checksum, so damaged bytes or an exception only cause a miss and a warning.
    """

    def load(self, name: str, /) -> bytes | None:
        """The entry of this name (32 hexadecimal digits), if there is one."""

    def save(self, name: str, data: bytes, /) -> None:
        """Replaces any entry of this name."""


class Message(Protocol):
    """An `onnx.ModelProto`."""

    def SerializeToString(self) -> bytes: ...


#: A function of an operator's result, or steps such as "relu", ("add", x) or ("clamp", {"min": 0}).
Epilogue: TypeAlias = Callable[[Array], ArrayLike] | Sequence[str | tuple[Any, ...]]
#: The other side of an Array's operator, such as `+` or `==`.
Operand: TypeAlias = ArrayLike | float | Sequence[Any]
#: What `compile` takes.
Model: TypeAlias = str | os.PathLike[str] | bytes | bytearray | memoryview | Message | Graph
#: A graph's function, from its inputs and weights to its outputs.
Body: TypeAlias = Callable[[dict[str, Array]], ArrayLike | Sequence[ArrayLike]]
#: A dtype and a shape. A name or None is a dynamic axis, and a shape of None is any shape.
Input: TypeAlias = tuple[Any, Sequence[int | str | None] | None]
#: An engine's inputs: by name, in order, or the only one. None leaves out one that has a default.
Inputs: TypeAlias = (
    Mapping[str, ArrayLike | float | None] | Sequence[ArrayLike | float | None] | ArrayLike
)
#: An engine's destinations: in order, or the only one. None asks for a new array.
Destinations: TypeAlias = Sequence[ArrayLike | Skip | None] | ArrayLike

__all__ = [
    "ArrayLike",
    "Body",
    "Destinations",
    "Epilogue",
    "Input",
    "Inputs",
    "Message",
    "Model",
    "Operand",
    "Store",
]
