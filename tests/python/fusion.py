"""Compares a function that is compiled with the same function run operator by operator."""

import numpy as np

import opweave as ow

TOLERANCES = {"f64": 1e-12, "f32": 2e-5, "f16": 1e-2}


def normal(*shape, seed=0, dtype=np.float32):
    return np.random.default_rng([seed, *shape]).standard_normal(shape).astype(dtype)


def compiled(function, inputs, weights):
    declared = {name: (array.dtype, array.shape) for name, array in inputs.items()}
    return ow.compile(ow.Graph(lambda arrays: function(**arrays), declared, weights))


def check(engine, function, inputs, weights):
    expected = function(**{name: ow.from_dlpack(a) for name, a in (inputs | weights).items()})
    expected = expected if isinstance(expected, list) else [expected]
    for got, wanted in zip(engine.run(inputs), expected, strict=True):
        tolerance = TOLERANCES[wanted.dtype]
        np.testing.assert_allclose(got.numpy(), wanted.numpy(), rtol=tolerance, atol=tolerance)


def operations(function, inputs, weights=None):
    """The compiled function's operators and epilogue steps, once its answer has been checked."""
    weights = weights or {}
    engine = compiled(function, inputs, weights)
    check(engine, function, inputs, weights)
    steps = [step.operation for step in engine.explain(inputs).steps]
    return [part for step in steps if step != "reorder" for part in step.split("+")]


def check_refit(function, inputs, weights, changes):
    """Fails also if compiling has fixed one of the weights that change."""
    engine = compiled(function, inputs, weights)
    engine.run(inputs)
    engine.refit(changes)
    check(engine, function, inputs, weights | changes)
