"""What the tests of the PyTorch backend share."""

from collections import Counter
from contextlib import contextmanager

import torch
from torch.testing import assert_close
from torch.utils._pytree import tree_leaves

import opweave as ow
from opweave.torch import report


def compiled(model, dynamic=None, fullgraph=True, mode=None, **options):
    """Under `strict` unless told otherwise."""
    how = {"mode": mode} if mode else {"options": {"strict": True} | options}
    return torch.compile(model, backend="opweave", dynamic=dynamic, fullgraph=fullgraph, **how)


@contextmanager
def counted():
    """Gives what the block added to the counters, and asserts that opweave ran in it."""
    before, added = ow.stats(), {}
    yield added
    added |= {name: n - before[name] for name, n in ow.stats().items()}
    assert added["kernel_runs"] > 0


def ran(function, *arguments, **keywords):
    with counted():
        return function(*arguments, **keywords)


def operators_in(kind=None):
    """The calls in opweave's regions, by names such as "aten.gelu"."""
    regions = [r for graph in report().graphs if kind in (None, graph.kind) for r in graph.regions]
    return Counter(name.rpartition(".")[0] for region in regions for name in region)


def fallen_back():
    return [each.operator for each in report().fallbacks]


def strides_of(tensor):
    """Those that mean something."""
    return [step for n, step in zip(tensor.shape, tensor.stride(), strict=True) if n > 1]


def assert_same(got, expected):
    """In values, dtypes and strides."""
    assert_close(got, expected)
    for a, b in zip(tree_leaves(got), tree_leaves(expected), strict=True):
        if isinstance(a, torch.Tensor) and a.numel():
            assert strides_of(a) == strides_of(b)


def error_of(got, expected):
    return float((got.detach().double() - expected.detach()).norm() / expected.detach().norm())


def gradients(function, *inputs):
    """The outputs, and the inputs' gradients for fixed random ones of the outputs."""
    inputs = [x.detach().clone().requires_grad_(x.is_floating_point()) for x in inputs]
    outputs = tree_leaves(function(*inputs))
    generator = torch.Generator().manual_seed(1)
    losses = [(y * torch.randn(y.shape, generator=generator)).sum() for y in outputs]
    sum(losses).backward()
    return outputs, [x.grad for x in inputs]


def assert_trains_alike(function, fast, *inputs):
    assert_same(ran(gradients, fast, *inputs), gradients(function, *inputs))


def operations_in(programs):
    return Counter(part for steps in programs for s in steps for part in s.operation.split("+"))
