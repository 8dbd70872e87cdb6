"""The reference backend, the judge of all kernels, against PyTorch and finite differences."""

import copy

import numpy as np
import pytest
import torch

import opweave as ow
import peers
from cases import CASES, OPERATORS

FOR_TORCH = [case for case in CASES if case.spec.get("torch", True)]


@pytest.fixture(autouse=True)
def reference():
    with ow.Context(only="reference"):
        yield


def as_tuple(results):
    return tuple(results) if isinstance(results, tuple | list) else (results,)


def run(op, arguments):
    """On copies, because some operators update their inputs."""
    saved = {"saved": True} if OPERATORS[op].saves else {}
    results = as_tuple(getattr(ow, op)(**copy.deepcopy(arguments), **saved))
    return [None if result is None else torch.from_dlpack(result) for result in results]


def to_torch(value):
    if isinstance(value, list):
        return [to_torch(item) for item in value]
    return None if value is None else torch.tensor(value)


def assert_same(actual, expected, name):
    torch.testing.assert_close(
        actual, expected, rtol=1e-10, atol=1e-10, equal_nan=True, msg=lambda m: f"{name}: {m}"
    )


def gradients(case, inputs):
    """A random gradient of the result, and from it the backward operator's for each input."""
    forward, backward = OPERATORS[case.op], OPERATORS[f"{case.op}_backward"]
    results = [None if r is None else r.numpy() for r in run(case.op, inputs | case.options)]
    grad = np.asarray(np.random.default_rng(2).uniform(-2, 2, results[0].shape))
    known = inputs | dict(zip(forward.outputs, results, strict=False)) | case.options
    known |= {f"{name}_shape": x.shape for name, x in inputs.items() if isinstance(x, np.ndarray)}
    known |= {"grad": grad, "result": results[0]}
    arguments = {
        name: known[name] for name in [*backward.inputs, *backward.options] if name in known
    }
    named = zip(backward.outputs, run(backward.name, arguments), strict=True)
    found = {name.removeprefix("grad_"): value for name, value in named}
    return grad, {
        name: value
        for name, value in found.items()
        if inputs[name] is not None and value is not None
    }


def test_every_forward_operator_has_a_case_for_pytorch():
    forward = {name for name in OPERATORS if not name.endswith("_backward")}
    # `elementwise` takes a function in place of inputs and options, and so has the next test.
    assert {case.op for case in FOR_TORCH} | {"elementwise"} == forward


def test_an_elementwise_program_matches_pytorch():
    def ours(x, s, n):
        y = ow.where(ow.greater(x, 0), ow.mul(x, s), ow.sub(ow.exp(x), 1))
        return [y, ow.add(ow.cast(ow.mul(ow.clamp(y, max=1.5), 40), "s8"), n)]

    def theirs(x, s, n):
        y = torch.where(x > 0, x * s, x.exp() - 1)
        return [y, (y.clamp(max=1.5) * 40).to(torch.int8) + n]

    random = np.random.default_rng(0)
    inputs = random.normal(size=(5, 9)), random.random(9), np.full((5, 1), 100, np.int8)
    expected = theirs(*map(torch.tensor, inputs))
    for index, result in enumerate(ow.elementwise(ours, *inputs)):
        assert_same(torch.from_dlpack(result), expected[index], f"output {index}")


@pytest.mark.parametrize("case", FOR_TORCH, ids=str)
def test_forward_matches_pytorch(case):
    inputs = case.inputs()
    tensors = {name: to_torch(value) for name, value in inputs.items()}
    expected = as_tuple(peers.find(case.op)(**tensors, **case.options))
    actual = run(case.op, inputs | case.options)
    for index, (ours, theirs) in enumerate(zip(actual, expected, strict=True)):
        assert_same(ours, theirs, f"output {index}")


@pytest.mark.parametrize("case", [c for c in FOR_TORCH if c.has_backward], ids=str)
def test_backward_matches_pytorch(case):
    inputs = case.inputs()
    grad, actual = gradients(case, inputs)
    tensors = {name: to_torch(value) for name, value in inputs.items()}
    leaves = [tensors[name].requires_grad_() for name in actual]
    result = as_tuple(peers.find(case.op)(**tensors, **case.options))[0]
    expected = torch.autograd.grad(result, leaves, torch.tensor(grad), materialize_grads=True)
    for (name, ours), theirs in zip(actual.items(), expected, strict=True):
        assert_same(ours, theirs, name)


@pytest.mark.parametrize(
    "case", [c for c in CASES if c.has_backward and c.spec.get("smooth", True)], ids=str
)
def test_backward_matches_finite_differences(case):
    inputs = case.inputs()
    grad, actual = gradients(case, inputs)
    random, step = np.random.default_rng(3), 1e-6
    for name, gradient in actual.items():
        direction = random.uniform(-1, 1, inputs[name].shape)
        ahead, behind = (
            run(case.op, inputs | case.options | {name: np.asarray(inputs[name] + d * direction)})[
                0
            ]
            for d in (step, -step)
        )
        slope = np.sum((ahead - behind).numpy() * grad) / (2 * step)
        assert np.sum(gradient.numpy() * direction) == pytest.approx(slope, rel=1e-6, abs=1e-6), (
            name
        )
