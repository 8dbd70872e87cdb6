"""Under `freeze`, each model instance has engines of its own, which hold its weights."""

import weakref
from collections.abc import Callable, Iterable, Sequence
from typing import Generic, TypeVar

import torch

T = TypeVar("T")


class Instances(Generic[T]):
    """Something for each set of tensors, for as long as they all live."""

    def __init__(self, make: Callable[[], T]) -> None:
        self._make = make
        self._entries: dict[tuple[int, ...], tuple[T, list[weakref.ref[torch.Tensor]]]] = {}
        _ALL.add(self)

    def of(self, tensors: Sequence[torch.Tensor]) -> T:
        key = tuple(map(id, tensors))
        entry = self._entries.get(key)
        if entry is None:
            owner = weakref.ref(self)

            def drop(_: object) -> None:
                if instances := owner():
                    instances._entries.pop(key, None)

            watchers = [weakref.ref(tensor, drop) for tensor in tensors]
            entry = self._entries.setdefault(key, (self._make(), watchers))
        return entry[0]

    def forget(self, identities: set[int] | None) -> None:
        for key in list(self._entries):
            if key and (identities is None or not identities.isdisjoint(key)):
                self._entries.pop(key, None)


_ALL: weakref.WeakSet[Instances] = weakref.WeakSet()  # type: ignore[type-arg]


def refresh(model: torch.nn.Module | Iterable[torch.Tensor] | None = None) -> None:
    """Makes the next call fold and pack the present weights: of a model, or of every one."""
    if isinstance(model, torch.nn.Module):
        model = [*model.parameters(), *model.buffers()]
    if isinstance(model, torch.Tensor):
        model = [model]
    identities = None if model is None else set(map(id, model))
    for instances in list(_ALL):
        instances.forget(identities)
