import numpy as np
import pytest

import opweave as ow
from against_peer import LAYOUTS, check_on_two_threads

WINDOW = {"kernel": 3, "stride": 2, "padding": 1, "ceil_mode": True}
POOLS = {
    "max_pool": WINDOW,
    "avg_pool": WINDOW,
    "adaptive_max_pool": {"size": [50, 23]},
    "adaptive_avg_pool": {"size": [2, 150]},
    "global_max_pool": {},
    "global_avg_pool": {},
}


def ones(*shape, dtype=np.float32):
    return np.ones(shape, dtype)


@pytest.fixture(params=["highway", "reference"])
def each_backend(request):
    with ow.Context(only=request.param):
        yield


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("op", POOLS)
def test_large_images_with_ties_and_nans_match_pytorch(op, layout):
    x = np.random.default_rng(1).integers(-9, 9, (1, 21, 131, 134)).astype(np.float32)
    x[0, 3, ::11, ::2] = np.nan
    x[0, 5] = -np.inf
    check_on_two_threads(op, x, layout, **POOLS[op])


@pytest.mark.parametrize("layout", ["nchw", "nhwc"])
@pytest.mark.parametrize("shape", [(2000, 2000), (1, 2**21), (2**21, 1)])
def test_the_mean_of_millions_of_pixels_is_accurate(shape, layout):
    x = ow.from_dlpack(np.full((1, 2, *shape), 0.1, np.float32)).to_layout(layout)
    for mean in ow.global_avg_pool(x), ow.avg_pool(x, kernel=shape):
        np.testing.assert_allclose(mean.numpy(), 0.1, rtol=2e-6)


def test_a_window_of_nothing_but_padding_has_no_index_and_no_gradient(each_backend):
    y, indices = ow.max_pool(ones(1, 1, 2), stride=1, padding=1, dilation=3, saved=True)
    assert (y.numpy().item(), indices.numpy().item()) == (-np.inf, -1)
    assert not ow.max_pool_backward(ones(1, 1, 1), indices, x_shape=(1, 1, 2)).numpy().any()


def test_an_empty_adaptive_result_gives_a_gradient_of_zeros(each_backend):
    x = ones(1, 2, 3, 4)
    y, indices = ow.adaptive_max_pool(x, size=[2, 0], saved=True)
    assert y.shape == (1, 2, 2, 0)
    assert not ow.adaptive_max_pool_backward(y, indices, x_shape=x.shape, out=x).numpy().any()
    x += 1
    assert not ow.adaptive_avg_pool_backward(y, x_shape=x.shape, out=x).numpy().any()


@pytest.mark.parametrize("bad", [-2, 6, 2**32, 2**63 - 1, -(2**63)])
@pytest.mark.parametrize("op", ["max_pool", "adaptive_max_pool", "global_max_pool"])
def test_a_bad_index_is_found_before_anything_is_written(each_backend, op, bad):
    grad, grad_x = ones(2, 40000, 1), ones(2, 40000, 6)
    indices = np.zeros(grad.shape, np.int64)
    indices[-1, -1] = bad
    with pytest.raises(ow.Error, match=f"{op}_backward: indices holds .*, expected -1 to 5"):
        getattr(ow, f"{op}_backward")(grad, indices, x_shape=grad_x.shape, out=grad_x)
    assert (grad_x == 1).all()


X = ones(1, 2, 4)
INDICES = ones(1, 2, 4, dtype=np.int64)


@pytest.mark.parametrize(
    ("op", "inputs", "options", "message"),
    [
        ("adaptive_avg_pool", [X], {"size": -1}, "size is .* expected at least 0"),
        ("adaptive_max_pool", [X], {"size": [2, 2]}, "one for each of the 1 spatial axes"),
        ("adaptive_avg_pool", [X], {"size": 2**62}, "does not fit in 64 bits"),
        ("adaptive_avg_pool", [ones(1, 2, 0)], {}, "spatial axes that are not empty"),
        ("global_max_pool", [INDICES], {}, "x has dtype i64"),
        ("avg_pool_backward", [X], {}, r"x_shape is \[\]"),
        ("avg_pool_backward", [X], {"x_shape": (1, 3, 8)}, "batch and channels of grad"),
        ("avg_pool_backward", [X], {"x_shape": (1, 2, 6)}, r"expected \[1, 2, 3\]"),
        ("global_avg_pool_backward", [X], {"x_shape": (1, 2, 8)}, r"expected \[1, 2, 1\]"),
        ("adaptive_avg_pool_backward", [X], {"x_shape": (1, 2, 0)}, "positive size"),
        ("max_pool_backward", [X, X], {"x_shape": (1, 2, 8)}, "indices has dtype f32"),
        ("max_pool_backward", [X, INDICES[:, :1]], {"x_shape": (1, 2, 8)}, "indices has shape"),
    ],
)
def test_bad_calls_say_what_is_wrong(op, inputs, options, message):
    with pytest.raises(ow.Error, match=f"{op}: .*{message}"):
        getattr(ow, op)(*inputs, **options)
