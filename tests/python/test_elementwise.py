import numpy as np
import pytest
import torch
from numpy.testing import assert_array_equal

import opweave as ow
import peers

both_backends = pytest.mark.parametrize("backend", ["highway", "reference"], indirect=True)


@pytest.fixture
def backend(request):
    with ow.Context(only=request.param):
        yield


def ones(*shape, dtype=np.float32):
    return np.ones(shape, dtype)


@both_backends
@pytest.mark.parametrize(("count", "total"), [(5, 15), (20, 210)])
def test_a_sum_goes_in_place_into_its_first_term(backend, count, total):
    terms = [np.float32([i + 1]) for i in range(count)]
    ow.add_n(terms, out=terms[0])
    assert terms[0] == [total]
    assert ow.stats()["in_place"] == 1


@both_backends
def test_a_sum_of_halves_is_rounded_once(backend):
    # 2048 + 1 is 2048 in f16.
    assert ow.add_n([np.float16([2048])] + [np.float16([1])] * 12).numpy() == [2060]


@both_backends
@pytest.mark.parametrize("dtype", [np.int8, np.int32, np.int64])
def test_integer_division_does_not_trap(backend, dtype):
    least = np.iinfo(dtype).min
    a, b = np.array([[7, least, -7, 7], [0, -1, 2, -2]], dtype)
    assert_array_equal(ow.div(a, b).numpy(), [0, least, -3, -3])
    assert_array_equal(ow.fmod(a, b).numpy(), [0, 0, -1, 1])
    assert_array_equal(ow.remainder(a, b).numpy(), [0, 0, 1, -1])


@both_backends
def test_large_integers_stay_exact(backend):
    x = np.int64([2**62 + 1, -(2**62) - 1])
    for op in (ow.floor, ow.ceil, ow.round, ow.trunc, ow.clamp):
        assert_array_equal(op(x).numpy(), x)
    assert_array_equal(ow.abs(x).numpy(), abs(x))
    assert ow.less(x, x + 1).numpy().all()
    assert ow.pow(np.int64([3]), 39).numpy() == [3**39]


@both_backends
def test_a_bound_saturates_in_an_integer_dtype(backend):
    x = np.uint8([0, 100, 255])
    assert_array_equal(ow.clamp(x, min=-5, max=300).numpy(), x)
    assert_array_equal(ow.clamp(x, min=300).numpy(), [255] * 3)
    assert_array_equal(ow.clamp(x, max=-5).numpy(), [0] * 3)


@both_backends
def test_cast_saturates_as_copy_does(backend):
    x = np.float32([np.nan, 1e10, -np.inf, -1.9])
    assert_array_equal(ow.cast(x, "s8").numpy(), [0, 127, -128, -1])


def test_new_bounds_build_no_new_plan():
    with ow.Context():
        assert ow.clamp(ones(1), max=0.5).numpy() == [0.5]
        builds = ow.stats()["plan_builds"]
        assert ow.clamp(ones(1), min=2).numpy() == [2]
        assert ow.stats()["plan_builds"] == builds


def test_a_result_keeps_the_layout_of_its_input():
    x = ow.from_dlpack(ones(2, 3, 4, 5)).to_layout("nhwc")
    bias = ones(3, 1, 1)
    results = [ow.gelu(x), ow.less(bias, x), ow.add_n([bias, x]), ow.mul_backward(x, x, bias)[0]]
    assert [result.layout for result in results] == ["nhwc"] * 4


@pytest.mark.parametrize("op", ["mul", "maximum", "prelu"])
def test_large_gradients_on_two_threads(op):
    torch.manual_seed(0)
    grad, a, b = torch.randn(4, 19, 40, 41), torch.randn(4, 19, 40, 41), torch.randn(19, 1, 1)
    with ow.Context(only="highway", threads=2):
        actual = getattr(ow, f"{op}_backward")(grad, a, b)
    leaves = [a.double().requires_grad_(), b.double().requires_grad_()]
    expected = torch.autograd.grad(peers.find(op)(*leaves), leaves, grad.double())
    for ours, theirs in zip(actual, expected, strict=True):
        torch.testing.assert_close(torch.from_dlpack(ours).double(), theirs, rtol=1e-5, atol=1e-4)


def test_a_large_sum_on_two_threads():
    terms = list(np.random.default_rng(0).integers(-99, 99, (9, 70001)).astype(np.float32))
    with ow.Context(only="highway", threads=2):
        assert_array_equal(ow.add_n(terms).numpy(), sum(terms))


FLAGS = ones(2, dtype=bool)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ow.exp(ones(2, dtype=np.int32)), "exp: x has dtype i32"),
        (lambda: ow.neg(FLAGS), "neg: x has dtype bool, expected a number type"),
        (lambda: ow.sub(FLAGS, FLAGS), "sub: a has dtype bool"),
        (lambda: ow.bitwise_or(ones(2), ones(2)), "a has dtype f32, expected an integer or bool"),
        (lambda: ow.gelu(ones(2), approximate="fast"), "gelu: approximate"),
        (lambda: ow.where(ones(2), ones(2), ones(2)), "condition has dtype f32, expected bool"),
        (lambda: ow.prelu(ones(2), ones(3, 2)), r"weights has shape \[3, 2\]"),
        (lambda: ow.add_n([]), "add_n: arrays.* is missing"),
        (lambda: ow.add_n([ones(2), ones(2), ones(3)]), r"arrays\[2\] has shape \[3\]"),
        (lambda: ow.tanh_backward(ones(2), ones(3)), r"grad has shape \[2\], expected \[3\]"),
        (lambda: ow.mul_backward(ones(3), ones(2, 1), ones(3)), r"expected \[2, 3\]"),
        (lambda: ow.add_backward(ones(3), [2], [3]), r"shapes \[2\] and \[3\]"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ow.Error, match=message):
        call()
