"""Turns ATen's random calls into ours, which take the graph's seed (see library.py)."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch import Tensor

from opweave.torch.internals import aten
from opweave.torch.library import ops
from opweave.torch.sizes import order_of


class RandomCalls:
    """Each method is a decomposition, and NotImplemented keeps a call whole."""

    def __init__(self, draws: Iterator[int]) -> None:
        self._draws = draws

    def masks(self) -> dict[Any, Callable[..., Any]]:
        """The calls that layers such as `dropout2d` make."""
        return {aten.bernoulli.p: self._unless_it_has_a_generator(self._bernoulli)}

    def others(self) -> dict[Any, Callable[..., Any]]:
        draw = self._draw

        def integers(size: Sequence[int], low: int, high: int, **kind: Any) -> Tensor:
            return draw(torch.empty(size, **_in_i64(kind)), "integers", low, high)

        table: dict[Any, Callable[..., Any]] = {
            aten.rand.default: lambda size, **kind: draw(torch.empty(size, **kind), "uniform"),
            aten.randn.default: lambda size, **kind: draw(torch.empty(size, **kind), "normal"),
            aten.rand_like.default: lambda x, **kind: draw(torch.empty_like(x, **kind), "uniform"),
            aten.randn_like.default: lambda x, **kind: draw(torch.empty_like(x, **kind), "normal"),
            aten.uniform.default: lambda x, *ends: draw(torch.empty_like(x), "uniform", *ends),
            aten.normal_functional.default: lambda x, *how: draw(
                torch.empty_like(x), "normal", *how
            ),
            aten.randint.default: lambda high, size, **kind: integers(size, 0, high, **kind),
            aten.randint.low: lambda low, high, size, **kind: integers(size, low, high, **kind),
            aten.randperm.default: lambda n, **kind: draw(
                torch.empty(n, **_in_i64(kind)), "permutation"
            ),
            aten.bernoulli.default: self._bernoulli,
            aten.multinomial.default: self._multinomial,
        }
        return {op: self._unless_it_has_a_generator(how) for op, how in table.items()}

    @staticmethod
    def _unless_it_has_a_generator(function: Callable[..., Any]) -> Callable[..., Any]:
        def decompose(*args: Any, generator: object = None, **kwargs: Any) -> Any:
            return function(*args, **kwargs) if generator is None else NotImplemented

        return decompose

    def _draw(self, like: Tensor, kind: str, a: float = 0, b: float = 1) -> Tensor:
        seed = ops.seed(like.device)
        drawn: Tensor = ops.random(like, kind, a, b, seed, next(self._draws), order_of(like))
        return drawn

    def _bernoulli(self, x: Tensor, probability: float | None = None) -> Tensor:
        drawn = self._draw(torch.empty_like(x, dtype=torch.float32), "uniform")
        return drawn.lt(x if probability is None else probability).to(x.dtype)

    def _multinomial(self, weights: Tensor, samples: int, replaces: bool = False) -> Any:
        if not replaces and samples != 1:
            return NotImplemented
        return ops.categorical(weights, samples, ops.seed(weights.device), next(self._draws))


def _in_i64(kind: dict[str, Any]) -> dict[str, Any]:
    return kind | {"dtype": kind.get("dtype") or torch.int64}
