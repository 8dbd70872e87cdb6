"""Fuses what a model writes out in steps, before autograd sees those: GELU, RMS norm, and the
repeating of key heads for attention.

An engine's passes fuse them too, but cannot once a backward graph needs the intermediate values.
"""

import math
import operator
from collections.abc import Callable, Collection, Iterable
from typing import Any, TypeAlias

import torch
from torch import Tensor, fx

from opweave.torch.internals import (
    equality,
    is_always_true,
    is_erased,
    is_wrapper,
    without_autocast,
)
from opweave.torch.sizes import order_of
from opweave.torch.tensors import inverse

#: A name stands for one value wherever it occurs, and a tuple for a call with its arguments.
Pattern: TypeAlias = str | float | tuple[Any, ...]

_ALIASES = {getattr(operator, name): name for name in ("add", "mul", "pow", "getitem")}
_CASTS = ("to", "float", "half", "bfloat16", "type_as")
#: The calls that are known to change no tensor.
_READERS = (
    *("add", "mul", "pow", "tanh", "mean", "rsqrt", *_CASTS),
    *("getitem", "unsqueeze", "expand", "reshape", "view", "transpose", "contiguous", "size"),
    *("repeat_interleave", "item"),
)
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
    if node.kwargs.keys() - {"dim", "keepdim", "dtype"}:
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


def _example(node: Any) -> Any:
    return node.meta.get("example_value") if isinstance(node, fx.Node) else None


def _is_plain(x: Any) -> bool:
    is_tensor = isinstance(x, Tensor) and not is_wrapper(x) and not x.is_nested
    return is_tensor and x.is_floating_point() and x.ndim > 0


def _same(a: Any, b: Any) -> bool:
    return is_always_true(equality(tuple(a), tuple(b)))


def _in_order(x: Tensor, order: list[int]) -> Tensor:
    """Gives a fused call's result the layout that its steps had, on which later views rely."""
    long = [axis for axis, size in enumerate(x.shape) if not _same([size], [1])]
    if [axis for axis in order_of(x) if axis in long] == [axis for axis in order if axis in long]:
        return x
    return x.permute(order).contiguous().permute(inverse(order))


def _gelu(x: Tensor) -> Tensor:
    return torch.nn.functional.gelu(x, approximate="tanh")


def _rms_norm(x: Tensor, eps: float, order: list[int], scale: Tensor | None = None) -> Tensor:
    # On a GPU, autocast would widen a half type to f32.
    with without_autocast():
        return _in_order(torch.rms_norm(x, x.shape[-1:], scale, eps), order)


def _may_write(node: fx.Node) -> bool:
    """True of anything that could change a tensor, or whether gradients are recorded."""
    if node.op not in ("call_function", "call_method"):
        return bool(node.op == "call_module")
    return _as_call(node)[0] not in _READERS


def _nothing_writes(among: Iterable[fx.Node], last: fx.Node) -> bool:
    """Whether no tensor can change from the first of some nodes up to `last`."""
    left, earlier = set(among), last
    while left and not _may_write(earlier):
        left.discard(earlier)
        earlier = earlier.prev
    return not left


def _matched_nodes(node: fx.Node, leaves: Collection[Any]) -> list[fx.Node]:
    inner = [x for x in node.all_input_nodes if x not in leaves]
    return [node, *[matched for x in inner for matched in _matched_nodes(x, leaves)]]


def _fits(node: fx.Node, found: dict[str, Any]) -> bool:
    x, eps = _example(found["x"]), found.get("eps", 0)
    # Under `dynamic=True` a module's epsilon is symbolic, until the norm takes it as an option.
    is_number = isinstance(eps, int | float) and eps >= 0
    if not _is_plain(x) or not (is_number or isinstance(_example(eps), torch.SymFloat)):
        return False
    is_alike = x.dtype == getattr(_example(node), "dtype", None)
    return is_alike and _nothing_writes(_matched_nodes(node, found.values()), node)


def _is_cast(node: Any, source: Any, dtype: torch.dtype) -> bool:
    name, arguments = _as_call(node)
    if name not in _CASTS or arguments[0] is not source or not _is_plain(_example(source)):
        return False
    return bool(_example(node).dtype == dtype and _example(node).device == _example(source).device)


def _scale_in(node: fx.Node, scaled: fx.Node, x: Tensor) -> fx.Node | None:
    """The other factor, if `node` multiplies `scaled` by what can be the scale of a norm of `x`."""
    name, factors = _as_call(node)
    others = [each for each in factors if each is not scaled]
    if name != "mul" or len(others) != 1 or not _is_plain(scale := _example(others[0])):
        return None
    is_alike = (scale.dtype, scale.device) == (x.dtype, x.device)
    return others[0] if is_alike and _same(scale.shape, x.shape[-1:]) else None


def _extended(core: fx.Node, x: fx.Node) -> tuple[list[fx.Node], fx.Node | None]:
    """The calls after an RMS norm of `x` that scale it or cast it to that dtype, and the scale."""
    steps, scale = [core], None
    while len(steps[-1].users) == 1:
        (user,) = steps[-1].users
        factor = None if scale else _scale_in(user, steps[-1], _example(x))
        if not factor and not _is_cast(user, steps[-1], _example(x).dtype):
            break
        steps, scale = [*steps, user], scale or factor
    return steps[1:], scale


