"""Runs one region of a graph as an engine."""

import os
import threading
import weakref
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import torch
from torch import fx

import opweave as ow
from opweave import Array
from opweave.torch import tf32
from opweave.torch.conversion import TRUTH, convert_node, value_of
from opweave.torch.frozen import Instance, Instances, Role
from opweave.torch.internals import expression_of
from opweave.torch.options import Options
from opweave.torch.sizes import Bindings, evaluator, symbols_in
from opweave.torch.streams import on_current_stream, seeded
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


def _declared(tensor: torch.Tensor) -> ow.typing.Input:
    """A fake tensor as a graph's input. Axes with one expression have one name."""
    sizes: Sequence[Any] = tensor.shape
    return name_of(tensor.dtype), [
        str(expression_of(n)) if symbols_in(n) else int(n) for n in sizes
    ]


def _near(scalar: torch.Tensor, device: torch.device) -> torch.Tensor:
    """A CPU's scalar on a GPU. A copy would wait for the stream, and could not be captured."""
    return torch.full((), scalar.item(), dtype=scalar.dtype, device=device)


#: A model's layers repeat their outputs' layouts.
_without_gaps = lru_cache(maxsize=64)(without_gaps)


class _Symbols:
    """How an engine learns the values of a region's symbols.

    Most are the size of an input's axis. Each other one gets an extra input: a size travels as the
    shape of an array without elements, and any other integer as an array's value. Reading a value
    on a GPU would wait for the stream, so there such an integer is the difference of two sizes.
    """

    def __init__(self, outline: Outline) -> None:
        used = [value_of(x) for node in outline.nodes for x in (node, *node.all_input_nodes)]
        self.all = sorted(symbols_in(used), key=str)
        self._device = outline.device
        self._axes = {
            expression_of(size): (x.name, axis)
            for x in outline.inputs
            for axis, size in enumerate(value_of(x).shape)
            if isinstance(size, torch.SymInt)
        }
        self._others = {f"symbol {s}": s for s in self.all if s not in self._axes}

    def _travels_as_value(self, symbol: Any) -> bool:
        return not symbol.is_nonnegative and self._device.type == "cpu"

    def declared(self) -> dict[str, ow.typing.Input]:
        def declared(symbol: Any) -> ow.typing.Input:
            if self._travels_as_value(symbol):
                return "i64", []
            return "u8", [0, str(symbol), *([] if symbol.is_nonnegative else [f"minus {symbol}"])]

        return {name: declared(symbol) for name, symbol in self._others.items()}

    def arrays(self, sizes: Bindings) -> list[Array]:
        def array(symbol: Any, value: int) -> Array:
            if self._travels_as_value(symbol):
                return ow.from_dlpack(torch.tensor(value, device="cpu"))
            parts = [value] if symbol.is_nonnegative else [max(value, 0), max(-value, 0)]
            return ow.empty((0, *parts), "u8", device=self._device)

        return [array(symbol, sizes[symbol]) for symbol in self._others.values()]

    def read(self, given: Mapping[str, Array]) -> Bindings:
        """In the engine's trace."""
        sizes = {
            s: given[self._axes[s][0]].shape[self._axes[s][1]] for s in self.all if s in self._axes
        }
        for name, symbol in self._others.items():
            shape = given[name].shape
            if self._travels_as_value(symbol):
                sizes[symbol] = ow.read_sizes(given[name])[0]
            else:
                sizes[symbol] = shape[1] if symbol.is_nonnegative else shape[1] - shape[2]
        return sizes


