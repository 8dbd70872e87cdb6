"""Runs one of the programs that use PyTorch, in a rehearsal.

usage: python -m gpu_check.checks.emulated MODULE [ARGUMENT...]

The tests' package `emulated_torch` gives PyTorch CUDA tensors on the emulated device. This adds
stand-ins for what only the check uses, so that its programs run the same lines as on a GPU.
"""

import runpy
import sys
from functools import partial
from typing import Any

import emulated_torch
from emulated_torch import kernels, machine

# isort: split
import torch
from torch._decomp import decomposition_table
from torch.nn.attention import SDPBackend

aten = torch.ops.aten
_OVERRIDES = torch.library.Library("aten", "IMPL")


class _Event:
    """Every interval is long, so that a race repeats nothing."""

    def __init__(self, enable_timing: bool) -> None:
        pass

    def record(self) -> None:
        pass

    def synchronize(self) -> None:
        torch.cuda.synchronize()

    def elapsed_time(self, _: "_Event") -> float:
        return 1000


def _clone(storage: torch.UntypedStorage) -> torch.UntypedStorage:
    """`deepcopy` would ask CUDA's own allocator."""
    whole = torch.empty(0, dtype=torch.uint8, device=storage.device)
    return whole.set_(storage, 0, (storage.nbytes(),), (1,)).clone().untyped_storage()


def _run_on_the_cpu(operator: Any, dispatch_key: str) -> None:
    _OVERRIDES.impl(operator, partial(kernels._elsewhere, operator), dispatch_key)


def _batch_norm(x: Any, scale: Any, bias: Any, mean: Any, variance: Any, *rest: Any) -> Any:
    """Only this form declares that it writes the statistics, so they come back from the CPU."""
    statistics = () if mean is None else (mean, variance)
    return aten._native_batch_norm_legit(x, scale, bias, *statistics, *rest)


def _run_eager_pytorch_on_the_cpu() -> None:
    """Some operators, such as cuDNN's, have no kernel on the CPU, where the emulation runs them."""
    _run_on_the_cpu(aten.convolution.default, "CUDA")
    backward = aten._fused_rms_norm_backward.default
    if not backward.has_kernel_for_dispatch_key(torch.DispatchKey.CPU):
        _OVERRIDES.impl(backward, decomposition_table[backward], "CPU")
    # A dry run needs only shapes. It keeps cuDNN's operators, since a GPU's traces have them too.
    if not machine.get("dry"):
        torch.backends.cudnn.enabled = False
        emulated_torch.choose_attention(SDPBackend.MATH)
        _run_on_the_cpu(aten.lstm.input, "AutogradCUDA")
        _OVERRIDES.impl(aten.native_batch_norm.default, _batch_norm, "AutogradCUDA")


if __name__ == "__main__":
    _run_eager_pytorch_on_the_cpu()
    torch.UntypedStorage.clone = _clone
    torch.cuda.default_stream = torch.cuda.current_stream
    torch.cuda.Event = _Event
    torch.cuda._sleep = lambda cycles: None
    torch.cuda.empty_cache = lambda: None
    # Triton needs a GPU. This backend traces as Inductor does, and generates no code.
    torch.compile = partial(torch.compile, backend="aot_eager")
    runpy.run_module(sys.argv.pop(1), run_name="__main__")
