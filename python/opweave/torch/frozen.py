"""Under `freeze`, each model instance has engines of its own, which hold its weights.

Each call first makes sure that the tensors are still what the engines hold. PyTorch's version
counter misses a write through `.data` or NumPy, a fused optimizer's step and a batch norm's update
of its statistics. So a buffer is compared byte for byte, and a parameter, which is too large for
that, by its version, its address and a sample of its bytes.
"""

import ctypes
import warnings
import weakref
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Literal, TypeAlias

import torch
from torch import Tensor

import opweave as ow
from opweave.torch.errors import fail
from opweave.torch.internals import versions_of
from opweave.torch.tensors import is_dense

#: A weight is frozen, and frozen again when it changes. A buffer is frozen until it changes and is
#: an input from then on, since a model may keep its state in one and update that in every call.
Role: TypeAlias = Literal["input", "weight", "buffer"]

#: The most bytes of a buffer that are worth comparing in every call. A larger one is an input.
LARGEST_FROZEN_BUFFER = 2**16
#: The bytes of a weight that are compared: a few cache lines.
_SAMPLE = 128


def _is_readable(tensor: Tensor) -> bool:
    """Whether its elements are one block of the host's memory."""
    return bool(tensor.is_cpu and tensor.data_ptr() and is_dense(tensor.shape, tensor.stride()))


def role_of_state(tensor: Tensor) -> Role:
    """For a parameter or a buffer that the graph only reads."""
    is_parameter = isinstance(tensor, torch.nn.Parameter)
    if is_parameter and not tensor.is_inference():
        return "weight"
    if _is_readable(tensor) and tensor.nbytes <= LARGEST_FROZEN_BUFFER:
        return "buffer"
    if is_parameter:
        warnings.warn(
            "opweave: freeze leaves out large parameters that were made under "
            "torch.inference_mode(), which have no version counter; make the model outside it",
            stacklevel=1,
        )
    return "input"


def _memory_of(tensor: Tensor, most: int) -> "ctypes.Array[ctypes.c_char]":
    """A view of at most so many bytes from the middle of a tensor, which does not keep it alive."""
    size = min(tensor.nbytes, most) if _is_readable(tensor) else 0
    return (ctypes.c_char * size).from_address(tensor.data_ptr() + (tensor.nbytes - size) // 2)


class _Snapshot:
    """What some of a region's inputs held when they were frozen."""

    def __init__(self, tensors: Sequence[Tensor], positions: Sequence[int], most: int) -> None:
        self._positions = positions
        self._addresses = [tensors[i].data_ptr() for i in positions]
        self._views = [_memory_of(tensors[i], most) for i in positions]
        self._bytes = b"".join(self._views)

    def matches(self, tensors: Sequence[Tensor]) -> bool:
        # The views are safe to read only while the given tensors are at those addresses. Dynamo's
        # guards hold their dtypes, shapes and strides.
        addresses = [tensors[i].data_ptr() for i in self._positions]
        return addresses == self._addresses and b"".join(self._views) == self._bytes

    def unchanged(self, tensors: Sequence[Tensor]) -> list[int]:
        """The positions of the tensors that still match."""
        found, start = [], 0
        for i, address, view in zip(self._positions, self._addresses, self._views, strict=True):
            if tensors[i].data_ptr() == address and self._bytes.startswith(view.raw, start):
                found.append(i)
            start += len(view)
        return found


@dataclass
class Instance:
    """A region's engines for one set of weights."""

    #: The positions of the region's inputs that the engine holds, and of the others.
    frozen: list[int]
    live: list[int]
    #: What detects a change: the weights' version counters, a sample of each weight's bytes, and
    #: all bytes of the frozen buffers.
    versions: list[int]
    weights: _Snapshot
    buffers: _Snapshot
    #: A weak reference to each frozen tensor, by its `id`.
    references: dict[int, weakref.ref[Tensor]]
    #: What the engine was compiled for: the number of threads, and the TF32 flags that were set.
    setup: tuple[int, tuple[str, ...]] | None = None
    #: The engine that was compiled, and those of it and its clones that no thread is running.
    first: ow.Engine | None = None
    idle: list[ow.Engine] = field(default_factory=list)


class Instances:
    """An instance for each set of weights, for as long as they all live."""

    def __init__(self, roles: Sequence[Role]) -> None:
        self._weights = [i for i, role in enumerate(roles) if role == "weight"]
        self._buffers = [i for i, role in enumerate(roles) if role == "buffer"]
        self._entries: dict[tuple[int, ...], Instance] = {}
        _ALL.add(self)

    def of(self, tensors: Sequence[Tensor]) -> Instance:
        key = tuple([id(tensors[i]) for i in self._weights])
        versions = versions_of(tensors, self._weights)
        known = self._entries.get(key)
        if known is None or known.versions != versions or not known.weights.matches(tensors):
            buffers = [i for i in self._buffers if _is_readable(tensors[i])]
        elif known.buffers.matches(tensors):
            return known
        else:
            buffers = known.buffers.unchanged(tensors)
        frozen = [*self._weights, *buffers]
        drop = self._dropper(key)
        references = {id(tensors[i]): weakref.ref(tensors[i]) for i in buffers}
        references |= {id(tensors[i]): weakref.ref(tensors[i], drop) for i in self._weights}
        made = self._entries[key] = Instance(
            frozen=frozen,
            live=sorted(set(range(len(tensors))) - set(frozen)),
            versions=versions,
            weights=_Snapshot(tensors, self._weights, _SAMPLE),
            buffers=_Snapshot(tensors, buffers, LARGEST_FROZEN_BUFFER),
            references=references,
        )
        return made

    def _dropper(self, key: tuple[int, ...]) -> Callable[[object], None]:
        """The weak reference callback that drops an instance when one of its weights is freed."""
        owner = weakref.ref(self)

        def drop(_: object) -> None:
            if instances := owner():
                instances._entries.pop(key, None)

        return drop

    def forget(self, identities: set[int] | None) -> None:
        for key, instance in list(self._entries.items()):
            held = instance.references
            if held and (identities is None or not identities.isdisjoint(held)):
                self._entries.pop(key, None)


_ALL: weakref.WeakSet[Instances] = weakref.WeakSet()


def refresh(model: torch.nn.Module | Tensor | Iterable[Tensor] | None = None) -> None:
    """Makes the next call fold and pack the present weights: of a model, or of every one."""
    if isinstance(model, torch.nn.Module):
        tensors = [*model.parameters(), *model.buffers()]
    elif isinstance(model, Iterable) and not isinstance(model, Tensor):
        tensors = list(model)
    else:
        tensors = [] if model is None else [model]
    for other in (x for x in tensors if not isinstance(x, Tensor)):
        kind = type(other).__name__
        fail("invalid_argument", f"refresh: got a {kind}, expected a module or tensors")
    identities = None if model is None else set(map(id, tensors))
    for instances in list(_ALL):
        instances.forget(identities)
