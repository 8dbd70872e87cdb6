"""Cuts a graph into regions for opweave, and calls that stay in PyTorch.

Views belong to no region. Each region makes for itself those that it reads, and PyTorch makes those
that it needs of the regions' results. So no view is ever copied, and outputs alias as they would
without us.
"""

import operator
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import torch
from torch import fx

from opweave.torch.checks import ASSERT
from opweave.torch.conversion import arguments_of, value_of
from opweave.torch.converters import CONVERTERS
from opweave.torch.converters.table import NEEDS_DATA
from opweave.torch.internals import aten
from opweave.torch.library import ops
from opweave.torch.sizes import SYMBOLIC, Sizes, symbols_in
from opweave.torch.support import Support, tensors_in

COPY_INTO = aten.copy_.default


@dataclass
class Stage:
    """A group of calls that run together: one region, or calls in PyTorch between regions."""

    #: The device of the region's engine, or None if the stage's calls stay in PyTorch.
    device: torch.device | None
    nodes: list[fx.Node]

    @property
    def calls(self) -> list[fx.Node]:
        return [node for node in self.nodes if node.target is not operator.getitem]


def _is_bookkeeping(node: fx.Node) -> bool:
    """Whether a node only computes with numbers or checks them, asserts, or draws the seed."""
    if node.target in (ASSERT, ops.seed.default) or isinstance(value_of(node), SYMBOLIC):
        return True
    return not tensors_in([node.args, node.kwargs, value_of(node)])


class Partition:
    def __init__(self, graph: fx.Graph, sizes: Sizes, support: Support, least: int) -> None:
        calls = [node for node in graph.nodes if node.op.startswith("call_")]
        #: Numbers that follow from the graph's sizes, and so need no call.
        self.numbers = {
            node
            for node in calls
            if isinstance(value_of(node), SYMBOLIC) and sizes.knows(value_of(node))
        }
        calls = [node for node in calls if node not in self.numbers]
        tried = [n for n in calls if n.target is not operator.getitem and not _is_bookkeeping(n)]
        reasons = support.reasons([_as_call(node) for node in tried], sizes.examples)
        #: Why each call that is worth reporting stays in PyTorch.
        self.fallbacks = {node: why for node, why in zip(tried, reasons, strict=True) if why}
        #: opweave's calls that are in no region, because they need their operands' data.
        self.alone = [node for node, why in self.fallbacks.items() if why.endswith(NEEDS_DATA)]
        for node in sizes.bound_by.keys() & set(tried):
            self.fallbacks.setdefault(node, "one of its sizes or numbers depends on data")
        self._ours = set(tried) - self.fallbacks.keys()
        for node in self.alone:
            del self.fallbacks[node]
        self._binders = {s: node for node, symbols in sizes.bound_by.items() for s in symbols}
        self.views: set[fx.Node] = set()
        for node in calls:
            if node.target is operator.getitem:
                if node.args[0] in self.views:
                    self.views.add(node)
            elif node in self._ours and CONVERTERS[node.target].is_view:
                self.views.add(node)
        self._calls = [node for node in calls if node not in self.views]

        self.stages = self._stages()
        while small := [s for s in self.stages if s.device and len(s.calls) < least]:
            for stage in small:
                why = f"its region has {len(stage.calls)} calls, and min_region_size is {least}"
                self.fallbacks |= dict.fromkeys(stage.calls, why)
                self._ours -= set(stage.calls)
            self.stages = self._stages()

    def base_of(self, node: fx.Node) -> fx.Node:
        while node in self.views:
            node = node.args[0]
        return node

    def sources_of(self, node: fx.Node) -> Iterator[fx.Node]:
        return (self.base_of(x) for x in node.all_input_nodes if x not in self.numbers)

    def _device_of(self, node: fx.Node) -> torch.device | None:
        call = node.args[0] if node.target is operator.getitem else node
        return tensors_in(value_of(call))[0].device if call in self._ours else None

    def _stages(self) -> list[Stage]:
        """Stages take turns between PyTorch and each device, and data only flows to later ones."""
        owners = [None, *dict.fromkeys(filter(None, map(self._device_of, self._calls)))]
        turn = {node: owners.index(self._device_of(node)) for node in self._calls}
        after = self._predecessors()
        place: dict[fx.Node, int] = {}
        for node in sorted(self._calls, key=lambda node: node.target is COPY_INTO):
            earliest = max((place.get(x, 0) for x in after[node]), default=0)
            place[node] = earliest + (turn[node] - earliest) % len(owners)
        self._sink(place, after, turn, len(owners))
        stages = defaultdict(list)
        for node in self._calls:
            stages[place[node]].append(node)
        return [Stage(owners[i % len(owners)], stages[i]) for i in sorted(stages)]

    def _predecessors(self) -> dict[fx.Node, list[fx.Node]]:
        after = {node: list(self.sources_of(node)) for node in self._calls}
        for node in self._ours - self.views if self._binders else ():
            symbols = symbols_in([value_of(x) for x in (node, *node.all_input_nodes)])
            after[node] += [self._binders[s] for s in symbols & self._binders.keys()]
        # PyTorch's calls keep their order, for their side effects and random numbers.
        theirs = [n for n in self._calls if not self._device_of(n) and n.target is not COPY_INTO]
        for earlier, later in pairwise(theirs):
            after[later].append(earlier)
        # An input is overwritten only after every call has read it, also through a view that
        # PyTorch made.
        writes = [node for node in self._calls if node.target is COPY_INTO]
        readers = defaultdict(list)
        for node in self._calls:
            for source in self.sources_of(node):
                readers[_aliased(source)].append(node)
        # Nor is it written before the data has passed its checks.
        assertions = [node for node in self._calls if node.target is ASSERT]
        for node in writes:
            after[node] += [x for x in readers[_aliased(node.args[0])] if x is not node]
            after[node] += assertions
        return after

    def _sink(
        self,
        place: dict[fx.Node, int],
        after: dict[fx.Node, list[fx.Node]],
        turn: dict[fx.Node, int],
        owners: int,
    ) -> None:
        """Delays each call that depends only on the graph's inputs to its first reader's stage.

        The reader's engine may then fold or fuse it.
        """
        loose: set[fx.Node] = set()
        before = defaultdict(list)
        for node in self._calls:
            if turn[node] and all(x in loose or x not in place for x in after[node]):
                loose.add(node)
            for earlier in after[node]:
                before[earlier].append(node)
        for node in reversed(self._calls):
            if node in loose and before[node] and node.target is not operator.getitem:
                items = [x for x in before[node] if x.target is operator.getitem]
                readers = [x for each in (node, *items) for x in before[each] if x not in items]
                latest = min((place[x] for x in readers), default=place[node])
                place |= dict.fromkeys([node, *items], latest - (latest - turn[node]) % owners)


def _aliased(node: fx.Node) -> fx.Node:
    """The node whose memory this node is a view of, or the node itself."""
    while node.target is operator.getitem or getattr(node.target, "is_view", False):
        node = node.args[0]
    return node


def _as_call(node: fx.Node) -> tuple[Any, Sequence[Any], Any]:
    return node.target, arguments_of(node) if node.target in CONVERTERS else (), value_of(node)
