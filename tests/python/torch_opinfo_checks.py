"""Runs many samples of an operator through the PyTorch backend as one graph, and compares them."""

import copy
import dataclasses
from collections.abc import Callable
from contextlib import contextmanager
from functools import partial
from typing import Any
from unittest import mock

import torch
from torch import Tensor, fx
from torch._guards import TracingContext, tracing
from torch._subclasses import FakeTensorMode
from torch.fx.experimental.symbolic_shapes import ShapeEnv
from torch.utils._pytree import tree_leaves, tree_map, tree_map_only

import opweave as ow
import opweave.torch
from opweave.torch import decompositions
from opweave.torch.converters import CONVERTERS

#: Where sums round in another order, our error may be this many times PyTorch's own.
ERROR_RATIO = 4
#: Eager's roundings may cancel by luck, so its gradients' error is the worst at these scales.
GAINS = (1, 3, 5)


@dataclasses.dataclass
class Sample:
    function: Callable[..., Any]
    args: tuple
    kwargs: dict = dataclasses.field(default_factory=dict)

    @property
    def tensors(self):
        return tensors_in([self.args, self.kwargs])

    def on(self, tensors):
        """The tensors that it gives, with these in the place of its own."""
        rest = iter(tensors)
        args, kwargs = tree_map_only(Tensor, lambda _: next(rest), (self.args, self.kwargs))
        return tensors_in(self.function(*args, **kwargs))

    def map(self, change):
        return Sample(self.function, *tree_map_only(Tensor, change, (self.args, self.kwargs)))

    def __str__(self):
        def outline(x):
            return f"{x.dtype}{list(x.shape)}/{x.stride()}"

        return str(tree_map_only(Tensor, outline, (self.args, self.kwargs)))


@dataclasses.dataclass
class Outcome:
    inputs: list
    outputs: list
    gradients: list = dataclasses.field(default_factory=list)


def tensors_in(values):
    return [x for x in tree_leaves(values) if isinstance(x, Tensor)]


def fresh(x):
    """With the same strides and offset, in memory of its own."""
    return copy.deepcopy(x.detach()).requires_grad_(x.requires_grad)


def in_float64(sample):
    def widened(x):
        if isinstance(x, Tensor) and x.is_floating_point():
            return x.detach().double().requires_grad_(x.requires_grad)
        return torch.float64 if isinstance(x, torch.dtype) and x.is_floating_point else x

    return Sample(sample.function, *tree_map(widened, (sample.args, sample.kwargs)))


def shared_inputs(output, inputs):
    return [i for i, x in enumerate(inputs) if torch._C._is_alias_of(output, x)]


def cotangent(output):
    """Exact in every dtype, and the same for every output of a shape."""
    eighths = torch.randint(-16, 17, output.shape, generator=torch.Generator().manual_seed(0))
    return torch.empty_like(output).copy_(eighths / 8)


def differentiate(outcomes, gain=1):
    """Says whether any gradient has elements of its own."""
    outputs = [x for each in outcomes for x in each.outputs if x.requires_grad]
    leaves = [x for each in outcomes for x in each.inputs if x.requires_grad]
    given = [cotangent(x).mul_(gain) for x in outputs]
    found = torch.autograd.grad(outputs, leaves, given, allow_unused=True) if outputs else ()
    by_leaf = {id(x): grad for x, grad in zip(leaves, found, strict=False) if grad is not None}
    for each in outcomes:
        own = [x for x in each.inputs if x.requires_grad]
        each.gradients = [by_leaf.get(id(x), torch.zeros_like(x)) for x in own]
    return any(x.numel() and not shared_inputs(x, given) for x in by_leaf.values())


def run_eagerly(sample, gain=1):
    inputs = [fresh(x) for x in sample.tensors]
    outcome = Outcome(inputs, sample.on(inputs))
    copied = [i for i, x in enumerate(outcome.outputs) if x._is_view() or shared_inputs(x, inputs)]
    outcome.outputs += [outcome.outputs[i].clone() for i in copied]
    differentiate([outcome], gain)
    return outcome, copied


def call_all(samples, copied, tensors):
    """PyTorch makes a view that is an output. For the copy of one, an engine has to make it."""
    rest, results = iter(tensors), []
    for sample, views in zip(samples, copied, strict=True):
        outputs = sample.on([next(rest) for _ in sample.tensors])
        results += outputs + [outputs[i].clone() for i in views]
    return results


def compiled(function, inputs, strict, symbolic):
    """Hands the backend what Dynamo would, with an input for each symbol, in much less time."""
    mode = FakeTensorMode(shape_env=ShapeEnv(), allow_non_fake_inputs=True)
    fakes = [mode.from_tensor(x, static_shapes=not symbolic) for x in inputs]
    sizes = [n for x in fakes for n in (*x.shape, *x.stride(), x.storage_offset())]
    sizes = {n.node.expr: n for n in sizes if isinstance(n, torch.SymInt) and n.node.expr.is_Symbol}
    examples = [*sizes.values(), *fakes]
    graph = fx.Graph()
    nodes = [graph.placeholder(f"x{i}") for i in range(len(examples))]

    def body(*tensors):
        return function(tensors)

    graph.output(graph.call_function(body, tuple(nodes[len(sizes) :])))
    with tracing(TracingContext(mode)):
        made = opweave.torch.backend(
            fx.GraphModule({}, graph), examples, options={"strict": strict}
        )
    return partial(made, *[n.node.hint for n in sizes.values()])


