"""Orders opweave's work on a GPU with PyTorch's, by running it in PyTorch's stream."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

import torch

import opweave as ow

_NOTHING = nullcontext()


@contextmanager
def _borrowing(device: torch.device) -> Iterator[None]:
    own = ow.current_stream(device)
    ow.set_stream(ow.Stream.borrow(torch.cuda.current_stream(device), device))
    try:
        yield
    finally:
        ow.set_stream(own)


def on_current_stream(device: torch.device) -> AbstractContextManager[None]:
    """The current context works in PyTorch's current stream, and afterwards in its own again."""
    return _NOTHING if device.type == "cpu" else _borrowing(device)
