"""Applies the converters to calls and to the nodes of a graph."""

import operator
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, TypeAlias, cast

import numpy as np
import torch
from torch import fx
from torch.fx.node import map_aggregate

import opweave as ow
from opweave import Array
from opweave.torch import library
from opweave.torch.converters import CONVERTERS
from opweave.torch.converters.table import Call, as_dtype
from opweave.torch.eager import decline_if_a_number_is_refused
from opweave.torch.errors import decline
from opweave.torch.internals import parameters_of
from opweave.torch.sizes import Bindings, evaluate, order_of
from opweave.torch.streams import on_current_stream, seeded
from opweave.torch.tensors import dense_strides, name_of, to_capsule

#: Every graph has this extra weight. It gives `Call.full` a symbolic array to derive symbolic
#: constants from.
TRUTH = {"true": np.array(True)}

#: Tells whether opweave takes a call, given its operator, its arguments and its fake results.
Takes: TypeAlias = Callable[[Any, Sequence[Any], Any], bool]


def by_position(target: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> list[Any]:
    """Every argument of the operator's schema, in order and with the defaults filled in."""
    rest = parameters_of(target)[len(args) :]
    return [*args, *[kwargs.get(each.name, each.default_value) for each in rest]]


def arguments_of(node: fx.Node) -> list[Any]:
    return by_position(node.target, node.args, node.kwargs)


def is_seed(target: Any, position: int) -> bool:
    return bool(target.namespace == "opweave" and parameters_of(target)[position].name == "seed")


def seed_of(node: fx.Node) -> fx.Node | None:
    if getattr(node.target, "namespace", None) != "opweave":
        return None
    return next((x for i, x in enumerate(node.args) if is_seed(node.target, i)), None)


def convert(target: Any, call: Call, arguments: Sequence[Any]) -> list[Array | None]:
    """One array for each result that PyTorch has, with the dtype and shape that it expects."""
    given = CONVERTERS[target].function(call, *arguments)
    results: list[Array | None] = []
    for i, array in enumerate([given] if isinstance(given, Array) else given):
        if array is None or call.results[i] is None:
            results.append(None)
            continue
        if array.shape != call.shape_of(i):
            decline(f"opweave's result has the shape {array.shape}, not {call.shape_of(i)}")
        results.append(as_dtype(array, name_of(call.results[i].dtype)))
    return results


def convert_call(
    target: Any,
    arguments: Sequence[Any],
    expected: Any,
    array_of: Callable[[Any], Array],
    bindings: Bindings,
    truth: Array | None,
    seed: int = 0,
) -> Any:
    """Runs the converter of one call.

    `arguments` has tensors or nodes, and `expected` is PyTorch's fake result or results.
    """

    def plain(argument: Any) -> Any:
        value = value_of(argument)
        return array_of(argument) if isinstance(value, torch.Tensor) else evaluate(value, bindings)

    is_single = isinstance(expected, torch.Tensor)
    first = value_of(arguments[0])
    call = Call([expected] if is_single else expected, first, bindings, truth, seed)
    dtype = next(each.dtype for each in call.results if each is not None)
    decline_if_a_number_is_refused(target, map_aggregate(arguments, value_of), dtype, bindings)
    operands = [
        None if is_seed(target, i) else map_aggregate(x, plain) for i, x in enumerate(arguments)
    ]
    results = convert(target, call, operands)
    return results[0] if is_single else results


def value_of(argument: Any) -> Any:
    """A node's fake result. Anything else stays as it is."""
    return argument.meta.get("val") if isinstance(argument, fx.Node) else argument


def convert_node(
    node: fx.Node, arrays: Mapping[fx.Node, Any], bindings: Bindings, truth: Array
) -> Any:
    if node.target is operator.getitem:
        return arrays[node.args[0]][node.args[1]]
    arguments = arguments_of(node)
    with ow.NodeName(node.name):
        return convert_call(
            node.target, arguments, value_of(node), arrays.__getitem__, bindings, truth
        )


def run_on_data(target: Any, expected: torch.Tensor, *arguments: Any) -> torch.Tensor:
    """Runs a call whose converter needs real arrays. `expected` is PyTorch's fake result."""

    def plain(x: Any) -> Any:
        return ow.from_dlpack(to_capsule(x.to(expected.device))) if torch.is_tensor(x) else x

    with on_current_stream(expected.device):
        call = Call([expected], arguments[0], {}, None)
        array = CONVERTERS[target].function(call, *map_aggregate(arguments, plain))
        strides = dense_strides(array.shape, order_of(expected))
        result = arguments[0].new_empty_strided(array.shape, strides, dtype=expected.dtype)
        ow.copy(array, out=to_capsule(result))
    return cast(torch.Tensor, result)


def _run_alone(name: str, *arguments: Any) -> Any:
    """Runs one of our operators outside any engine, such as in a branch of `torch.cond`."""
    target = getattr(library.ops, name).default
    results = library.EMPTY_RESULTS[name](*arguments)
    drawn = next((x for i, x in enumerate(arguments) if is_seed(target, i)), None)
    with on_current_stream(arguments[0].device), seeded(drawn) as seed:
        arrays = convert_call(
            target, arguments, results, lambda t: ow.from_dlpack(to_capsule(t)), {}, None, seed
        )
        pairs = (
            [(arrays, results)] if isinstance(arrays, Array) else zip(arrays, results, strict=True)
        )
        for array, tensor in pairs:
            if tensor is not None:
                ow.copy(array, out=to_capsule(tensor))
    return results


for _name in library.EMPTY_RESULTS:
    library.LIBRARY.impl(_name, partial(_run_alone, _name), "CompositeExplicitAutograd")
