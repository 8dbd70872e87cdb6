"""Joins opweave's work on a GPU to PyTorch's stream, allocator and random seeds."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

import torch

import opweave as ow
from opweave.torch.internals import to_dlpack

_NOTHING = nullcontext()


def _allocate(size: int, device: str) -> Any:
    return to_dlpack(torch.empty(size, dtype=torch.uint8, device=device))


@contextmanager
def _borrowing(device: torch.device) -> Iterator[None]:
    own = ow.current_stream(device)
    stream = ow.Stream.borrow(torch.cuda.current_stream(device), device)
    ow.set_stream(stream)
    try:
        with ow.LendingScope(stream, _allocate):
            yield
    except ow.Error as error:
        # Programs catch PyTorch's error to try a smaller batch.
        if error.code == "out_of_memory":
            raise torch.OutOfMemoryError(str(error)) from error
        raise
    finally:
        ow.set_stream(own)


def on_current_stream(device: torch.device) -> AbstractContextManager[None]:
    """In this block the current context works in PyTorch's current stream, with its allocator."""
    return _NOTHING if device.type == "cpu" else _borrowing(device)


@contextmanager
def _seeded_on_device(seed: torch.Tensor) -> Iterator[int]:
    with ow.SeedScope(to_dlpack(seed)):
        yield 0


def seeded(seed: torch.Tensor | None) -> AbstractContextManager[int]:
    """Gives the number to pass as a seed. One on a GPU is read there, so nothing waits for it."""
    if seed is not None and seed.is_cuda:
        return _seeded_on_device(seed)
    return nullcontext(0 if seed is None else int(seed))
