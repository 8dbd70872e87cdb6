"""Removes the casts that autocast leaves in a graph and that would only copy an activation."""

import operator
from collections.abc import Iterator
from typing import Any

import torch
from torch import fx
from torch.fx.node import map_aggregate

from opweave.torch.conversion import Takes, arguments_of, value_of
from opweave.torch.internals import aten
from opweave.torch.library import ops

_CAST = aten._to_copy.default
_HALVES = (torch.float16, torch.bfloat16)
_RESHAPES = (aten.view.default, aten._unsafe_view.default, aten.permute.default)
_ALIASES = (operator.getitem, *_RESHAPES)
#: The operators that compute in f32 whatever they read, each with the positions of its activations.
#: Its first result has their dtype.
_COMPUTE_IN_F32 = {
    aten.sum.dim_IntList: (0,),
    aten.mean.dim: (0,),
    aten._softmax.default: (0,),
    aten._log_softmax.default: (0,),
    aten.native_layer_norm.default: (0,),
    aten.native_layer_norm_backward.default: (0, 1),
    aten.native_group_norm.default: (0,),
    aten.native_group_norm_backward.default: (0, 1),
    ops.rms_norm.default: (0,),
    ops.rms_norm_backward.default: (0, 1),
}


def _is_plain_cast(node: Any) -> bool:
    """Whether a node changes a tensor's dtype and nothing else."""
    if not isinstance(node, fx.Node) or node.target is not _CAST:
        return False
    source, result = value_of(node.args[0]), value_of(node)
    is_alike = source.device == result.device and source.layout == result.layout == torch.strided
    return is_alike and source.dtype != result.dtype and not node.kwargs.get("pin_memory")


def _is_visible(node: fx.Node) -> bool:
    """Whether a value, or a view of it, is among the graph's outputs."""
    views = [x for x in node.users if getattr(x.target, "is_view", False) or x.target in _ALIASES]
    return any(user.op == "output" for user in node.users) or any(map(_is_visible, views))


def merge_casts(graph: fx.Graph) -> None:
    """Autocast casts an activation anew for each layer that reads it, and each copy is saved."""
    first: dict[Any, fx.Node] = {}
    for node in graph.find_nodes(op="call_function", target=_CAST):
        if not _is_plain_cast(node) or "recompute" in node.meta or _is_visible(node):
            continue
        kept = first.setdefault((node.args[0], repr(node.kwargs)), node)
        if kept is not node:
            node.replace_all_uses_with(kept)
            graph.erase_node(node)


def _until_narrowed(node: fx.Node, dtype: torch.dtype) -> list[fx.Node] | None:
    """A value and its reshapes, if nothing reads them but casts to `dtype`."""
    found = [node]
    for user in node.users:
        if user.target in _RESHAPES and (more := _until_narrowed(user, dtype)):
            found += more
        elif not _is_plain_cast(user) or value_of(user).dtype != dtype:
            return None
    return found


def _as_dtype(tensor: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
    return tensor.new_empty_strided(tensor.shape, tensor.stride(), dtype=dtype)


def _widened_from(node: Any) -> fx.Node | None:
    is_widened = _is_plain_cast(node) and value_of(node).dtype == torch.float32
    return node.args[0] if is_widened and value_of(node.args[0]).dtype in _HALVES else None


def _first_results(node: fx.Node) -> Iterator[fx.Node]:
    if isinstance(value_of(node), torch.Tensor):
        yield node
    else:
        yield from (item for item in node.users if item.args[1] == 0)


def _keep_in_half(node: fx.Node, takes: Takes) -> None:
    positions = _COMPUTE_IN_F32[node.target]
    if node.kwargs.get("dtype") is torch.float32:
        sources = [_widened_from(node.args[0]) or node.args[0]]
    else:
        sources = [_widened_from(node.args[i]) for i in positions]
    dtypes = {getattr(value_of(source), "dtype", None) for source in sources}
    if len(dtypes) > 1 or (dtype := dtypes.pop()) not in _HALVES:
        return
    value = value_of(node)
    first = value if isinstance(value, torch.Tensor) else value[0]
    if first is None or first.dtype != torch.float32:
        return
    chains = [_until_narrowed(result, dtype) for result in _first_results(node)]
    if None in chains or not takes(node.target, arguments_of(node), value):
        return
    casts = {node.args[i] for i in positions}
    for i, source in zip(positions, sources, strict=True):
        node.update_arg(i, source)
    node.kwargs = {name: x for name, x in node.kwargs.items() if name != "dtype"}
    half = _as_dtype(first, dtype)
    node.meta["val"] = half if first is value else (half, *value[1:])
    for each in (each for chain in chains for each in chain or () if each is not node):
        each.meta["val"] = each.target(*map_aggregate(each.args, value_of))
    for cast in casts:
        if not cast.users:
            node.graph.erase_node(cast)


def keep_in_half(graph: fx.Graph, takes: Takes) -> None:
    """Where a half type is widened for one call whose result is narrowed again, the call takes the
    half type itself. It computes in f32 and rounds once either way.
    """
    for node in list(graph.nodes):
        if node.op == "call_function" and node.target in _COMPUTE_IN_F32:
            _keep_in_half(node, takes)
