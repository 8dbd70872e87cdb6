"""Replaces PyTorch's own fused attention and dropout, with their gradients, by our operators.

The stand-ins of decompositions.py usually get there first. These calls remain where a model names
them itself, where it was exported, and below a tensor subclass such as DTensor. A forward call
hands its backward call a random state and statistics in a private format, so the two are replaced
together or not at all.
"""

import math
import operator
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import fx
from torch.fx.node import map_aggregate

from opweave.torch import library
from opweave.torch.conversion import Takes, arguments_of, value_of
from opweave.torch.internals import aten, backward_of, is_always_true, parameters_of
from opweave.torch.library import ops
from opweave.torch.sizes import order_of

_FLASH = aten._scaled_dot_product_flash_attention.default
_ATTENTIONS = (
    _FLASH,
    aten._scaled_dot_product_efficient_attention.default,
    aten._scaled_dot_product_cudnn_attention.default,
)
REPLACED = (*_ATTENTIONS, aten.native_dropout.default)


def _named(node: fx.Node) -> dict[str, Any]:
    names = [each.name for each in parameters_of(node.target)]
    return dict(zip(names, arguments_of(node), strict=True))


def _items(node: fx.Node, is_first: bool) -> list[fx.Node]:
    """The nodes that pick a call's first result, or those that pick its others."""
    return [item for item in node.users if (item.args[1] == 0) == is_first]


def _backward_calls(node: fx.Node) -> list[fx.Node] | None:
    """The calls that read a call's later results, or None if one is not its backward operator."""
    backward = backward_of(node.target)
    readers = dict.fromkeys(user for item in _items(node, False) for user in item.users)
    return list(readers) if all(each.target is backward for each in readers) else None


@dataclass
class FusedCalls:
    graph: fx.Graph
    takes: Takes
    draws: Iterator[int]

    def replace(self, denied: Collection[Any]) -> None:
        ways: list[tuple[Any, Any, Callable[[fx.Node, list[fx.Node]], None]]] = [
            *[(aten.scaled_dot_product_attention, x, self._attention) for x in _ATTENTIONS],
            (aten.dropout, aten.native_dropout.default, self._dropout),
        ]
        for public, target, replace in ways:
            if public in denied or target.overloadpacket in denied:
                continue
            for node in self.graph.find_nodes(op="call_function", target=target):
                if (backward := _backward_calls(node)) is not None:
                    replace(node, backward)

    def _add(self, before: fx.Node, target: Any, arguments: Sequence[Any], value: Any) -> fx.Node:
        with self.graph.inserting_before(before):
            node = self.graph.call_function(target, tuple(arguments))
        # The tags tell the partitioner on which side, and in which checkpoint, the call is.
        node.meta = {k: v for k, v in before.meta.items() if k != "tensor_meta"} | {"val": value}
        return node

    def _random(self, node: fx.Node, probability: float) -> list[Any]:
        if probability == 0:
            return [None, 0]
        x = value_of(node.args[0])
        seed = x.new_empty((), dtype=torch.int64)
        return [self._add(node, ops.seed.default, [x.device], seed), next(self.draws)]

    def _erase(self, node: fx.Node) -> None:
        for item in list(node.users):
            self.graph.erase_node(item)
        self.graph.erase_node(node)

    def _dropout(self, node: fx.Node, backward: list[fx.Node]) -> None:
        x, probability, trains = _named(node).values()
        result = value_of(node)[0]
        if trains is False or not isinstance(probability, float) or not 0 < probability < 1:
            return
        if not all(
            each.args[1] in node.users and math.isclose(each.args[2], 1 / (1 - probability))
            for each in backward
        ):
            return
        if not self.takes(ops.dropout.default, [x, probability, None, 0, []], result):
            return
        how = [probability, *self._random(node, probability)]
        ours = self._add(node, ops.dropout.default, [x, *how, order_of(result)], result)
        for each in backward:
            arguments = [each.args[0], *how, order_of(value_of(each))]
            each.replace_all_uses_with(
                self._add(each, ops.dropout.default, arguments, value_of(each))
            )
            self.graph.erase_node(each)
        for item in _items(node, True):
            item.replace_all_uses_with(ours)
        self._erase(node)

    def _attention(self, node: fx.Node, backward: list[fx.Node]) -> None:
        given = _named(node)
        query, key = value_of(given["query"]), value_of(given["key"])
        # Unlike the others, FlashAttention puts the diagonal through the bottom right corner.
        is_square = is_always_true(query.shape[-2] == key.shape[-2])
        if node.target is _FLASH and given["is_causal"] and not is_square:
            return
        if any(_named(each)["logsumexp"] not in node.users for each in backward):
            return

        def operands(call: dict[str, Any]) -> list[Any]:
            tensors = [call.get(name) for name in ("query", "key", "value", "attn_bias")]
            return [*tensors, call["is_causal"], call["scale"], call["dropout_p"]]

        result = value_of(node)[0]
        trial = [*operands(given), None, 0, order_of(result)]
        _, statistics = library.attention(*map_aggregate(trial, value_of))
        if not self.takes(ops.attention.default, trial, (result, statistics)):
            return
        random = self._random(node, given["dropout_p"])
        arguments = [*operands(given), *random, order_of(result)]
        ours = self._add(node, ops.attention.default, arguments, (result, statistics))
        first = self._add(node, operator.getitem, [ours, 0], result)
        saved = self._add(node, operator.getitem, [ours, 1], statistics)
        for item in _items(node, True):
            item.replace_all_uses_with(first)
        for each in backward:
            call = _named(each)
            for_mask = call.get("grad_input_mask", [False])[-1] and call["attn_bias"] is not None
            gradients = (*value_of(each)[:3], value_of(each)[3] if for_mask else None)
            arguments = [each.args[0], call["out"], saved, *operands(call), *random, for_mask]
            each.replace_all_uses_with(
                self._add(each, ops.attention_backward.default, arguments, gradients)
            )
            self.graph.erase_node(each)
        self._erase(node)