def work_done():
    stats = ow.stats()
    return stats["kernel_runs"] + stats["copy_back"] + stats["reorders"]


def run_compiled(samples, expected, strict, symbolic):
    inputs = [[fresh(x) for x in sample.tensors] for sample in samples]
    flat = tensors_in(inputs)
    together = partial(call_all, samples, [copied for _, copied in expected])
    opweave.torch.report(clear=True)
    function = compiled(together, flat, strict, symbolic)
    before = work_done()
    results = iter(function(*flat))
    between = work_done()
    outcomes = [
        Outcome(own, [next(results) for _ in eager.outputs])
        for own, (eager, _) in zip(inputs, expected, strict=True)
    ]
    if strict and any(x.numel() for each in outcomes for x in each.outputs):
        assert between > before, "opweave did not run"
    if differentiate(outcomes) and strict and opweave.torch.report().graphs[-1].regions:
        assert work_done() > between, "opweave did not run backward"
    return outcomes


def truth_and_error(sample, part, i):
    """The answer in float64, and how far eager's is from it."""

    def answer(sample, gain):
        return getattr(run_eagerly(sample, gain)[0], part)[i].detach().double() / gain

    truth = answer(in_float64(sample), 1)
    errors = [answer(sample, gain) - truth for gain in (GAINS if part == "gradients" else [1])]
    return truth, torch.stack(errors).abs().nan_to_num(0, 0).max()


def assert_values(ours, theirs, measure):
    """Within PyTorch's usual tolerance, or else about as near to float64's answer as PyTorch is."""
    try:
        torch.testing.assert_close(ours, theirs, equal_nan=True)
    except AssertionError:
        if not ours.is_floating_point() or ours.dtype == torch.float64:
            raise
        truth, error = measure()
        tolerance = torch.testing._comparison.default_tolerances(ours)
        far = ~torch.isclose(ours, theirs, *tolerance, equal_nan=True)
        far &= ~torch.isclose(ours, truth.to(ours.dtype), *tolerance, equal_nan=True)
        if not ((ours - truth).abs()[far] <= ERROR_RATIO * error).all():
            raise


def long_strides(x):
    return [step for n, step in zip(x.shape, x.stride(), strict=True) if n > 1 and x.numel()]


def traced(sample):
    """PyTorch's fake results. Where their strides are not eager's, a graph's views rely on them."""
    with FakeTensorMode(allow_non_fake_inputs=True) as mode:
        return sample.on([mode.from_tensor(x) for x in sample.tensors])


def assert_same(sample, ours, theirs):
    for i, (a, b) in enumerate(zip(ours.outputs, theirs.outputs, strict=True)):
        assert (a.dtype, a.shape) == (b.dtype, b.shape), f"{a.dtype}{a.shape}, {b.dtype}{b.shape}"
        # Eager's scatters keep their input's gaps, but a new result of ours has none.
        if not b._is_view() and not shared_inputs(b, theirs.inputs) and a.stride() != b.stride():
            b = torch.empty_like(b)
        if long_strides(a) != long_strides(b):
            is_as_traced = long_strides(a) in map(long_strides, traced(sample)[i : i + 1])
            assert is_as_traced, f"strides {a.stride()}, not {b.stride()}"
        assert shared_inputs(a, ours.inputs) == shared_inputs(b, theirs.inputs), "aliases differ"
    for part in ("outputs", "inputs", "gradients"):
        for i, pair in enumerate(zip(getattr(ours, part), getattr(theirs, part), strict=True)):
            try:
                assert_values(
                    *[x.detach() for x in pair], partial(truth_and_error, sample, part, i)
                )
            except AssertionError as error:
                raise AssertionError(f"{part}[{i}]: {error}") from None


def check(samples, *, symbolic=False):
    """Gives the calls that fell back. Without any, the samples have run under `strict`."""
    expected = [run_eagerly(sample) for sample in samples]
    try:
        outcomes = run_compiled(samples, expected, True, symbolic)
    except ow.Error as error:
        if error.code != "strict":
            raise
        outcomes = run_compiled(samples, expected, False, symbolic)
    failures = []
    for sample, ours, (theirs, _) in zip(samples, outcomes, expected, strict=True):
        try:
            assert_same(sample, ours, theirs)
        except AssertionError as error:
            failures.append(f"{sample}: {' '.join(str(error).split())}")
    assert not failures, f"{len(failures)} of {len(samples)} differ\n" + "\n".join(failures[:10])
    return opweave.torch.report().fallbacks


@contextmanager
def recording(reached):
    """Adds to a set each overload that a converter, a stand-in or a decomposition took."""

    def noting(operator, function):
        def call(*args, **kwargs):
            result = function(*args, **kwargs)
            if result is not None and result is not NotImplemented:
                reached.add(operator)
            return result

        return call

    def noted(tracer, original=decompositions.Tracer.decompositions):
        return {op: noting(op, how) for op, how in original(tracer).items()}

    converters = {
        op: dataclasses.replace(each, function=noting(op, each.function))
        for op, each in CONVERTERS.items()
    }
    with (
        mock.patch.dict(CONVERTERS, converters),
        mock.patch.dict(
            decompositions.STAND_INS,
            {op: noting(op, f) for op, f in decompositions.STAND_INS.items()},
        ),
        mock.patch.object(decompositions.Tracer, "decompositions", noted),
    ):
        yield
