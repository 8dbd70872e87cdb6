"""Asks a GPU's kernels whether they take a call. On the CPU the reference takes any."""

import itertools
from collections.abc import Sequence
from typing import Any

import torch
from torch.fx.node import map_aggregate

import opweave as ow
from opweave import Array
from opweave.torch.conversion import TRUTH, convert_call, value_of
from opweave.torch.sizes import Bindings, evaluate, evaluate_all
from opweave.torch.tensors import name_of

#: The codes of the errors that say no. Any other, such as that of an earlier bad index, is raised.
_REFUSALS = ("unsupported", "overflow", "device")


class DeviceTrials:
    def __init__(self, settings: dict[str, Any]) -> None:
        policy = {name: settings[name] for name in ow.policy() if name in settings}
        policy |= {"threads": 1, "tune": False, "verify": False, "cache_dir": ""}
        # Our own kernels take nearly every call, and when they interpret their elementwise programs
        # they plan far more quickly than the vendors'.
        quick = (
            []
            if policy["only"]
            else [policy | {"only": ["cuda"], "deny": [*policy["deny"], "cuda/nvrtc"]}]
        )
        self._policies = [*quick, policy]
        self._reasons: dict[str, str | None] = {}

    def reason(
        self,
        target: Any,
        arguments: Sequence[Any],
        results: Any,
        operands: Sequence[torch.Tensor],
        device: torch.device,
        sizes: Bindings,
    ) -> str | None:
        """Why the device has no plan for a call, or None. Nothing is run."""

        def plain(argument: Any) -> Any:
            x = value_of(argument)
            if not isinstance(x, torch.Tensor):
                return evaluate(x, sizes)
            return name_of(x.dtype), evaluate_all(x.shape, sizes)

        def body(given: dict[str, Array]) -> list[Array]:
            numbers = itertools.count()
            made = convert_call(
                target,
                arguments,
                results,
                lambda _: given[f"x{next(numbers)}"],
                sizes,
                given["true"],
            )
            return [x for x in ([made] if isinstance(made, Array) else made) if x is not None]

        key = repr((target, device, map_aggregate([arguments, results], plain)))
        if key not in self._reasons:
            inputs = {f"x{i}": plain(x) for i, x in enumerate(operands)}
            self._reasons[key] = self._plan(ow.Graph(body, inputs, TRUTH), device)
        return self._reasons[key]

    def _plan(self, graph: ow.Graph, device: torch.device) -> str | None:
        for policy in self._policies:
            try:
                with ow.Context(**policy, device=str(device)):
                    ow.compile(graph)
                return None
            except ow.Error as error:
                if error.code not in _REFUSALS:
                    raise
                reason = " ".join(str(error).split())
        return f"on {device}, {reason}"
