"""Makes a rehearsal's models pay for planning on a GPU, though their tensors are on the CPU.

PyTorch's kernels cannot run on the emulated device. So each engine that the backend compiles for
the CPU gets a twin on that device, which runs once beside it. cuDNN's heuristics and compiles then
count in the step's time, and a graph that the GPU cannot take fails the rehearsal.
"""

from typing import Any

import opweave as ow
from gpu_check.checks.program import DEVICE

_compile = ow.compile


class _Twins:
    def __init__(self, graph: ow.Graph, **settings: Any) -> None:
        self._engine = _compile(graph, **settings)
        self._twin: ow.Engine | None = _compile(graph, **settings | {"device": DEVICE})

    def __getattr__(self, name: str) -> Any:
        return getattr(self._engine, name)

    def run(self, inputs: list[Any], *arguments: Any, **options: Any) -> list[ow.Array]:
        # A capsule can be used only once.
        arrays = [ow.from_dlpack(each) for each in inputs]
        if self._twin:
            self._twin.run([each.to(DEVICE) for each in arrays])
            ow.synchronize()
            self._twin = None
        return self._engine.run(arrays, *arguments, **options)


def give_engines_a_twin() -> None:
    def compile_both(graph: ow.Graph, **settings: Any) -> Any:
        # Without a device, the backend is only asking whether opweave takes a call.
        return _Twins(graph, **settings) if "device" in settings else _compile(graph, **settings)

    ow.compile = compile_both  # type: ignore[assignment]
