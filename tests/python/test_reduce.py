"""Reductions and cumulative sums at sizes that take several tiles and threads, and their errors."""

import itertools

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal

import opweave as ow
import peers

pytestmark = pytest.mark.usefixtures("fast_kernels")

EVERY_SET_OF_AXES = [c for n in range(1, 5) for c in itertools.combinations(range(4), n)]


@pytest.fixture(params=[2, 3], ids="{}_threads".format)
def fast_kernels(request):
    with ow.Context(threads=request.param, only="highway"):
        yield


def uniform(shape, low=-1, high=1):
    return np.random.default_rng(0).uniform(low, high, shape).astype(np.float32)


@pytest.mark.parametrize("op", ["sum", "mean", "prod", "variance", "min", "argmax"])
@pytest.mark.parametrize("layout", ["nchw", "nhwc", "nChw8c"])
def test_every_set_of_axes_matches_pytorch(op, layout):
    x = uniform((3, 21, 41, 43), 0.99, 1.01).round(4)  # Rounded, so that there are ties.
    laid_out = ow.from_dlpack(x).to_layout(layout)
    for axes in EVERY_SET_OF_AXES:
        expected = peers.find(op)(torch.tensor(x).double(), axes, keep_dims=False)
        assert_allclose(getattr(ow, op)(laid_out, axes=axes).numpy(), expected, 2e-7, err_msg=axes)


@pytest.mark.parametrize("op", ["prod", "variance", "max"])
@pytest.mark.parametrize("axes", [0, 1, None])
def test_large_gradients_match_pytorch(op, axes):
    x = uniform((71, 1500), 0.99, 1.01).round(3)
    leaf = torch.tensor(x).double().requires_grad_()
    result = peers.find(op)(leaf, axes, keep_dims=False)
    grad = np.asarray(uniform(result.shape))
    result.backward(torch.tensor(grad))
    actual = getattr(ow, f"{op}_backward")(grad, x, axes=axes)
    assert_allclose(actual.numpy(), leaf.grad, rtol=1e-6, atol=1e-14)


@pytest.mark.parametrize("shape", [(100_003,), (9001, 13), (101, 1100)])
@pytest.mark.parametrize("exclusive", [False, True])
@pytest.mark.parametrize("reverse", [False, True])
def test_large_cumsum_in_place(shape, exclusive, reverse):
    x = uniform(shape)
    expected = peers.find("cumsum")(torch.tensor(x).double(), 0, exclusive, reverse)
    ow.cumsum(x, axis=0, exclusive=exclusive, reverse=reverse, out=x)
    assert_allclose(x, expected, rtol=2e-7, atol=1e-10)


def test_sums_of_tens_of_millions_do_not_stall():
    """A float that has reached 2^24 no longer grows by ones."""
    count = 2**25
    ones = np.ones(count + 4, np.float32)
    assert ow.sum(ones).numpy() == count + 4
    assert ow.cumsum(ones, out=ones).numpy()[-1] == count + 4
    columns = torch.full((1, 2), 0.1).expand(count, 2)
    assert_array_equal(ow.mean(columns, axes=0).numpy(), np.float32([0.1, 0.1]))


def test_halves_are_rounded_once():
    assert ow.mean(np.full(5000, 60000, np.float16)).numpy() == 60000
    assert ow.cumsum(np.ones(5000, np.float16)).numpy()[-1] == 5000


def test_variance_far_from_zero():
    x = np.float32([0, 1, 2, 3]) + 2**23
    assert ow.variance(x, correction=0).numpy() == 1.25
    assert_array_equal(
        ow.variance_backward(np.ones((), np.float32), x, correction=2).numpy(),
        [-1.5, -0.5, 0.5, 1.5],
    )


def test_integers_keep_their_dtype_and_every_bit():
    total = ow.sum(np.int8([100, 100])).numpy()
    assert (total, total.dtype) == (-56, np.int8)
    large = np.int64([2**62, 2**62 + 1, 2**62])
    assert ow.max(large).numpy() == 2**62 + 1
    assert ow.argmax(large).numpy() == 1


def test_the_first_nan_beats_every_extreme():
    x = uniform(200_000)
    x[[5, 6, 150_000, 190_000]] = [np.inf, -np.inf, np.nan, np.nan]
    assert np.isnan([ow.min(x).numpy(), ow.max(x).numpy()]).all()
    assert ow.argmin(x).numpy() == ow.argmax(x).numpy() == 150_000


def test_a_sum_may_go_over_its_first_term():
    x = np.float32([1, 2, 3, 4, 5])
    ow.sum(x, keep_dims=True, out=x[:1])
    assert_array_equal(x, [15, 2, 3, 4, 5])


X = np.ones((2, 3), np.float32)


@pytest.mark.parametrize(
    ("call", "code", "message"),
    [
        (lambda: ow.sum(X, axes=2), "invalid_argument", "expected values from -2 to 1"),
        (lambda: ow.sum(X, axes=[1, -1]), "invalid_argument", "each axis at most once"),
        (lambda: ow.sum(X > 0), "dtype", "sum: x has dtype bool"),
        (lambda: ow.mean(X.astype(np.int32)), "dtype", "mean: x has dtype i32"),
        (lambda: ow.max(X[:0], axes=0), "shape", "reduced axes that are not empty"),
        (lambda: ow.argmin(X[:0]), "shape", "reduced axes that are not empty"),
        (lambda: ow.variance(X, correction=-1), "invalid_argument", "correction is -1"),
        (lambda: ow.cumsum(X, axis=2), "invalid_argument", "cumsum: axis is 2"),
        (
            lambda: ow.max_backward(X, X, axes=0),
            "shape",
            r"grad has shape \[2, 3\], expected \[3\]",
        ),
        (lambda: ow.sum_backward(X[0], x_shape=[-1, 3], axes=0), "invalid_argument", "x_shape"),
        (lambda: ow.sum_backward(X[0], x_shape=[2**62, 3], axes=0), "overflow", "sum_backward"),
    ],
)
def test_errors(call, code, message):
    with pytest.raises(ow.Error, match=message) as caught:
        call()
    assert caught.value.code == code
