"""The numbers behind a graph's symbolic sizes."""

import operator
from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache, reduce
from typing import Any, TypeAlias

import torch
from torch import fx

import opweave as ow
from opweave.torch.internals import (
    bounds_of,
    expression_of,
    has_symbolic_sizes,
    hints_of,
    plain_type_of,
)
from opweave.torch.tensors import axis_order

#: A value for each of some symbols. While an engine traces, it may be an `ow.Size`.
Bindings: TypeAlias = Mapping[Any, int]

SYMBOLIC = (torch.SymInt, torch.SymFloat, torch.SymBool)


def symbols_in(value: Any) -> set[Any]:
    """The symbols in a number, in a tensor's sizes and strides, or in a list of those."""
    if isinstance(value, SYMBOLIC):
        return set(expression_of(value).free_symbols)
    if isinstance(value, torch.Tensor):
        if not has_symbolic_sizes(value):
            return set()
        return symbols_in([*value.shape, *value.stride(), value.storage_offset()])
    if isinstance(value, list | tuple):
        return set().union(*map(symbols_in, value))
    return set()


@lru_cache(maxsize=4096)
def _substituted(expression: Any, bindings: frozenset[tuple[Any, int]]) -> Any:
    return expression.subs(dict(bindings))


#: PyTorch's functions of integers that keep an `ow.Size` symbolic, by the names of their classes.
_FUNCTIONS: dict[str, Callable[[Any, Any], Any]] = {
    "Add": operator.add,
    "Mul": operator.mul,
    "FloorDiv": operator.floordiv,
    "CleanDiv": operator.floordiv,
    "Mod": operator.mod,
    "PythonMod": operator.mod,
    "Max": ow.max_of,
    "Min": ow.min_of,
}


@lru_cache(maxsize=4096)
def _compiled(expression: Any) -> Callable[[Bindings], Any]:
    """Evaluates the usual expressions directly, because SymPy's substitution is slow."""
    if expression.is_Symbol:
        return operator.itemgetter(expression)
    if expression.is_Integer:
        return lambda _, number=int(expression): number  # type: ignore[misc]
    function, arguments = _FUNCTIONS.get(type(expression).__name__), expression.args
    if expression.is_Pow and expression.exp.is_Integer and expression.exp > 0:
        function, arguments = operator.mul, [expression.base] * int(expression.exp)
    if function is not None and all(each.is_integer for each in arguments):
        parts = [_compiled(each) for each in arguments]
        return lambda bindings: reduce(function, [part(bindings) for part in parts])
    symbols = expression.free_symbols
    return lambda bindings: _substituted(
        expression, frozenset((symbol, int(bindings[symbol])) for symbol in symbols)
    )


def evaluate(value: Any, bindings: Bindings) -> Any:
    """One of PyTorch's symbolic numbers as a plain one or an `ow.Size`. All else stays as it is."""
    if not isinstance(value, SYMBOLIC):
        return value
    number = _compiled(expression_of(value))(bindings)
    is_size = isinstance(number, ow.Size) and isinstance(value, torch.SymInt)
    return number if is_size else plain_type_of(value)(number)


def evaluate_all(values: Iterable[Any], bindings: Bindings) -> tuple[int, ...]:
    return tuple([x if type(x) is int else evaluate(x, bindings) for x in values])


def evaluator(values: Iterable[Any]) -> Callable[[Bindings], tuple[int, ...]]:
    """`evaluate_all` for sizes that are asked for in each call, with plain numbers as bindings."""
    parts: list[Any] = [x if type(x) is int else _compiled(expression_of(x)) for x in values]
    return lambda bindings: tuple([x if type(x) is int else int(x(bindings)) for x in parts])


def examples_for(value: Any) -> dict[Any, int]:
    """What the integer symbols in a value were when it was traced, where that is known."""
    if isinstance(value, torch.SymInt | torch.SymFloat | torch.SymBool):
        hints = hints_of(value)
        # A jagged tensor's ragged size has a hint that is no number.
        whole = [s for s in symbols_in(value) if s.is_integer and s in hints]
        return {s: int(hints[s]) for s in whole if hints[s].is_Integer}
    if isinstance(value, torch.Tensor) and has_symbolic_sizes(value):
        return examples_for([*value.shape, *value.stride(), value.storage_offset()])
    if isinstance(value, list | tuple):
        return {s: n for item in value for s, n in examples_for(item).items()}
    return {}


def order_of(tensor: torch.Tensor) -> list[int]:
    """The order of a fake tensor's axes in memory."""
    sizes = dict.fromkeys(symbols_in(tensor), 2) | examples_for(tensor)
    return axis_order(evaluate_all(tensor.shape, sizes), evaluate_all(tensor.stride(), sizes))


def _invented_example(size: torch.SymInt) -> int:
    """A size that depends on data had no value at tracing, so converters are tried on this one."""
    least, greatest = bounds_of(size)
    return int(min(max(2, least), greatest))


class Sizes:
    """Reads a graph's symbols off its arguments, and off results whose sizes depend on data."""

    def __init__(self, graph: fx.Graph) -> None:
        self._readers: dict[Any, tuple[int, Callable[[Any], int]]] = {}
        #: The symbols that can be read, each with its value at tracing.
        self.examples: dict[Any, int] = {}
        #: For each node whose result's shape has new symbols, the axis of each.
        self.bound_by: dict[fx.Node, dict[Any, int]] = {}
        values = [node.meta.get("val") for node in graph.find_nodes(op="placeholder")]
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
        for node in graph.nodes:
            self._bind_sizes_from_data(node)

    def _bind_sizes_from_data(self, node: fx.Node) -> None:
        value = node.meta.get("val")
        if not isinstance(value, torch.Tensor) or value.is_nested:
            return
        for axis, size in enumerate(value.shape):
            if not isinstance(size, torch.SymInt):
                continue
            symbol = expression_of(size)
            if symbol.is_Symbol and symbol not in self.examples:
                self.examples[symbol] = _invented_example(size)
                self.bound_by.setdefault(node, {})[symbol] = axis

    def _offer(self, value: Any, argument: int, read: Callable[..., int]) -> None:
        if not isinstance(value, torch.SymInt):
            return
        symbol = expression_of(value)
        if symbol.is_Symbol and symbol not in self._readers and (example := examples_for(value)):
            self._readers[symbol] = (argument, read)
            self.examples |= example

    def knows(self, value: Any) -> bool:
        """Whether the graph's arguments give all symbols in a value."""
        return symbols_in(value) <= self._readers.keys()

    def can_bind(self, value: Any) -> bool:
        return symbols_in(value) <= self.examples.keys()

    def read(self, *arguments: Any) -> Bindings:
        return {symbol: read(arguments[i]) for symbol, (i, read) in self._readers.items()}
