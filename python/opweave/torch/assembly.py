"""Writes the function that runs a partitioned graph: its regions, and PyTorch between them."""

import operator
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial
from typing import Any

import torch
from torch import fx

from opweave.torch.conversion import arguments_of, run_on_data, seed_of, value_of
from opweave.torch.partition import COPY_INTO, Partition, Stage
from opweave.torch.region import Outline, Region
from opweave.torch.sizes import Bindings, Sizes, evaluate, evaluate_all
from opweave.torch.tensors import is_dense


def _with_strides(strides: Sequence[Any], tensor: torch.Tensor, sizes: Bindings) -> torch.Tensor:
    """Gives a tensor that an engine saved in its own layout the strides that PyTorch expects."""
    expected = evaluate_all(strides, sizes)
    steps = zip(tensor.shape, tensor.stride(), expected, strict=True)
    if all(n < 2 or a == b for n, a, b in steps) or not is_dense(tensor.shape, expected):
        return tensor
    return tensor.new_empty_strided(tensor.shape, expected).copy_(tensor)


def _with_sizes(axes: Mapping[Any, int], sizes: Bindings, tensor: torch.Tensor) -> Bindings:
    return {**sizes, **{symbol: tensor.shape[axis] for symbol, axis in axes.items()}}


def _named(name: str, function: Callable[..., Any]) -> Callable[..., Any]:
    """Wraps a callable in a function with a name, which FX needs to generate a call."""

    def call(*arguments: Any) -> Any:
        return function(*arguments)

    call.__name__ = call.__qualname__ = name
    return call


class Assembly:
    """Builds a new FX graph in which each region is a single call.

    In a forward graph, `saved` has the outputs that only the backward graph reads. In a backward
    graph, it has the inputs that those outputs arrive as.
    """

    def __init__(
        self,
        module: fx.GraphModule,
        partition: Partition,
        sizes: Sizes,
        saved: Collection[fx.Node],
        make_region: Callable[[Outline], Region],
    ) -> None:
        self._module, self._partition, self._sizes, self._saved = module, partition, sizes, saved
        self._make_region = make_region
        self._order = {node: i for i, node in enumerate(module.graph.nodes)}
        self._graph = fx.Graph()
        #: Map a node of the old graph to its value in the new one. `_made` has the value as engines
        #: read it, and `_expected` has it with the strides that PyTorch expects.
        self._made: dict[fx.Node, fx.Node] = {}
        self._expected: dict[fx.Node, fx.Node] = {}
        self._bindings: Any = {}

    def build(self) -> Callable[..., Any]:
        old = self._module.graph
        inputs = old.find_nodes(op="placeholder")
        self._made = {node: self._graph.placeholder(node.name) for node in inputs}
        if self._sizes.examples:
            self._bindings = self._call("read_sizes", self._sizes.read, *self._made.values())
        for node in inputs:
            self._bind_sizes_of(node)
        (output,) = old.find_nodes(op="output")
        theirs = [x for stage in self._partition.stages if not stage.device for x in stage.nodes]
        base_of = self._partition.base_of
        #: The values whose strides PyTorch's calls and views, or the caller, rely on.
        self._seen = {base_of(x) for node in theirs for x in node.all_input_nodes}
        self._seen |= {
            base_of(x)
            for x in output.all_input_nodes
            if x not in self._saved or x is not base_of(x)
        }
        for stage in self._partition.stages:
            if stage.device:
                self._add_region(stage)
            else:
                for node in stage.nodes:
                    self._add_call(node)
        self._graph.node_copy(output, self._for_pytorch)
        function: Callable[..., Any] = fx.GraphModule(self._module, self._graph).forward
        return function

    def _call(self, name: str, function: Callable[..., Any], *arguments: Any) -> fx.Node:
        return self._graph.call_function(_named(name, function), arguments)

    def _add_call(self, node: fx.Node) -> None:
        if node in self._partition.alone:
            arguments = fx.map_arg(arguments_of(node), self._for_pytorch)
            run = partial(run_on_data, node.target, value_of(node))
            self._made[node] = self._call("alone", run, *arguments)
        else:
            self._made[node] = self._graph.node_copy(node, self._for_pytorch)
        self._bind_sizes_of(node)

    def _bind_sizes_of(self, node: fx.Node) -> None:
        if axes := self._sizes.bound_by.get(node):
            bind = partial(_with_sizes, axes)
            self._bindings = self._call("bind", bind, self._bindings, self._made[node])

    def _for_pytorch(self, node: fx.Node) -> fx.Node:
        if node in self._expected:
            return self._expected[node]
        value = value_of(node)
        if node in self._partition.numbers:
            made = self._call("number", partial(evaluate, value), self._bindings)
        elif node not in self._made:
            made = self._graph.node_copy(node, self._for_pytorch)
        elif node.op == "placeholder" and node in self._saved and self._sizes.can_bind(value):
            restride = partial(_with_strides, value.stride())
            made = self._call("with_strides", restride, self._made[node], self._bindings)
        else:
            made = self._made[node]
        self._expected[node] = made
        return made

    def _with_views(self, nodes: Sequence[fx.Node]) -> list[fx.Node]:
        found, waiting = set(nodes), list(nodes)
        while waiting:
            views = {x for x in waiting.pop().all_input_nodes if x in self._partition.views} - found
            found |= views
            waiting += views
        return sorted(found, key=self._order.__getitem__)

    def _is_read_outside(self, node: fx.Node, inside: Collection[fx.Node]) -> bool:
        return any(
            self._is_read_outside(user, inside)
            if user in self._partition.views
            else user not in inside
            for user in node.users
            if user not in self._partition.numbers
        )

    def _add_region(self, stage: Stage) -> None:
        nodes = self._with_views(stage.nodes)
        inside = set(nodes)
        seeds = set(map(seed_of, nodes)) - {None}
        read = [
            x for node in nodes for x in node.all_input_nodes if x not in inside and x not in seeds
        ]
        read = [x for x in dict.fromkeys(read) if isinstance(value_of(x), torch.Tensor)]
        writes = [node for node in stage.nodes if node.target is COPY_INTO]
        outputs = [x for x in stage.nodes if x not in writes and self._is_read_outside(x, inside)]
        outline = Outline(
            device=stage.device,
            nodes=nodes,
            inputs=[x for x in read if x.op != "get_attr"],
            constants={
                x: operator.attrgetter(x.target)(self._module) for x in read if x.op == "get_attr"
            },
            outputs=outputs,
            free=set(outputs) - self._seen,
            writes=writes,
        )
        if not outputs and not writes:
            return
        (seed,) = [self._made[x] for x in seeds] or [None]
        arguments = [self._made[x] for x in outline.inputs]
        results = self._call("region", self._make_region(outline), self._bindings, seed, *arguments)
        for i, node in enumerate(outputs):
            self._made[node] = self._graph.call_function(operator.getitem, (results, i))
