"""Under `freeze`, each model instance has engines of its own, which hold its weights."""

import weakref
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Literal, TypeAlias

import torch
from torch import Tensor

import opweave as ow
from opweave.torch.errors import fail

#: A weight is frozen. A buffer is too until it is seen to change, since a model may keep its state
#: in one and update that outside the graph.
Role: TypeAlias = Literal["input", "weight", "buffer"]


@dataclass
class Instance:
    """A region for one set of weights."""

    #: The positions of the region's inputs that the engine holds, and of the others.
    frozen: list[int]
    live: list[int]
    #: Each frozen buffer that may turn out to be state: its position, itself and its version.
    watched: list[tuple[int, weakref.ref[Tensor], int]]
    #: By the identity of each frozen tensor.
    references: dict[int, weakref.ref[Tensor]]
    threads: int = 0
    #: An engine, and its clones that no thread is running.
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
        known = self._entries.get(key)
        if known is None:
            buffers = [i for i in self._buffers if not tensors[i].is_inference()]
        else:
            buffers = [
                i
                for i, buffer, version in known.watched
                if buffer() is tensors[i] and tensors[i]._version == version
            ]
            if len(buffers) == len(known.watched):
                return known
        made = self._entries[key] = self._make(key, tensors, buffers)
        return made

    def _make(
        self, key: tuple[int, ...], tensors: Sequence[Tensor], buffers: list[int]
    ) -> Instance:
        owner = weakref.ref(self)

        def drop(_: object) -> None:
            if instances := owner():
                instances._entries.pop(key, None)

        frozen = [*self._weights, *buffers]
        references = {id(tensors[i]): weakref.ref(tensors[i]) for i in buffers}
        references |= {id(tensors[i]): weakref.ref(tensors[i], drop) for i in self._weights}
        watched = [(i, weakref.ref(tensors[i]), tensors[i]._version) for i in buffers]
        return Instance(frozen, sorted(set(range(len(tensors))) - set(frozen)), watched, references)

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
