"""Counts the launches and the bytes of whole models on the dry emulated H100.

docs/cuda-traffic.md explains the method, and print_traffic.py prints its table.
"""

import math
import re
from contextlib import contextmanager
from dataclasses import dataclass, field
from unittest import mock

import torch
from emulated_torch import machine
from workloads import WORKLOADS

import opweave as ow
from opweave.torch import report
from opweave.torch.conversion import value_of
from opweave.torch.region import Region
from opweave.torch.support import tensors_in
from opweave.torch.tensors import DTYPES

#: The operators with work for tensor cores, by their names in PyTorch's graphs and in opweave.
_THEIR_PRODUCTS = {"mm", "addmm", "bmm", "convolution", "attention"}
_OUR_PRODUCTS = {"matmul", "linear", "conv", "attention"}
#: These read only the elements that they give, and those write only the elements that they take.
_GATHERS = {"embedding", "index", "index_select", "gather"}
_SCATTERS = {"index_copy", "index_put", "scatter"}


def elements_of(shape, strides):
    """A broadcast axis counts once."""
    return math.prod(n for n, step in zip(shape, strides, strict=True) if step or not n)


def bytes_of(operand):
    dtype, shape, strides = operand
    return elements_of(shape, strides) * DTYPES[dtype].itemsize


def operator_of(step):
    return step.operation.split("+")[0]


def is_product(step):
    return operator_of(step).removesuffix("_backward") in _OUR_PRODUCTS


def _passes_after(step):
    """How many passes of ours go over a vendor's result, for what its epilogue cannot do."""
    if found := re.search(r"passes after it: (\d+)", step.detail):
        return int(found[1])
    epilogue = set(step.operation.split("+")[1:]) - {"add", "cast"}
    return step.kernel.startswith("cublaslt.") and any(x not in step.detail for x in epilogue)


def bytes_moved_by(step):
    reads, writes = [*map(bytes_of, step.reads)], sum(map(bytes_of, step.writes))
    if operator_of(step) in _GATHERS:
        return sum(reads) - max(reads) + 2 * writes
    if operator_of(step) in _SCATTERS and step.action == "in_place":
        return 2 * (sum(reads) - max(reads))
    return sum(reads) + writes + 2 * writes * _passes_after(step)


def _floor_of(node):
    """The least launches and bytes for a call of PyTorch's graph."""
    name = getattr(node.target, "_opname", "")
    if name.removesuffix("_backward") not in _THEIR_PRODUCTS:
        return 0, 0
    results = tensors_in(value_of(node))
    tensors = [*tensors_in(node.args), *results]
    size = sum(elements_of(x.shape, x.stride()) * x.itemsize for x in tensors)
    # The gradients of a convolution's input and of its weights are a product each.
    return (sum(node.args[-1][:2]) if name == "convolution_backward" else 1), size


@dataclass
class Traffic:
    """One warm step of a model."""

    #: The steps of the engines' programs, in the order of their runs.
    steps: list = field(default_factory=list)
    least_launches: int = 0
    least_bytes: int = 0
    #: The calls that stayed in PyTorch.
    fallbacks: list = field(default_factory=list)
    #: opweave's counters for the first step and for the warm one, and the device's for the latter.
    cold: dict = field(default_factory=dict)
    warm: dict = field(default_factory=dict)
    device: dict = field(default_factory=dict)

    @property
    def bytes(self):
        return sum(map(bytes_moved_by, self.steps))


@contextmanager
def recording(traffic):
    run, call = ow.Engine.run, Region.__call__

    def recording_run(engine, inputs, out, **more):
        inputs, out = [[ow.from_dlpack(x) for x in each] for each in (inputs, out)]
        traffic.steps += engine.explain(inputs, out=out).steps
        return run(engine, inputs, out, **more)

    def recording_call(region, *arguments):
        for launches, size in map(_floor_of, region._outline.nodes):
            traffic.least_launches += launches
            traffic.least_bytes += size
        return call(region, *arguments)

    with (
        mock.patch.object(ow.Engine, "run", recording_run),
        mock.patch.object(Region, "__call__", recording_call),
    ):
        yield


def measure(name, dtype, is_deep=False, **options):
    torch.compiler.reset()
    report(clear=True)
    traffic = Traffic()
    # opweave counts for each thread, so the backward pass stays on this one.
    with machine.dry(), ow.Context(), torch.autograd.set_multithreading_enabled(False):
        step = WORKLOADS[name].make(dtype, is_deep, options)
        step()
        traffic.cold = ow.stats()
        ow.reset_stats()
        with machine.counted() as traffic.device:
            step()
        traffic.warm = ow.stats()
        with recording(traffic):
            step()
        traffic.fallbacks = report().fallbacks
        del step
        torch.compiler.reset()
        ow.synchronize()
    return traffic


def describe(step):
    def listed(operands):
        return ", ".join(f"{dtype}{list(shape)}" for dtype, shape, _ in operands)

    where = f"{step.kernel} ({step.detail})" if step.detail else step.kernel
    return (
        f"{step.name}: {step.operation}({listed(step.reads)}) -> {listed(step.writes)} on {where}"
    )
