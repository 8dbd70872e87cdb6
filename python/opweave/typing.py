"""Types for annotations."""

from typing import Any, Protocol


class ArrayLike(Protocol):
    """An `Array`, a NumPy array, a PyTorch tensor or anything else that speaks DLPack."""

    def __dlpack__(self, *args: Any, **kwargs: Any) -> Any: ...


class Store(Protocol):
    """Keeps tuned decisions for `Context(store=...)`. It may be called from any thread.

    Entries check themselves, so damaged bytes or an exception are only a miss and a warning.
    """

    def load(self, name: str, /) -> bytes | None:
        """The entry of this name (32 hexadecimal digits), if there is one."""

    def save(self, name: str, data: bytes, /) -> None:
        """Replaces any entry of this name."""