def _whole_rms_norm(core: fx.Node, found: dict[str, Any]) -> tuple[list[fx.Node], dict[str, Any]]:
    """The later calls that one norm takes in, and its arguments.

    Models such as Llama widen a half type for the norm, narrow the result and then scale it.
    """
    wide, matched = found["x"], _matched_nodes(core, found.values())
    source = wide.args[0] if wide.args else None
    is_widened = _is_cast(wide, source, torch.float32) and _example(source).itemsize == 2
    for x in [source, wide] if is_widened else [wide]:
        steps, scale = _extended(core, x)
        last = [core, *steps][-1]
        start = [wide] if x is source else []
        if _example(last).dtype == _example(x).dtype and _nothing_writes([*start, *matched], last):
            return steps, found | {"x": x, "scale": scale, "order": order_of(_example(last))}
    return [], found | {"order": order_of(_example(core))}


def _erase_unused(nodes: Iterable[fx.Node]) -> None:
    """The nodes are in order, the last one first."""
    for node in dict.fromkeys(nodes):
        if not node.users and not _may_write(node) and node.op.startswith("call_"):
            node.graph.erase_node(node)


def fuse_patterns(module: fx.GraphModule) -> None:
    """Replaces each match of a pattern in Dynamo's graph with one call."""
    wholes: list[tuple[Pattern, Callable[..., Any]]] = [(_GELU, _gelu), (_RMS_NORM, _rms_norm)]
    graph, changed = module.graph, False
    for node in list(graph.nodes):
        for pattern, function in wholes:
            found = None if is_erased(node) else _match(pattern, node, {})
            if found is None or not _fits(node, found):
                continue
            steps, given = _whole_rms_norm(node, found) if pattern is _RMS_NORM else ([], found)
            last = [node, *steps][-1]
            matched = [*steps[::-1], *_matched_nodes(node, found.values()), found["x"]]
            with graph.inserting_after(last):
                whole = graph.call_function(function, kwargs=given)
            last.replace_all_uses_with(whole, propagate_meta=True)
            _erase_unused(matched)
            changed = True
            break
    if changed:
        module.recompile()


def _before_repeating(node: Any) -> list[fx.Node] | None:
    """If a node repeats each head of [batch, heads, keys, size]: its steps, back to their input.

    That input may have an axis of one element after its heads.
    """
    name, arguments = _as_call(node)
    result = _example(node)
    if not _is_plain(result) or result.ndim != 4:
        return None
    if name == "repeat_interleave" and len(arguments) == 3 and isinstance(arguments[0], fx.Node):
        times, axis = (*node.args, node.kwargs.get("dim"))[1:3]
        return [node, arguments[0]] if isinstance(times, int) and axis in (1, -3) else None
    if name != "reshape" or _as_call(expanded := arguments[0])[0] != "expand":
        return None
    source, spread = expanded.args[0], _example(expanded).shape
    if len(spread) != 5 or not _same(_example(source).shape, (*spread[:2], 1, *spread[3:])):
        return None
    is_merged = _same(result.shape, (spread[0], spread[1] * spread[2], *spread[3:]))
    return [node, expanded, source] if is_merged else None


def _grouped_attention(order: list[int], query: Tensor, *args: Any, **kwargs: Any) -> Tensor:
    key, value = [x.squeeze(2) if x.ndim == 5 else x for x in args[:2]]
    attend = torch.nn.functional.scaled_dot_product_attention
    return _in_order(attend(query, key, value, *args[2:], **kwargs | {"enable_gqa": True}), order)


def group_heads(module: fx.GraphModule) -> None:
    """Gives attention the key and value heads as they were before a model repeated them.

    Otherwise each step of a decoder would copy its whole cache several times over.
    """
    graph, target = module.graph, torch.nn.functional.scaled_dot_product_attention
    changed = False
    for node in graph.find_nodes(op="call_function", target=target):
        if len(node.args) < 3:
            continue
        keys, values = map(_before_repeating, node.args[1:3])
        query = _example(node.args[0])
        if not keys or not values or not _is_plain(query) or query.ndim != 4:
            continue
        heads = [_example(x).shape[1] for x in (keys[-1], values[-1], keys[0], values[0])]
        if not _same(heads[1:], (heads[0], query.shape[1], query.shape[1])):
            continue
        if not _nothing_writes([*keys[:-1], *values[:-1]], node.prev):
            continue
        arguments = (order_of(_example(node)), node.args[0], keys[-1], values[-1], *node.args[3:])
        with graph.inserting_after(node):
            whole = graph.call_function(_grouped_attention, arguments, node.kwargs)
        node.replace_all_uses_with(whole, propagate_meta=True)
        graph.erase_node(node)
        _erase_unused([*keys[:-1], *values[:-1]])
        changed = True
    if changed:
        module.recompile()
