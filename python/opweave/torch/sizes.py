"""The numbers behind a graph's symbolic sizes."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import lru_cache
from typing import Any, TypeAlias

import torch
from torch import fx

#: A value for each of some symbols.
Bindings: TypeAlias = Mapping[Any, int]

SYMBOLIC = (torch.SymInt, torch.SymFloat, torch.SymBool)


def symbols_in(value: Any) -> set[Any]:
    """The symbols in a number, in a tensor's sizes and strides, or in a list of those."""
    if isinstance(value, SYMBOLIC):
        return set(value.node.expr.free_symbols)
    if isinstance(value, torch.Tensor):
        if not value._has_symbolic_sizes_strides:
            return set()
        return symbols_in([*value.shape, *value.stride(), value.storage_offset()])
    if isinstance(value, list | tuple):
        return set().union(*map(symbols_in, value))
    return set()


@lru_cache(maxsize=4096)
def _substituted(expression: Any, bindings: frozenset[tuple[Any, int]]) -> Any:
    return expression.subs(dict(bindings))


def _computed(expression: Any, bindings: Bindings) -> Any:
    """Evaluates polynomials directly, because SymPy's substitution would dominate tracing."""
    if expression.is_Symbol:
        return bindings[expression]
    if expression.is_Integer:
        return int(expression)
    if expression.is_Add or expression.is_Mul:
        terms = [_computed(each, bindings) for each in expression.args]
        return sum(terms) if expression.is_Add else math.prod(terms)
    own = frozenset((symbol, bindings[symbol]) for symbol in expression.free_symbols)
    return _substituted(expression, own)


def evaluate(value: Any, bindings: Bindings) -> Any:
    """A symbolic number as a plain one. Anything else stays as it is."""
    if not isinstance(value, SYMBOLIC):
        return value
    return value.node.pytype(_computed(value.node.expr, bindings))


def evaluate_all(values: Iterable[Any], bindings: Bindings) -> tuple[int, ...]:
    return tuple([x if type(x) is int else evaluate(x, bindings) for x in values])


def examples_for(value: Any) -> dict[Any, int]:
    """What the integer symbols in a value were when it was traced, where that is known."""
    if isinstance(value, torch.SymInt | torch.SymFloat | torch.SymBool):
        known = value.node.shape_env
        hints = known.backed_var_to_val if hasattr(known, "backed_var_to_val") else known.var_to_val
        # A jagged tensor's ragged size has a hint that is no number.
        whole = [s for s in symbols_in(value) if s.is_integer and s in hints]
        return {s: int(hints[s]) for s in whole if hints[s].is_Integer}
    if isinstance(value, torch.Tensor) and value._has_symbolic_sizes_strides:
        return examples_for([*value.shape, *value.stride(), value.storage_offset()])
    if isinstance(value, list | tuple):
        return {s: n for item in value for s, n in examples_for(item).items()}
    return {}


class Sizes:
    """Reads a graph's symbols off its arguments."""

    def __init__(self, placeholders: Sequence[fx.Node]) -> None:
        self._readers: dict[Any, tuple[int, Callable[[Any], int]]] = {}
        #: The symbols that can be read, each with its value at tracing.
        self.examples: dict[Any, int] = {}
        values = [node.meta.get("val") for node in placeholders]
        tensors = [(i, v) for i, v in enumerate(values) if isinstance(v, torch.Tensor)]
        for i, value in enumerate(values):
            self._offer(value, i, int)
        for i, tensor in tensors:
            for axis, size in enumerate(tensor.shape):
                self._offer(size, i, lambda t, axis=axis: t.shape[axis])
        # Strides come last: a saved tensor need not have those that it was traced with.
        for i, tensor in tensors:
            if tensor.layout == torch.strided:
                for axis, stride in enumerate(tensor.stride()):
                    self._offer(stride, i, lambda t, axis=axis: t.stride(axis))
                self._offer(tensor.storage_offset(), i, torch.Tensor.storage_offset)

    def _offer(self, value: Any, argument: int, read: Callable[..., int]) -> None:
        if not isinstance(value, torch.SymInt):
            return
        symbol = value.node.expr
        if symbol.is_Symbol and symbol not in self._readers and (example := examples_for(value)):
            self._readers[symbol] = (argument, read)
            self.examples |= example

    def knows(self, value: Any) -> bool:
        return symbols_in(value) <= self.examples.keys()

    def read(self, *arguments: Any) -> Bindings:
        return {symbol: read(arguments[i]) for symbol, (i, read) in self._readers.items()}