def _make_body(outline: Outline, symbols: _Symbols) -> ow.typing.Body:
    def body(given: dict[str, Array]) -> list[Array]:
        bindings = symbols.read(given)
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
        options: Options,
        role_of: Callable[[fx.Node, torch.Tensor], Role],
    ) -> None:
        self._outline, self._settings, self._role_of = outline, options.engine, role_of
        self._tf32_flags = tf32.flags_for(outline.nodes) if options.follows_tf32_flags else ()
        self._written = [outline.inputs.index(node.args[0]) for node in outline.writes]
        #: The positions of the inputs on another device: CPU scalars in a GPU's region.
        self._far = [
            i for i, x in enumerate(outline.inputs) if value_of(x).device != outline.device
        ]
        self._symbols = _Symbols(outline)
        #: For each output, what gives its shape and its strides, and its dtype.
        self._outputs = [
            (evaluator(x.shape), evaluator(x.stride()), x.dtype)
            for x in map(value_of, outline.outputs)
        ]
        self._lock = threading.Lock()
        _REGIONS.add(self)
        #: The shape, strides and dtype of each output, for the latest sets of sizes.
        self._known_layouts: dict[tuple[int, ...], list[tuple[Any, ...]]] = {}
        self._instances: Instances | None = None

    def __call__(
        self, sizes: Bindings, seed: torch.Tensor | None, *tensors: torch.Tensor
    ) -> list[torch.Tensor]:
        device = self._outline.device
        instance = (self._instances or self._assign_roles(tensors)).of(tensors)
        if self._far:
            tensors = tuple(
                _near(t, device) if i in self._far else t for i, t in enumerate(tensors)
            )
        with on_current_stream(device), seeded(seed) as number:
            key = tuple([sizes[symbol] for symbol in self._symbols.all])
            inputs = [to_capsule(tensors[i]) for i in instance.live]
            inputs += self._symbols.arrays(sizes)
            engine, idle = self._take_engine(instance, tensors)
            try:
                layouts = self._known_layouts.get(key)
                if layouts is None:
                    if self._outline.free:
                        # A capsule can be used only once.
                        inputs = [ow.from_dlpack(each) for each in inputs]
                    layouts = self._layouts(engine, inputs, sizes)
                    self._remember(key, layouts)
                outputs = [
                    torch.empty_strided(shape, strides, dtype=dtype, device=device)
                    for shape, strides, dtype in layouts
                ]
                places = [
                    *map(to_capsule, outputs),
                    *[to_capsule(tensors[i]) for i in self._written],
                ]
                engine.run(inputs, places, seed=number)
            finally:
                idle.append(engine)
        return outputs

    def _assign_roles(self, tensors: Sequence[torch.Tensor]) -> Instances:
        pairs = enumerate(zip(self._outline.inputs, tensors, strict=True))
        roles = ["input" if i in self._far else self._role_of(*pair) for i, pair in pairs]
        self._instances = Instances(roles)
        return self._instances

    def _remember(self, key: tuple[int, ...], layouts: list[tuple[Any, ...]]) -> None:
        with self._lock:
            if len(self._known_layouts) >= self._settings["max_programs"]:
                del self._known_layouts[next(iter(self._known_layouts))]
            self._known_layouts[key] = layouts

    def _take_engine(
        self, instance: Instance, tensors: Sequence[torch.Tensor]
    ) -> tuple[ow.Engine, list[ow.Engine]]:
        setup = torch.get_num_threads(), self._tf32_flags and tf32.those_set(self._tf32_flags)
        with self._lock:
            if instance.first is None or instance.setup != setup:
                instance.first = self._compile(instance, tensors, *setup)
                instance.setup, instance.idle = setup, [instance.first]
            return instance.idle.pop() if instance.idle else instance.first.clone(), instance.idle

    def _compile(
        self, instance: Instance, tensors: Sequence[torch.Tensor], threads: int, flags: tf32.Flags
    ) -> ow.Engine:
        outline, frozen, live = self._outline, instance.frozen, instance.live
        inputs = {outline.inputs[i].name: _declared(value_of(outline.inputs[i])) for i in live}
        inputs |= self._symbols.declared()
        weights = outline.constants | {outline.inputs[i]: tensors[i] for i in frozen}
        capsules = {node.name: to_capsule(tensor) for node, tensor in weights.items()}
        body = _make_body(outline, self._symbols)
        graph = ow.Graph(body, inputs, TRUTH | capsules, symbolic_sizes=True)
        settings = tf32.with_tf32(self._settings, flags)
        return ow.compile(graph, threads=threads, device=str(outline.device), **settings)

    def _layouts(
        self, engine: ow.Engine, inputs: Sequence[Array], sizes: Bindings
    ) -> list[tuple[Any, ...]]:
        outline = self._outline
        cheapest = engine.infer(inputs) if outline.free else []
        layouts: list[tuple[Any, ...]] = []
        for i, (shape_of, strides_of, dtype) in enumerate(self._outputs):
            shape = shape_of(sizes)
            is_free = outline.outputs[i] in outline.free
            strides = cheapest[i][2] if is_free else _without_gaps(shape, strides_of(sizes))
            layouts.append((shape, strides, dtype))
        return layouts


_REGIONS: weakref.WeakSet[Region] = weakref.WeakSet()


def _renew_locks() -> None:
    """Replaces the locks in a forked child, which lacks the threads that may have held them."""
    for region in _REGIONS:
        region._lock = threading.Lock()


os.register_at_fork(after_in_child=_renew_locks)
