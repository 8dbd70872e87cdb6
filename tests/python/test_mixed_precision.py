"""Half inputs that write or accumulate into f32 destinations, with no rounding on the way."""

import pytest
import torch
import torch.nn.functional as F
from torch.testing import assert_close

import opweave as ow

HALVES = [torch.bfloat16, torch.float16]
TARGETS = torch.arange(24) % 40

#: The operator, its counterpart in PyTorch, and the shapes of its inputs.
CALLS = {
    "matmul": (ow.matmul, torch.matmul, [(2, 33, 70), (70, 40)]),
    "small_matmul": (ow.matmul, torch.matmul, [(3, 5), (5, 4)]),
    "by_a_vector": (ow.matmul, torch.matmul, [(9, 300), (300,)]),
    "linear": (ow.linear, F.linear, [(33, 70), (40, 70), (40,)]),
    "conv": (ow.conv, F.conv2d, [(2, 16, 9, 9), (16, 16, 3, 3), (16,)]),
    "sum": (ow.sum, torch.sum, [(33, 70)]),
    "mean": (lambda x, **to: ow.mean(x, 0, **to), lambda x: x.mean(0), [(33, 70)]),
    "softmax": (ow.softmax, lambda x: x.softmax(-1), [(5, 70)]),
    "mse_loss": (ow.mse_loss, F.mse_loss, [(5, 70), (5, 70)]),
    "cross_entropy": (
        lambda x, **to: ow.cross_entropy(x, TARGETS, **to),
        lambda x: F.cross_entropy(x, TARGETS),
        [(24, 40)],
    ),
}


def halves(dtype, shapes):
    torch.manual_seed(0)
    return [torch.randn(shape).to(dtype) for shape in shapes]


def assert_unrounded(actual, expected):
    """Rounding to f16 would give an error that is fifty times as large."""
    assert_close(actual.double(), expected, rtol=0, atol=1e-5 * expected.abs().max().item())


@pytest.mark.parametrize("accumulate", [False, True])
@pytest.mark.parametrize("dtype", HALVES)
@pytest.mark.parametrize("name", CALLS)
def test_an_f32_destination_gets_the_unrounded_result(name, dtype, accumulate):
    ours, theirs, shapes = CALLS[name]
    inputs = halves(dtype, shapes)
    expected = theirs(*[x.double() for x in inputs])
    total = torch.ones(expected.shape)
    with ow.Context():
        ours(*inputs, out=total, accumulate=accumulate)
        assert ow.stats()["reference_fallbacks"] == 0
    assert_unrounded(total, expected + accumulate)


@pytest.mark.parametrize("dtype", HALVES)
@pytest.mark.parametrize("name", ["linear", "conv"])
def test_the_gradients_of_parameters_accumulate_in_f32_beside_a_half_one(name, dtype):
    _, theirs, shapes = CALLS[name]
    x, weights, bias = halves(dtype, shapes)
    leaves = [each.double().requires_grad_() for each in (x, weights, bias)]
    y = theirs(*leaves)
    grad = torch.randn(y.shape).to(dtype)
    expected = torch.autograd.grad(y, leaves, grad.double())
    totals = [torch.ones(weights.shape), torch.ones(bias.shape)]
    backward = getattr(ow, f"{name}_backward")
    grad_x = backward(grad, x, weights, out=(None, *totals), accumulate=(False, True, True))[0]
    assert_close(torch.from_dlpack(grad_x), expected[0].to(dtype))
    for total, wanted in zip(totals, expected[1:], strict=True):
        assert_unrounded(total, wanted + 1)


@pytest.mark.parametrize("frozen", [False, True])
@pytest.mark.parametrize("dtype", HALVES)
def test_a_graph_keeps_the_unrounded_result_also_when_it_is_saved(dtype, frozen, tmp_path):
    a, b = halves(dtype, [(33, 70), (70, 40)])

    def body(arrays):
        total = ow.copy(arrays["total"])
        ow.matmul(arrays["a"], arrays["b"], out=total, accumulate=True)
        return ow.relu(total)

    feed = {"a": a, "total": torch.ones(33, 40)} | ({} if frozen else {"b": b})
    inputs = {name: (ow.from_dlpack(x).dtype, x.shape) for name, x in feed.items()}
    engine = ow.compile(ow.Graph(body, inputs, {"b": b} if frozen else {}))
    engine.run(feed)
    engine.save(tmp_path / "engine")
    for each in (engine, ow.compile(tmp_path / "engine")):
        result = torch.from_dlpack(each.run(feed)[0])
        assert_unrounded(result, (a.double() @ b.double() + 1).relu())


def test_other_destinations_must_still_have_the_results_dtype():
    x = torch.ones(2, 2)
    for operand, destination in ((x, x.double()), (x.bfloat16(), x.half())):
        with pytest.raises(ow.Error, match="dtype"):
            ow.matmul(operand, operand, out=destination)


@pytest.mark.parametrize("dtype", HALVES)
def test_an_optimizer_takes_a_half_gradient_beside_f32_state(dtype):
    (grad,) = halves(dtype, [(70,)])
    states = [[torch.ones(70), torch.zeros(70), torch.zeros(70)] for _ in range(2)]
    for (parameter, *moments), each in zip(states, (grad, grad.float()), strict=True):
        ow.adamw_step(parameter, each, *moments)
    assert_close(*states, rtol=0, atol=0)
    assert (states[0][0] != 1).all()
