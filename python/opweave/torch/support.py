"""Decides whether opweave takes a call, by trying its converter on symbolic arrays.

A call on a GPU must also get a plan there (see trials.py).
"""

import itertools
from collections.abc import Callable, Collection, Sequence
from typing import Any, TypeVar

import torch
from torch.fx.node import map_aggregate

import opweave as ow
from opweave import Array
from opweave.torch.conversion import TRUTH, convert_call, is_seed, value_of
from opweave.torch.converters import CONVERTERS
from opweave.torch.converters.table import Call
from opweave.torch.decompositions import DECOMPOSED, STAND_INS
from opweave.torch.errors import decline, fail
from opweave.torch.internals import is_composite, is_mutating
from opweave.torch.options import Options, packet_of
from opweave.torch.random_calls import RandomCalls
from opweave.torch.rewrites.fused_calls import REPLACED
from opweave.torch.sizes import Bindings, evaluate_all, symbols_in
from opweave.torch.tensors import name_of
from opweave.torch.trials import DeviceTrials

T = TypeVar("T")

_RANDOM = set(RandomCalls(itertools.count()).others())


def operators() -> list[str]:
    """The names of the ATen operators that opweave can run."""
    known = {each.overloadpacket for each in (*CONVERTERS, *STAND_INS, *REPLACED, *_RANDOM)}
    known |= set(DECOMPOSED)
    return sorted(str(each) for each in known if not str(each).startswith("opweave."))


def tensors_in(values: Any) -> list[torch.Tensor]:
    found: list[Any] = []
    map_aggregate(values, lambda x: found.append(value_of(x)))
    return [x for x in found if isinstance(x, torch.Tensor)]


def _operands_of(target: Any, arguments: Sequence[Any]) -> list[torch.Tensor]:
    return tensors_in([x for i, x in enumerate(arguments) if not is_seed(target, i)])


def _with_truth(function: Callable[[Array], T]) -> T:
    """Calls `function` on a symbolic True, in a dummy graph: only a graph has symbolic arrays."""
    results = []

    def body(arrays: dict[str, Array]) -> Array:
        results.append(function(arrays["true"]))
        return arrays["true"]

    with ow.Context(threads=1, cache_dir=""):
        ow.compile(ow.Graph(body, weights=TRUTH))
    return results[0]


class Support:
    def __init__(self, options: Options) -> None:
        self._strict = options.strict
        self._trials = DeviceTrials(options.engine)
        self.denied: Collection[Any] = {packet_of(each) for each in options.deny}
        for packet in self.denied:
            overloads = [getattr(packet, name) for name in packet.overloads()]
            if str(packet) not in operators() and any(map(is_composite, overloads)):
                fail(
                    "invalid_argument",
                    f"deny has {packet}, which PyTorch replaces before a backend sees it; "
                    "expected one of opweave.torch.operators()",
                )

    def reasons(
        self, calls: Sequence[tuple[Any, Sequence[Any], Any]], sizes: Bindings
    ) -> list[str | None]:
        """For each call (operator, arguments, fake results), why opweave declines it, or None."""

        def reason(truth: Array, target: Any, arguments: Sequence[Any], results: Any) -> str | None:
            try:
                self._try(truth, target, arguments, results, sizes)
            except ow.Error as error:
                return str(error)
            return None

        found = _with_truth(lambda truth: [reason(truth, *call) for call in calls])
        pairs = zip(found, calls, strict=True)
        return [why or self._reason_of_device(*call, sizes) for why, call in pairs]

    def _reason_of_device(
        self, target: Any, arguments: Sequence[Any], results: Any, sizes: Bindings
    ) -> str | None:
        device, operands = tensors_in(results)[0].device, _operands_of(target, arguments)
        # A view needs no kernel, and a call without operands is folded on the CPU.
        if device.type == "cpu" or CONVERTERS[target].is_view or not operands:
            return None
        return self._trials.reason(target, arguments, results, operands, device, sizes)

    def _try(
        self, truth: Array, target: Any, arguments: Sequence[Any], results: Any, sizes: Bindings
    ) -> None:
        if getattr(target, "overloadpacket", None) in self.denied:
            decline("it is on the deny list")
        if target in _RANDOM:
            decline("a seeded program then gets the random numbers that it gets eagerly")
        if target not in CONVERTERS:
            decline("opweave has no such operator")
        self._check_tensors(target, _operands_of(target, arguments), tensors_in(results))
        if not symbols_in(map_aggregate([arguments, results], value_of)) <= sizes.keys():
            decline("one of its sizes or numbers depends on data")

        def stand_in(argument: Any) -> Array:
            tensor = value_of(argument)
            shape = evaluate_all(tensor.shape, sizes)
            return Call((), None, sizes, truth).full(0, name_of(tensor.dtype), shape)

        convert_call(target, arguments, results, stand_in, sizes, truth)

    def _check_tensors(
        self, target: Any, operands: Sequence[torch.Tensor], results: Sequence[torch.Tensor]
    ) -> None:
        if not results:
            decline("it gives no tensor")
        device = results[0].device
        if device.type not in ("cpu", "cuda"):
            decline(f"opweave has no device {device.type}")
        for tensor in (*operands, *results):
            name_of(tensor.dtype)
            if tensor.layout != torch.strided or tensor.is_nested:
                decline("it has a tensor that is not strided")
            if tensor.device != device and (tensor.ndim > 0 or tensor.device.type != "cpu"):
                decline("it has tensors on two devices")
        if is_mutating(target) and operands[0].is_neg():
            decline("it writes to a lazily negated tensor")
        # Under `strict`, a slow answer is better than none.
        if self._strict:
            return
        converter = CONVERTERS[target]
        if converter.is_slow:
            decline("PyTorch's own kernel is faster")
        if converter.slow_in_f64 and device.type == "cpu" and results[0].dtype == torch.float64:
            decline("in float64 opweave has only its slow reference for it")
