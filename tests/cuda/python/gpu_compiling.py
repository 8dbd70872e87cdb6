"""What the tests of the PyTorch backend on the emulated GPU share."""

from contextlib import contextmanager

import torch
from torch.utils._pytree import tree_leaves
from traffic import Traffic, operator_of, recording


def compiled(model, dynamic=None, **options):
    """Under `strict` unless told otherwise."""
    options = {"strict": True} | options
    return torch.compile(model, backend="opweave", fullgraph=True, dynamic=dynamic, options=options)


@contextmanager
def steps_run():
    """Gives the steps of the programs that engines run in the block."""
    traffic = Traffic()
    with recording(traffic):
        yield traffic.steps


def operators_of(steps):
    return [operator_of(step) for step in steps]


def gradients(function, inputs, device):
    """On the CPU: the outputs, and the inputs' gradients for fixed random ones of the outputs."""
    inputs = [x.detach().to(device).requires_grad_(x.is_floating_point()) for x in inputs]
    outputs = tree_leaves(function(*inputs))
    generator = torch.Generator().manual_seed(1)
    given = [torch.randn(y.shape, generator=generator).to(device, y.dtype) for y in outputs]
    found = torch.autograd.grad(outputs, [x for x in inputs if x.requires_grad], given)
    return [x.detach().cpu() for x in (*outputs, *found)]


def assert_near(got, expected, tolerance):
    """Each tensor is within a fraction of its norm."""
    for a, b in zip(got, expected, strict=True):
        assert a.shape == b.shape
        assert (a.double() - b.double()).norm() <= tolerance * b.double().norm()
