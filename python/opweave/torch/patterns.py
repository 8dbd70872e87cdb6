"""Fuses GELU and RMS norm where a model writes them out, before autograd sees the single steps.

An engine's passes fuse them too, but cannot once a backward graph needs the intermediate values.
"""

import math
import operator
from collections.abc import Callable
from typing import Any, TypeAlias

import torch
from torch import fx

from opweave.torch.tensors import is_wrapper

#: A name stands for one value wherever it occurs, and a tuple for a call with its arguments.
Pattern: TypeAlias = str | float | tuple[Any, ...]

_ALIASES = {operator.add: "add", operator.mul: "mul", operator.pow: "pow"}
_CUBIC = ("add", "x", ("mul", 0.044715, ("pow", "x", 3)))
_GELU = ("mul", ("mul", 0.5, "x"), ("add", 1, ("tanh", ("mul", math.sqrt(2 / math.pi), _CUBIC))))
_RMS_NORM = ("mul", "x", ("rsqrt", ("add", ("mean", ("pow", "x", 2), -1, True), "eps")))


def _as_call(node: Any) -> tuple[str, list[Any]]:
    if not isinstance(node, fx.Node) or node.op not in ("call_function", "call_method"):
        return "", []
    name = _ALIASES.get(node.target, node.target)
    if not isinstance(name, str):
        is_torch = getattr(torch, getattr(name, "__name__", ""), None) is name
        name = name.__name__ if is_torch else ""
    if node.kwargs.keys() - {"dim", "keepdim"}:
        return "", []
    return name, [*node.args, *[value for _, value in sorted(node.kwargs.items())]]


def _match(pattern: Pattern, value: Any, found: dict[str, Any]) -> dict[str, Any] | None:
    if isinstance(pattern, str):
        return found | {pattern: value} if found.get(pattern, value) is value else None
    if not isinstance(pattern, tuple):
        return found if isinstance(value, int | float) and math.isclose(value, pattern) else None
    name, arguments = _as_call(value)
    if name != pattern[0] or len(arguments) != len(pattern) - 1:
        return None
    for order in (arguments, arguments[::-1]) if name in ("add", "mul") else (arguments,):
        rest: dict[str, Any] | None = found
        for part, argument in zip(pattern[1:], order, strict=True):
            is_shared = isinstance(part, tuple) and len(getattr(argument, "users", ())) > 1
            rest = None if rest is None or is_shared else _match(part, argument, rest)
        if rest is not None:
            return rest
    return None


def _gelu(x: torch.Tensor) -> torch.Tensor:
    return torch.nn.functional.gelu(x, approximate="tanh")


def _rms_norm(x: torch.Tensor, eps: float) -> torch.Tensor:
    return torch.rms_norm(x, x.shape[-1:], None, eps)


def _may_write(node: fx.Node) -> bool:
    """True of anything that could change a tensor, or whether gradients are recorded."""
    if node.op not in ("call_function", "call_method"):
        return bool(node.op == "call_module")
    return _as_call(node)[0] not in ("add", "mul", "pow", "tanh", "mean", "rsqrt")


def _matched_nodes(node: fx.Node, leaves: list[Any]) -> list[fx.Node]:
    inner = [x for x in node.all_input_nodes if x not in leaves]
    return [node, *[matched for x in inner for matched in _matched_nodes(x, leaves)]]


def _fits(node: fx.Node, found: dict[str, Any]) -> bool:
    x, result = getattr(found["x"], "meta", {}).get("example_value"), node.meta.get("example_value")
    eps = found.get("eps", 0)
    if not isinstance(x, torch.Tensor) or not isinstance(eps, int | float) or eps < 0:
        return False
    if is_wrapper(x) or x.is_nested:
        return False
    if not x.is_floating_point() or x.ndim == 0 or x.dtype != getattr(result, "dtype", None):
        return False
    left, earlier = set(_matched_nodes(node, [found["x"]])), node
    while left and not _may_write(earlier):
        left.discard(earlier)
        earlier = earlier.prev
    return not left


def fuse_patterns(module: fx.GraphModule) -> None:
    """Replaces each match of a pattern in Dynamo's graph with one call."""
    wholes: list[tuple[Pattern, Callable[..., Any]]] = [(_GELU, _gelu), (_RMS_NORM, _rms_norm)]
    graph, changed = module.graph, False
    for node in list(graph.nodes):
        for pattern, function in wholes:
            found = _match(pattern, node, {})
            if found is None or not _fits(node, found):
                continue
            with graph.inserting_after(node):
                whole = graph.call_function(function, kwargs=found)
            node.replace_all_uses_with(whole, propagate_meta=True)
            for matched in _matched_nodes(node, [found["x"]]):
                graph.erase_node(matched)
            changed = True
            break
    if changed:
        module.recompile()
