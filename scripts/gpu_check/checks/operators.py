"""Races single operators against eager PyTorch and Inductor, all with default settings.

The entrants have the same operands and the same stream, allocate their own results and sum in f32.
The target is to be level with eager PyTorch. A wrong result fails, and a missed target does not.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch

import opweave as ow
from gpu_check.checks import operator_entries as entries
from gpu_check.checks import race
from gpu_check.checks.operator_entries import Entry, array
from gpu_check.checks.program import DEVICE, figure, main, require

#: Each mode's dtype, its precision policy, and the relative L2 error allowed between the entrants.
MODES = {
    "f32": (torch.float32, "f32", 1e-4),
    "tf32": (torch.float32, "tf32", 2e-3),
    "f16": (torch.float16, "f32", 3e-3),
    "bf16": (torch.bfloat16, "f32", 2e-2),
}
Group = Callable[[torch.dtype], Iterator[Entry]]
#: Each group in each of its modes has a process, and those must not outnumber the cores.
GROUPS: dict[Group, list[str]] = {
    entries.convolutions: ["f32", "tf32", "f16", "bf16"],
    entries.matmuls: ["f32", "tf32", "bf16"],
    entries.attention: ["f32", "f16", "bf16"],
    entries.elementwise: ["f32", "bf16"],
    entries.norms: ["f32", "bf16"],
    entries.recurrent: ["f32", "f16"],
}
#: These groups also race a copy of as many bytes as they must read and write.
MEMORY_BOUND = (entries.elementwise, entries.norms)
_TURN_SECONDS = 0.004
#: The end of the step is kept for timing.
_PREPARED_BY = race.DEADLINE - 45


@dataclass
class Field:
    """An entry's entrants, once they have agreed."""

    name: str
    runs: dict[str, race.Run]
    kernel: str
    #: The bytes of its operands and results.
    traffic: int


def _listed(results: Any) -> list[Any]:
    return list(results) if isinstance(results, tuple | list) else [results]


def _set_up_pytorch(precision: str) -> None:
    torch.manual_seed(0)
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = precision == "tf32"
    torch.backends.cuda.matmul.allow_fp16_reduced_precision_reduction = False
    torch.backends.cuda.matmul.allow_bf16_reduced_precision_reduction = False
    # To Dynamo, all partial functions are one function that is compiled again and again.
    torch._dynamo.config.recompile_limit = 64


def _prepare(entry: Entry, tolerance: float) -> Field:
    operands = [array(each) for each in entry.operands]
    ours = partial(entry.op, *operands, **entry.options)
    expected = _listed(entry.peer())
    for result, wanted in zip(_listed(ours())[: len(expected)], expected, strict=True):
        error = race.relative_error([torch.from_dlpack(result)], [wanted])
        require(error <= tolerance, f"it differs from PyTorch by a relative error of {error:.2g}")
    tensors = [each for each in (*entry.operands, *expected) if isinstance(each, torch.Tensor)]
    kernel = ow.explain(entry.op, *operands, **entry.options).kernel
    runs: dict[str, race.Run] = {"opweave": ours, "eager": entry.peer}
    return Field(entry.name, runs, kernel, sum(each.nbytes for each in tensors))


def _time(field: Field, mode: str, races_a_copy: bool) -> None:
    runs = dict(field.runs)
    if races_a_copy:
        shape = (2, field.traffic // 32 * 16)
        source, target = torch.randint(256, shape, dtype=torch.uint8, device=DEVICE)
        runs["copy"] = partial(target.copy_, source)
    seconds = race.median_seconds(runs, _TURN_SECONDS, hides_the_host=True)
    ours = seconds["opweave"]
    figure(
        text=f"{mode} {field.name}: {1e6 * ours:.0f} us, {race.in_words(seconds)}",
        margin=race.LEVEL * seconds["eager"] / ours,
        seconds=seconds,
        kernel=field.kernel,
        timing_seconds=race.timing_seconds(len(runs), _TURN_SECONDS),
    )


def run(group: Group, mode: str) -> None:
    dtype, precision, tolerance = MODES[mode]
    _set_up_pytorch(precision)
    ready: list[tuple[Entry, Field]] = []
    failures = []
    with ow.Context(precision=precision, cache_dir=""):
        with race.preparing(_PREPARED_BY):
            for entry in group(dtype):
                try:
                    ready.append((entry, _prepare(entry, tolerance)))
                except Exception as error:
                    failures.append(f"{entry.name}: {error}")
            for entry, field in ready:
                if entry.is_fusible:
                    compiled = torch.compile(entry.peer, dynamic=False)
                    if race.inductor_compiles(compiled, _PREPARED_BY):
                        field.runs["Inductor"] = compiled
        with race.alone():
            for _, field in ready:
                _time(field, mode, group in MEMORY_BOUND)
        ow.synchronize()
    require(not failures, "\n".join(failures))


if __name__ == "__main__":
    main(
        {
            f"Operators.{group.__name__}/{mode}": partial(run, group, mode)
            for group, modes in GROUPS.items()
            for mode in modes
        }
    )
