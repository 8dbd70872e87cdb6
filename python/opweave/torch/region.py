"""Runs one region of a graph as an engine."""

import itertools
import os
import threading
import weakref
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import fx

import opweave as ow
from opweave import Array
from opweave.torch.conversion import TRUTH, convert_node, value_of
from opweave.torch.frozen import Instance, Instances, Role
from opweave.torch.sizes import Bindings, evaluate_all, symbols_in
from opweave.torch.streams import on_current_stream
from opweave.torch.tensors import name_of, to_capsule, without_gaps


@dataclass
class Outline:
    """A region's place in its graph."""

    device: torch.device
    #: The region's calls and the views that they read, in topological order.
    nodes: list[fx.Node]
    inputs: list[fx.Node]
    constants: dict[fx.Node, torch.Tensor]
    outputs: list[fx.Node]
    #: The outputs that only engines read, so that any strides will do.
    free: Collection[fx.Node]
    #: Each `copy_` into an input.
    writes: list[fx.Node]


@dataclass(eq=False)
class _Case:
    """The region for one set of sizes."""

    bindings: Bindings
    #: An extra input without elements. Its shape holds the case's number, so that the engine
    #: compiles a separate program for each case.
    tag: Array | None
    #: The shape, strides and dtype of each output.
    layouts: list[tuple[Any, ...]] | None = None


def _make_body(
    outline: Outline, cases: "weakref.WeakValueDictionary[int, _Case]"
) -> ow.typing.Body:
    def body(given: dict[str, Array]) -> list[Array]:
        bindings = cases[given["case"].shape[1]].bindings if "case" in given else {}
        arrays: dict[fx.Node, Any] = {
            x: given[x.name] for x in (*outline.inputs, *outline.constants)
        }
        for node in outline.nodes:
            arrays[node] = convert_node(node, arrays, bindings, given["true"])
        return [arrays[node] for node in (*outline.outputs, *outline.writes)]

    return body


class Region:
    def __init__(
        self,
        outline: Outline,
        settings: dict[str, Any],
        role_of: Callable[[fx.Node, torch.Tensor], Role],
    ) -> None:
        self._outline, self._settings, self._role_of = outline, settings, role_of
        self._written = [outline.inputs.index(node.args[0]) for node in outline.writes]
        #: The positions of the inputs on another device: CPU scalars in a GPU's region.
        self._far = [
            i for i, x in enumerate(outline.inputs) if value_of(x).device != outline.device
        ]
        used = [value_of(x) for node in outline.nodes for x in (node, *node.all_input_nodes)]
        self._symbols = list(symbols_in(used))
        self._lock = threading.Lock()
        _REGIONS.add(self)
        self._numbers = itertools.count()
        self._cases: dict[tuple[int, ...], _Case] = {}
        self._numbered: weakref.WeakValueDictionary[int, _Case] = weakref.WeakValueDictionary()
        self._instances: Instances | None = None

    def __call__(
        self, sizes: Bindings, seed: torch.Tensor | None, *tensors: torch.Tensor
    ) -> list[torch.Tensor]:
        device = self._outline.device
        instance = (self._instances or self._assign_roles(tensors)).of(tensors)
        if self._far:
            tensors = tuple(t.to(device) if i in self._far else t for i, t in enumerate(tensors))
        with on_current_stream(device):
            case = self._case_for(sizes)
            inputs = [to_capsule(tensors[i]) for i in instance.live]
            inputs += [] if case.tag is None else [case.tag]
            engine, idle = self._take_engine(instance, tensors)
            try:
                if case.layouts is None:
                    inputs = [ow.from_dlpack(each) for each in inputs]
                    case.layouts = self._layouts(engine, inputs, case.bindings)
                outputs = [
                    torch.empty_strided(shape, strides, dtype=dtype, device=device)
                    for shape, strides, dtype in case.layouts
                ]
                places = [
                    *map(to_capsule, outputs),
                    *[to_capsule(tensors[i]) for i in self._written],
                ]
                engine.run(inputs, places, seed=0 if seed is None else int(seed))
            finally:
                idle.append(engine)
        return outputs

    def _assign_roles(self, tensors: Sequence[torch.Tensor]) -> Instances:
        pairs = enumerate(zip(self._outline.inputs, tensors, strict=True))
        roles = ["input" if i in self._far else self._role_of(*pair) for i, pair in pairs]
        self._instances = Instances(roles)
        return self._instances

    def _case_for(self, sizes: Bindings) -> _Case:
        key = tuple([sizes[symbol] for symbol in self._symbols])
        with self._lock:
            case = self._cases.pop(key, None)
            if case is None:
                number = next(self._numbers)
                tag = ow.empty((0, number), "u8", device=self._outline.device) if key else None
                case = self._numbered[number] = _Case(sizes, tag)
                if len(self._cases) >= self._settings["max_programs"]:
                    del self._cases[next(iter(self._cases))]
            self._cases[key] = case
        return case

    def _take_engine(
        self, instance: Instance, tensors: Sequence[torch.Tensor]
    ) -> tuple[ow.Engine, list[ow.Engine]]:
        threads = torch.get_num_threads()
        with self._lock:
            if instance.first is None or instance.threads != threads:
                instance.first = self._compile(instance, tensors, threads)
                instance.threads, instance.idle = threads, [instance.first]
            return instance.idle.pop() if instance.idle else instance.first.clone(), instance.idle

    def _compile(
        self, instance: Instance, tensors: Sequence[torch.Tensor], threads: int
    ) -> ow.Engine:
        outline, frozen, live = self._outline, instance.frozen, instance.live
        inputs = {outline.inputs[i].name: (name_of(tensors[i].dtype), None) for i in live}
        inputs |= {"case": ("u8", None)} if self._symbols else {}
        weights = outline.constants | {outline.inputs[i]: tensors[i] for i in frozen}
        capsules = {node.name: to_capsule(tensor) for node, tensor in weights.items()}
        graph = ow.Graph(_make_body(outline, self._numbered), inputs, TRUTH | capsules)
        return ow.compile(graph, threads=threads, device=str(outline.device), **self._settings)

    def _layouts(
        self, engine: ow.Engine, inputs: Sequence[Array], sizes: Bindings
    ) -> list[tuple[Any, ...]]:
        outline = self._outline
        cheapest = engine.infer(inputs) if outline.free else []
        layouts = []
        for i, node in enumerate(outline.outputs):
            expected = value_of(node)
            shape = evaluate_all(expected.shape, sizes)
            if node in outline.free:
                strides = cheapest[i][2]
            else:
                strides = without_gaps(shape, evaluate_all(expected.stride(), sizes))
            layouts.append((shape, strides, expected.dtype))
        return layouts


_REGIONS: weakref.WeakSet[Region] = weakref.WeakSet()


def _renew_locks() -> None:
    """Replaces the locks in a forked child, which lacks the threads that may have held them."""
    for region in _REGIONS:
        region._lock = threading.Lock()


os.register_at_fork(after_in_child=_renew_locks)
