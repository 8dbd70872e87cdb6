"""Types for annotations."""

from typing import Any, Protocol


class ArrayLike(Protocol):
    """An `Array`, a NumPy array, a PyTorch tensor or anything else that speaks DLPack."""

    def __dlpack__(self, *args: Any, **kwargs: Any) -> Any: ...
