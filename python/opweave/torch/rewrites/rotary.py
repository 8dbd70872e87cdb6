"""Fuses the gradient of a rotary embedding, which autograd writes as eight calls.

An engine's pass fuses the forward calls. In a backward graph the tables are inputs, so no pass
could know that the two halves of each are equal. In the joint graph that can still be seen.
"""

from typing import Any

import torch
from torch import fx

from opweave.torch.conversion import Takes, arguments_of, value_of
from opweave.torch.internals import aten, is_erased, parameters_of
from opweave.torch.library import ops

#: Each gives equal halves of the last axis for equal halves, if that axis keeps its size.
_KEEP_HALVES = (
    *(aten.cos.default, aten.sin.default, aten._to_copy.default, aten.mul.Tensor),
    *(aten.unsqueeze.default, aten.expand.default),
)


def _operands(node: Any, target: Any) -> list[Any]:
    """The arguments of a call of `target`, and for anything else a list of Nones."""
    is_call = isinstance(node, fx.Node) and node.target is target
    return arguments_of(node) if is_call else [None] * len(parameters_of(target))


def _has_equal_halves(table: Any, size: int) -> bool:
    """Whether a table is computed elementwise from a tensor that is joined to itself."""
    while repr(getattr(value_of(table), "shape", ())[-1:]) == repr(torch.Size([size])):
        if table.target is aten.cat.default:
            parts, axis = arguments_of(table)
            is_last = axis in (-1, value_of(table).ndim - 1)
            return is_last and len(parts) == 2 and parts[0] is parts[1]
        tensors = [x for x in table.all_input_nodes if isinstance(value_of(x), torch.Tensor)]
        # A tensor without axes is the same for both halves.
        if table.target not in _KEEP_HALVES or any(value_of(x).ndim for x in tensors[1:]):
            return False
        table = table.args[0]
    return False


def _half(where: list[Any], rank: int, size: int) -> int | None:
    """Which half of the last axis a slice's axis, start, end and step select."""
    axis, start, end, step = where
    if axis not in (-1, rank - 1) or step != 1 or not isinstance(start or 0, int):
        return None
    if not isinstance(end, int | None):
        return None
    return {(0, size // 2): 0, (size // 2, size): 1}.get(slice(start, end).indices(size)[:2])


def _terms(node: Any, depth: int = 2) -> list[Any]:
    """What a node adds up. Autograd's order depends on that of the forward calls."""
    *operands, by = _operands(node, aten.add.Tensor)
    return (
        [x for each in operands for x in _terms(each, depth - 1)] if depth and by == 1 else [node]
    )


def _turned_back(parts: list[Any], rank: int, size: int) -> Any:
    """The `x` for which two parts add up to `cat(second half, -first half)`, or None."""
    sources = {}
    for part in parts:
        values, _, *where = _operands(part, aten.slice_backward.default)
        place = _half(where, rank, size)
        if place == 1:
            (values,) = _operands(values, aten.neg.default)
        source, *where = _operands(values, aten.slice.Tensor)
        if place is not None and _half(where, rank, size) == 1 - place:
            sources[place] = source
    return sources[0] if len(sources) == 2 and sources[0] is sources[1] else None


def _match(node: fx.Node) -> list[fx.Node] | None:
    """The gradient and the two tables, if the node ends the opposite rotation."""
    terms, result = _terms(node), value_of(node)
    parts = [x for x in terms if getattr(x, "target", None) is aten.slice_backward.default]
    if (len(terms), len(parts)) != (3, 2) or not isinstance(size := result.shape[-1], int):
        return None
    (kept,) = [x for x in terms if x not in parts]
    grad, sin = _operands(_turned_back(parts, result.ndim, size), aten.mul.Tensor)
    same_grad, cos = _operands(kept, aten.mul.Tensor)
    if grad is None or grad is not same_grad or repr(value_of(grad).shape) != repr(result.shape):
        return None
    if any(repr(value_of(part).shape) != repr(result.shape) for part in parts):
        return None
    if not _has_equal_halves(cos, size) or not _has_equal_halves(sin, size):
        return None
    operands = [grad, cos, sin]
    return operands if all(value_of(x).dtype == result.dtype for x in operands) else None


def fuse_rotary_gradients(graph: fx.Graph, takes: Takes) -> None:
    target = ops.rotary_embedding_backward.default
    for node in graph.find_nodes(op="call_function", target=aten.add.Tensor):
        operands = None if is_erased(node) else _match(node)
        if operands and takes(target, operands, value_of(node)):
            with graph.inserting_after(node):
                whole = graph.call_function(target, tuple(operands))
            node.replace_all_uses_with(whole, propagate_meta=True)
            _erase_with_unused_operands(node)


def _erase_with_unused_operands(node: fx.Node) -> None:
    operands = node.all_input_nodes
    node.graph.erase_node(node)
    for operand in operands:
        if operand.op == "call_function" and not operand.users and not is_erased(operand):
            _erase_with_unused_operands(operand)
