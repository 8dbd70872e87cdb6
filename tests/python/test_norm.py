"""What the cases of the norms cannot express: known values, errors, and sizes that take threads."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal

import opweave as ow
import peers
from cases import OPERATORS

LAYOUTS = ["nchw", "nhwc", "nChw8c"]
CENTERED = ["batch_norm_training", "layer_norm", "group_norm", "instance_norm"]


def ones(*shape):
    return np.ones(shape, np.float32)


def first(results):
    return results[0] if isinstance(results, tuple) else results


def as_torch(array):
    return torch.from_dlpack(array.to_layout("row_major"))


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("op", CENTERED)
def test_statistics_are_accurate_far_from_zero(op, layout):
    x = ow.from_dlpack(ones(2, 3, 2, 1) * np.arange(40000, 40004, dtype=np.float32))
    y = first(getattr(ow, op)(x.to_layout(layout)))
    assert_allclose(y.numpy(), ones(2, 3, 2, 1) * [-1.3416, -0.4472, 0.4472, 1.3416], atol=1e-4)


def test_squares_do_not_overflow():
    x = np.array([-3e30, 3e30], np.float32)
    assert_allclose(ow.layer_norm(x).numpy(), [-1, 1], rtol=1e-6)
    assert_allclose(ow.rms_norm(x).numpy(), [-1, 1], rtol=1e-6)


def test_rms_norm_has_the_default_epsilon_of_pytorch():
    for dtype in (torch.float32, torch.bfloat16, torch.float64):
        x = torch.full((2,), 1e-4, dtype=dtype)
        torch.testing.assert_close(as_torch(ow.rms_norm(x)), torch.rms_norm(x, [2]))


# Between them: threads with jobs of their own and as a team, lines longer than a tile, rows wider
# than one, groups that cross blocks, and padding.
LARGE = [
    ("batch_norm", (3, 12, 61, 67), {}),
    ("batch_norm_training", (3, 12, 61, 70), {}),
    ("batch_norm_training", (5, 1, 400, 401), {}),
    ("batch_norm_training", (8, 4100, 1, 2), {}),
    ("group_norm", (1, 12, 61, 70), {"groups": 4}),
    ("group_norm", (3, 48, 20, 21), {"groups": 4}),
    ("instance_norm", (2, 9, 61, 70), {}),
    ("layer_norm", (3, 12, 7, 301), {}),
    ("layer_norm", (1, 16, 61, 70), {"axis": 1}),
    ("rms_norm", (1, 16, 61, 70), {"axis": 2}),
    ("lrn", (2, 12, 31, 33), {"alpha": 1e-7}),
]


def large_inputs(op, shape, options, dtype):
    random = torch.Generator().manual_seed(1)
    # A half type has no digits to spare for an offset.
    center = 40000 if dtype == torch.float32 else 3
    parameter = shape[options["axis"] :] if "axis" in options else shape[1:2]
    inputs = {name: torch.rand(parameter, generator=random) + 1 for name in OPERATORS[op].inputs}
    if "mean" in inputs:
        inputs["mean"] += center
    grad, x = torch.randn(2, *shape, generator=random)
    return grad.to(dtype), inputs | {"x": (x + center).to(dtype)}


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=["f32", "bf16"])
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(("op", "shape", "options"), LARGE, ids=str)
def test_large_inputs_match_pytorch_in_place_on_two_threads(op, shape, options, layout, dtype):
    forward, backward = OPERATORS[op], OPERATORS[f"{op}_backward"]
    options = forward.options | options
    grad, inputs = large_inputs(op, shape, options, dtype)
    wide = {name: value.double() for name, value in inputs.items()}
    leaves = [wide[name.removeprefix("grad_")].requires_grad_() for name in backward.outputs]
    expected = peers.find(op)(**wide, **options)
    expected = expected if isinstance(expected, tuple) else (expected,)
    expected += torch.autograd.grad(expected[0], leaves, grad.double())

    def run(definition, target, known, **more):
        """Over a copy of the input `target`."""
        place = ow.from_dlpack(known[target].clone()).to_layout(layout)
        names = [*definition.inputs, *definition.options]
        arguments = {name: (known | {target: place})[name] for name in names}
        others = len(definition.outputs) - 1
        out = (place, *[None] * others) if others else place
        with ow.Context(threads=2, only="highway"):
            results = getattr(ow, definition.name)(**arguments, **more, out=out)
            assert ow.stats()["in_place"] == (3 if "running_mean" in arguments else 1)
        return results if others else (results,)

    actual = run(forward, "x", inputs | options, **({"saved": True} if forward.saves else {}))
    known = inputs | options | dict(zip(forward.outputs, actual, strict=True))
    x = ow.from_dlpack(inputs["x"]).to_layout(layout)
    actual += run(backward, "grad", known | {"grad": grad, "x": x})
    for name, ours, theirs in zip(
        [*forward.outputs, *backward.outputs], map(as_torch, actual), expected, strict=True
    ):
        torch.testing.assert_close(
            ours.double(),
            theirs.detach(),
            rtol=torch.finfo(ours.dtype).eps,
            atol=1e-6 * theirs.abs().max().item(),
            msg=lambda message, name=name: f"{name}: {message}",
        )


def test_a_new_momentum_builds_no_new_plan():
    x, mean, variance = np.array([[1], [3]], np.float32), 0 * ones(1), 0 * ones(1)
    with ow.Context():
        ow.batch_norm_training(x, mean, variance, momentum=0.5)
        builds = ow.stats()["plan_builds"]
        ow.batch_norm_training(x, mean, variance, momentum=0.25)
        assert ow.stats()["plan_builds"] == builds
    assert_array_equal([mean, variance], [[1.25], [1.25]])


def test_statistics_are_f32_and_gradients_have_the_dtypes_of_their_parameters():
    x = ones(2, 3).astype(np.float16)
    y, mean, rstd = ow.layer_norm(x, saved=True)
    assert [a.dtype for a in (y, mean, rstd)] == ["f16", "f32", "f32"]
    for scale, bias, dtypes in [
        (None, None, ["f16", "f16", "f16"]),
        (ones(3), None, ["f16", "f32", "f32"]),
        (None, ones(3), ["f16", "f16", "f32"]),
    ]:
        assert [a.dtype for a in ow.layer_norm_backward(x, x, mean, rstd, scale, bias)] == dtypes


X = ones(2, 4, 3)


@pytest.mark.parametrize(
    ("call", "code", "message"),
    [
        (lambda: ow.layer_norm(X.astype(np.int32)), "dtype", "layer_norm: x has dtype i32"),
        (lambda: ow.layer_norm(X, ones(4)), "shape", r"scale has shape \[4\], expected \[3\]"),
        (lambda: ow.layer_norm(X, None, np.ones(3)), "dtype", "bias has dtype f64"),
        (lambda: ow.layer_norm(X, axis=3), "invalid_argument", "axis is 3"),
        (lambda: ow.rms_norm(X, epsilon=-1.0), "invalid_argument", "epsilon is -1"),
        (lambda: ow.group_norm(X, groups=3), "invalid_argument", "divisor of the 4 channels"),
        (lambda: ow.group_norm(X, groups=0), "invalid_argument", "groups is 0"),
        (lambda: ow.instance_norm(ones(2, 4)), "shape", "expected 3 to 8 axes"),
        (lambda: ow.batch_norm(ones(4), ones(4), ones(4)), "shape", "expected 2 to 8 axes"),
        (lambda: ow.batch_norm_training(X, ones(3)), "shape", "running_mean has shape"),
        (lambda: ow.batch_norm_training(ones(1, 4), ones(4), ones(4)), "shape", "more than one"),
        (lambda: ow.batch_norm_training(X, momentum=np.nan), "invalid_argument", "momentum is"),
        (lambda: ow.rms_norm_backward(X, X, ones(2, 4)), "shape", r"expected \[2, 4, 1\]"),
        (lambda: ow.rms_norm_backward(X[0], X, ones(2, 4, 1)), "shape", "grad has shape"),
        (lambda: ow.lrn(X, size=0), "invalid_argument", "size is 0"),
        (lambda: ow.lrn(X, beta=np.inf), "invalid_argument", "beta is inf"),
        (lambda: ow.lrn_backward(X[:1], X), "shape", "grad has shape"),
    ],
)
def test_bad_input_gets_an_error(call, code, message):
    with pytest.raises(ow.Error, match=message) as caught:
        call()
    assert caught.value.code == code
