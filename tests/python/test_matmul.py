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


FOR_ANY_SIZE = ["highway.strided", "onednn"]


@pytest.fixture(params=["highway", *FOR_ANY_SIZE])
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
@pytest.mark.parametrize("kernel", FOR_ANY_SIZE)
def test_views_and_accumulation_make_no_copy(kernel, op, shapes, left, right):
    inputs = [
        VIEWS[left](*shapes[0]),
        VIEWS[right](*shapes[1]),
        *(integers(*s) for s in shapes[2:]),
    ]
    for accumulate in (False, True):
        with ow.Context(only=kernel, threads=2, strict=True):
            assert check_with_gradients(op, inputs, accumulate)["direct"] == 1 + len(inputs)


@pytest.mark.parametrize("kernel", FOR_ANY_SIZE)
def test_heads_and_expanded_batches_make_no_copy(kernel):
    heads = integers(2, 40, 3, 16).transpose(1, 2)
    with ow.Context(only=kernel, strict=True):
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


@pytest.mark.parametrize("kernel", FOR_ANY_SIZE)
def test_an_epilogue_into_a_destination_with_permuted_batch_axes(kernel):
    """As a post-op, this step makes oneDNN read far outside its operand."""
    x, weights, scale = integers(2, 2, 17, 3), integers(33, 3), integers(33)
    out = torch.empty(2, 17, 2, 33).permute(2, 0, 1, 3)
    with ow.Context(only=kernel, strict=True):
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


def test_the_first_kernel_that_is_asked_takes_the_problem():
    """Each kernel that declines costs an exception."""
    small, large = integers(16, 16), integers(64, 64)
    for op, operands, kernel in [
        (ow.matmul, [small, small], "highway.matmul"),
        (ow.matmul, [large, large], "highway.strided"),
        (ow.linear, [large, large], "highway.strided"),
        (ow.matmul_backward, [large, large, large], "highway.strided"),
        (ow.linear_backward, [large, large, large], "highway.strided"),
        (ow.linear, [large, ow.freeze(large)], "highway.packed"),
    ]:
        explanation = ow.explain(op, *operands)
        assert (explanation.kernel, explanation.rejections) == (kernel, {})


def test_a_new_shape_takes_no_more_of_the_plan_cache_than_an_elementwise_plan():
    def bytes_for(op, *shapes):
        ow.plan_cache.clear()
        op(*(torch.zeros(shape) for shape in shapes))
        return ow.plan_cache.used

    least = bytes_for(ow.relu, 1)
    for rows, depth in [(3, 128), (200, 128), (5, 20000)]:
        x, weights, grad = (rows, depth), (96, depth), (rows, 96)
        assert bytes_for(ow.linear, x, weights) == least
        assert bytes_for(ow.linear_backward, grad, x, weights) == least
        assert bytes_for(ow.matmul, (2, *x), (2, depth, 96)) == least


@pytest.mark.parametrize(
    ("method", "op", "shapes"),
    [
        ("packed", "linear", [(1100, 30), (70, 30), (70,)]),
        ("packed", "linear", [(100, 800), (530, 800), (530,)]),
        ("packed", "matmul", [(3, 1, 70, 400), (2, 400, 150)]),
        ("packed", "matmul", [(70, 3), (3, 2100)]),
        ("in place", "matmul", [(2, 100), (100, 2101)]),
        ("in place", "matmul", [(5000, 3, 4), (5000, 4, 5)]),
        ("sweeps", "matmul", [(1, 101), (101, 2101)]),
        ("dots", "linear", [(20, 1700), (131, 1700), (131,)]),
        ("dots", "matmul", [(1100, 700), (700, 3)]),
    ],
)
def test_many_blocks_and_passes_give_the_same_bits_on_any_threads(method, op, shapes):
    exact = [integers(*shape) for shape in shapes]
    rounded = [x / 7 for x in exact]
    results = []
    for threads in (1, 2, 7):
        with ow.Context(threads=threads, strict=True):
            assert ow.explain(getattr(ow, op), *exact).detail == method
            check_with_gradients(op, exact, accumulate=threads == 2)
            y = getattr(ow, op)(*rounded)
            gradients = getattr(ow, f"{op}_backward")(y, *rounded[:2])
            results.append([torch.from_dlpack(x) for x in (y, *gradients[:2])])

            product = torch.from_dlpack(getattr(ow, op)(*exact))
            addend, scale = integers(*product.shape), integers(*product.shape[:-1], 1)
            expected = (product + addend).relu() * scale
            steps = [("add", addend), "relu", ("mul", scale)]
            assert_exact(getattr(ow, op)(*exact, out=addend, epilogue=steps), expected)
    for result in results[1:]:
        assert all(map(torch.equal, result, results[0]))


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
