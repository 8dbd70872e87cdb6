import itertools

import pytest
import torch

import opweave as ow
from products import assert_exact, check_with_gradients, integers

VIEWS = {
    "plain": integers,
    "transposed": lambda *s: integers(*s[:-2], s[-1], s[-2]).mT,
    "sliced": lambda *s: integers(*s[:-2], s[-2] + 2, s[-1] + 5)[..., 1:-1, 2:-3],
    "sliced_transposed": lambda *s: integers(*s[:-2], s[-1], s[-2] + 3)[..., 3:].mT,
}


@pytest.fixture(params=["highway", "onednn"])
def family(request):
    with ow.Context(only=request.param, threads=2):
        yield


@pytest.mark.parametrize(("left", "right"), list(itertools.product(VIEWS, repeat=2)))
@pytest.mark.parametrize(
    ("op", "shapes"),
    [
        ("matmul", [(70, 50), (50, 90)]),
        ("matmul", [(2, 3, 40, 50), (3, 50, 30)]),
        ("linear", [(3, 40, 50), (60, 50), (60,)]),
    ],
)
def test_views_and_accumulation_make_no_copy(op, shapes, left, right):
    inputs = [
        VIEWS[left](*shapes[0]),
        VIEWS[right](*shapes[1]),
        *(integers(*s) for s in shapes[2:]),
    ]
    for accumulate in (False, True):
        with ow.Context(only="onednn", threads=2, strict=True):
            assert check_with_gradients(op, inputs, accumulate)["direct"] == 1 + len(inputs)


def test_heads_and_expanded_batches_make_no_copy():
    heads = integers(2, 40, 3, 16).transpose(1, 2)
    with ow.Context(only="onednn", strict=True):
        check_with_gradients("matmul", [heads, heads.mT])
        check_with_gradients("matmul", [heads, integers(16, 24).expand(2, 3, 16, 24)])


@pytest.mark.parametrize("columns", [1, 4])
def test_a_shared_matrix_needs_no_gradient_for_each_product(columns):
    matrix, stack = integers(256, 256), integers(64, 256, columns)
    with ow.Context(threads=2, scratch_limit=4 << 20):
        check_with_gradients("matmul", [matrix, stack])
        check_with_gradients("matmul", [stack.mT, matrix])


def test_a_gradient_goes_straight_into_a_transposed_destination(family):
    grad, a, b = integers(9, 7), integers(9, 12), integers(12, 7)
    total = torch.ones(7, 12).T
    ow.matmul_backward(grad, a, b, out=(ow.SKIP, total), accumulate=True)
    assert ow.stats()["direct"] == 1
    assert_exact(total, 1 + a.T @ grad)


def test_each_subset_of_gradients_can_be_asked_for(family):
    grad, x, weights = integers(5, 3), integers(5, 4), integers(3, 4)
    expected = [grad @ weights, grad.T @ x, grad.sum(0)]
    for out in itertools.product([None, ow.SKIP], repeat=3):
        results = ow.linear_backward(grad, x, weights, out=out)
        for request, actual, wanted in zip(out, results, expected, strict=True):
            assert (actual is None) == (request is ow.SKIP)
            if actual is not None:
                assert_exact(actual, wanted)


def test_an_epilogue_into_a_destination_with_permuted_batch_axes():
    """As a post-op, this step makes oneDNN read far outside its operand."""
    x, weights, scale = integers(2, 2, 17, 3), integers(33, 3), integers(33)
    out = torch.empty(2, 17, 2, 33).permute(2, 0, 1, 3)
    with ow.Context(only="onednn", strict=True):
        ow.linear(x, weights, out=out, epilogue=[("mul", scale)])
    assert_exact(out, x @ weights.T * scale)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16], ids=str)
def test_halves_are_rounded_once(family, dtype):
    x, weights, bias = (integers(*s, dtype=dtype) for s in [(2, 9, 16), (16, 16), (16,)])
    x *= 7
    for accumulate in (False, True):
        check_with_gradients("linear", [x, weights, bias], accumulate)
        check_with_gradients("matmul", [weights, x.mT], accumulate)

    product = x.double() @ weights.double()
    steps = [("add", x), "relu", ("mul", bias)]
    assert_exact(ow.matmul(x, weights, epilogue=steps), (product + x).relu() * bias)
    expected = x + product
    assert_exact(ow.matmul(x, weights, out=x, accumulate=True), expected)


def test_only_small_problems_skip_onednn():
    small, large = integers(16, 16), integers(64, 64)
    assert ow.explain(ow.matmul, small, small).kernel == "highway.matmul"
    assert ow.explain(ow.matmul, large, large).kernel == "onednn.matmul/given"


@pytest.mark.parametrize(
    ("op", "shapes", "message"),
    [
        (
            ow.matmul_backward,
            [(2, 3), (2, 3), (3, 4)],
            r"grad has shape \[2, 3\], expected \[2, 4\]",
        ),
        (ow.matmul_backward, [(2, 4), (2, 3), (5, 4)], "b has shape .*expected 3 on axis 0"),
        (
            ow.linear_backward,
            [(2, 3), (2, 3), (4, 3)],
            r"grad has shape \[2, 3\], expected \[2, 4\]",
        ),
        (ow.linear_backward, [(2, 4), (2, 3), (3, 4)], "weights has shape"),
    ],
)
def test_backward_rejects_shapes_that_do_not_fit(op, shapes, message):
    with pytest.raises(ow.Error, match=message) as caught:
        op(*(integers(*shape) for shape in shapes))
    assert caught.value.code == "shape"
