import pytest
import torch
import torch.nn.functional as F

import opweave as ow
from peers import attention as peer

KERNELS = ["highway", "reference"]


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def forward_and_backward(grad, query, key, value, mask=None, **options):
    """The result, the log-sum-exp and the gradients that apply."""
    saved = ow.attention(query, key, value, mask, **options, saved=True)
    gradients = ow.attention_backward(grad, query, key, value, *saved, mask, **options)
    return [torch.from_dlpack(x) for x in (*saved, *gradients) if x is not None]


def by_pytorch(grad, *inputs, **options):
    inputs = [x.double().requires_grad_() if x.is_floating_point() else x for x in inputs]
    saved = peer.attention(*inputs, **options)
    leaves = [x for x in inputs if x.requires_grad]
    return [x.float() for x in (*saved, *torch.autograd.grad(saved[0], leaves, grad.double()))]


def heads_of(batch, length, heads, size):
    """As a transformer makes them, from a projection of [batch, length, heads * size]."""
    return torch.randn(batch, length, heads, size).transpose(1, 2)


@pytest.mark.parametrize(
    ("queries", "keys", "mask_shape", "options"),
    [
        (151, 301, None, {}),
        (301, 301, None, {"causal": True, "dropout": 0.25, "seed": 3, "offset": 5}),
        (301, 140, None, {"causal": True, "alignment": "bottom_right"}),
        (75, 530, (4, 75, 530), {"causal": True, "alignment": "bottom_right"}),
        (150, 270, (2, 1, 1, 270), {"causal": True}),
        (80, 270, (80, 270), {}),
        (1, 700, (700,), {}),
    ],
)
def test_many_tiles_on_two_threads_match_pytorch_without_a_copy(queries, keys, mask_shape, options):
    inputs = [heads_of(2, queries, 4, 32), heads_of(2, keys, 2, 32), heads_of(2, keys, 2, 48)]
    inputs += [torch.randn(mask_shape)] if mask_shape else []
    grad = heads_of(2, queries, 4, 48)
    with ow.Context(threads=2):
        actual = forward_and_backward(grad, *inputs, **options)
        assert [ow.stats()[n] for n in ("reorders", "copy_back", "reference_fallbacks")] == [0] * 3
    torch.testing.assert_close(actual, by_pytorch(grad, *inputs, **options), rtol=1e-5, atol=1e-5)
    assert actual[0].transpose(1, 2).is_contiguous()


@pytest.mark.parametrize("kernel", KERNELS)
def test_a_bool_mask_may_hide_whole_tiles_and_rows(kernel):
    mask = torch.rand(20, 600) < 0.7
    mask[3], mask[4, :520], mask[5, 10:] = False, False, False
    grad, *inputs = (torch.randn(2, length, 8) for length in (20, 20, 600, 600))
    with ow.Context(only=kernel):
        actual = forward_and_backward(grad, *inputs, mask)
    torch.testing.assert_close(actual, by_pytorch(grad, *inputs, mask))


@pytest.mark.parametrize("kernel", KERNELS)
def test_a_fully_masked_row_gives_zeros_and_zero_gradients(kernel):
    zeros, value = torch.zeros(1, 2, 2), torch.tensor([[[1.0, 2], [3, 4]]])
    mask, grad = torch.tensor([[True], [False]]), torch.tensor([[[0.0, 0], [5, 7]]])
    with ow.Context(only=kernel):
        result, log_sum_exp, *gradients = forward_and_backward(grad, zeros, zeros, value, mask)
    assert result.tolist() == [[[2, 3], [0, 0]]]
    assert log_sum_exp[0, 1] == -torch.inf
    assert [x.count_nonzero() for x in gradients] == [0, 0, 0]


FINITE_MASKS = [-1e4, -1e9, torch.finfo(torch.float32).min]


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("fill", FINITE_MASKS)
def test_a_row_under_a_finite_mask_counts_once_in_the_gradient(kernel, fill):
    zeros, ones, mask = torch.zeros(1, 4, 2), torch.ones(1, 4, 2), torch.zeros(4, 4)
    mask[0] = fill
    with ow.Context(only=kernel):
        grad_value = forward_and_backward(ones, zeros, zeros, ones, mask)[4]
    torch.testing.assert_close(grad_value, ones)


def padded_on_the_left(fill):
    """Operands with whole-numbered scores, and a mask that leaves the first 150 rows no key."""
    query, key = (torch.randint(-1, 2, (2, heads, 300, 4)).float() for heads in (2, 1))
    mask = torch.full((300, 300), fill).triu(1)
    mask[:, :150] = fill
    return torch.randn(2, 2, 300, 3), query, key, torch.randn(2, 1, 300, 3), mask


def gradients_of(function, grad, *inputs):
    inputs = [x.clone().requires_grad_() for x in inputs]
    return list(torch.autograd.grad(function(*inputs), inputs, grad))


def in_pieces(query, key, value, mask):
    return torch.softmax(query @ key.mT + mask, -1) @ value


@pytest.mark.parametrize("fill", FINITE_MASKS)
def test_gradients_under_left_padding_are_those_of_the_formula(fill):
    operands = padded_on_the_left(fill)
    actual = forward_and_backward(*operands, scale=1)[2:]
    torch.testing.assert_close(actual, gradients_of(in_pieces, *operands), rtol=1e-4, atol=1e-4)


def test_compiled_gradients_under_left_padding_are_those_of_the_formula():
    def attend(query, key, value, mask):
        return F.scaled_dot_product_attention(query, key, value, mask, scale=1, enable_gqa=True)

    operands = padded_on_the_left(FINITE_MASKS[-1])
    compiled = torch.compile(attend, backend="opweave", options={"strict": True})
    actual = gradients_of(compiled, *operands)
    torch.testing.assert_close(actual, gradients_of(in_pieces, *operands), rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("offset", [*FINITE_MASKS, 3e38])
def test_no_other_softmax_loses_its_sum_beside_a_huge_logit(kernel, offset):
    x, targets = torch.full((1, 4), offset), torch.tensor([0])
    with ow.Context(only=kernel):
        logs = ow.log_softmax(x)
        results = [
            ow.cross_entropy(x, targets),
            ow.cross_entropy_backward(torch.tensor(1.0), x, targets),
            ow.log_softmax_backward(-F.one_hot(targets, 4).float(), logs),
        ]
    gradient = torch.tensor([[-0.75, 0.25, 0.25, 0.25]])
    expected = [torch.tensor(4.0).log(), gradient, gradient]
    torch.testing.assert_close([torch.from_dlpack(each) for each in results], expected)


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("undefined_rows", ["nan", "zero"])
def test_a_selective_mask_and_undefined_rows_do_as_where_and_softmax(kernel, undefined_rows):
    query, key, value = (torch.randn(2, length, 4) for length in (20, 600, 600))
    added, kept = torch.randn(20, 600), torch.rand(20, 600) < 0.7
    key[0, 300], key[1, 5], value[1, 7, 0] = torch.nan, torch.inf, torch.inf
    kept[:10, [5, 300]], added[3] = False, -torch.inf
    weights = torch.softmax(torch.where(kept, query @ key.mT / 2, 0) + added, -1)
    expected = (weights.nan_to_num(0) if undefined_rows == "zero" else weights) @ value
    mask = torch.stack([added, kept.float()])
    with ow.Context(only=kernel):
        actual = ow.attention(
            query, key, value, mask, undefined_rows=undefined_rows, selective=True
        )
    torch.testing.assert_close(torch.from_dlpack(actual), expected, equal_nan=True)


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("operand", [1, 2])
def test_causality_hides_a_nan_and_a_mask_does_not(kernel, operand):
    inputs = [torch.randn(1, 20, 4) for _ in range(3)]
    inputs[operand][0, 9] = torch.nan
    grad = torch.ones(1, 20, 4)
    with ow.Context(only=kernel):
        result, _, grad_query, *_ = forward_and_backward(grad, *inputs, causal=True)
        masked = forward_and_backward(grad, *inputs, torch.ones(20, 20).tril().bool())[0]
    for rows in (result[0], grad_query[0]):
        assert rows[:9].isfinite().all()
        assert rows[9:].isnan().all()
    assert masked.isnan().all()


def test_a_long_sequence_keeps_its_accuracy():
    query, key, value = torch.randn(1, 1, 16), torch.randn(1, 2**18, 16), torch.rand(1, 2**18, 16)
    expected = peer.attention(query.double(), key.double(), value.double())[0].float()
    actual = torch.from_dlpack(ow.attention(query, key, value))
    torch.testing.assert_close(actual, expected, rtol=3e-6, atol=0)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_scratch_is_linear_in_the_length_under_a_broadcast_mask(dtype):
    def scratch(length):
        x, statistics = heads_of(1, length, 2, 64).to(dtype), torch.zeros(1, 2, length)
        mask = torch.ones(length, dtype=torch.bool).expand(1, 2, length, length)
        return (
            ow.explain(ow.attention, x, x, x, mask, dropout=0.1, saved=True).scratch,
            ow.explain(ow.attention_backward, x, x, x, x, x, statistics, mask, dropout=0.1).scratch,
        )

    with ow.Context(threads=2, only="highway"):
        short, long = scratch(1024), scratch(8192)
    assert long[0] == short[0] < 2**20
    assert short[1] < long[1] < 8 * short[1]


def test_flops_count_only_the_scores_that_causality_leaves():
    query, key = torch.zeros(2, 3, 8), torch.zeros(2, 5, 8)
    for options, scores in [
        ({}, 15),
        ({"causal": True}, 6),
        ({"causal": True, "alignment": "bottom_right"}, 12),
    ]:
        assert ow.explain(ow.attention, query, key, key, **options).flops == 2 * scores * 2 * 16


@pytest.mark.parametrize("interleaved", [False, True])
def test_rotary_embedding_runs_in_place_on_two_threads(interleaved):
    x, angles = heads_of(3, 67, 5, 96), torch.randn(3, 1, 67, 40)
    expected = peer.rotary_embedding(x, angles.cos(), angles.sin(), interleaved)
    with ow.Context(threads=2):
        ow.rotary_embedding(x, angles.cos(), angles.sin(), interleaved, out=x)
        assert (ow.stats()["in_place"], ow.stats()["reference_fallbacks"]) == (1, 0)
    torch.testing.assert_close(x, expected)


@pytest.mark.parametrize(
    ("op", "shapes", "options", "message"),
    [
        ("attention", [(3, 4)] * 3, {}, "query has shape .* 3 to 8 axes"),
        ("attention", [(2, 1, 3, 4), (1, 1, 3, 4), (1, 1, 3, 4)], {}, "key .* batch axes"),
        ("attention", [(4, 3, 4), (3, 3, 4), (3, 3, 4)], {}, "key .* divisor of the 4 heads"),
        ("attention", [(4, 3, 4), (0, 3, 4), (0, 3, 4)], {}, "key .* divisor of the 4 heads"),
        ("attention", [(1, 3, 4), (1, 3, 5), (1, 3, 4)], {}, "key .* 4 on the last axis"),
        ("attention", [(1, 3, 4), (1, 3, 4), (1, 2, 4)], {}, "value .* as key has"),
        ("attention", [(1, 3, 4)] * 4, {}, r"mask .* broadcasts to \[1, 3, 3\]"),
        ("attention", [(1, 3, 4)] * 3, {"mask": torch.ones(3).int()}, "mask has dtype i32"),
        ("attention", [(1, 3, 4)] * 3, {"dropout": 2}, "dropout is 2"),
        ("attention", [(1, 3, 4)] * 3, {"scale": torch.inf}, "scale is inf"),
        ("attention", [(1, 2**32, 1)] * 3, {}, ".* 64 bits"),
        ("attention", [(1, 3, 4)] * 3, {"selective": True}, "selective .* without a mask"),
        ("attention", [(1, 3, 3)] * 4, {"selective": True}, "mask .* an axis of size 2"),
        ("attention_backward", [(1, 3, 4)] * 6, {"selective": True}, "selective is"),
        ("attention_backward", [(1, 3, 4)] * 6, {"undefined_rows": "nan"}, "undefined_rows is"),
        ("attention_backward", [(1, 3, 4)] * 6, {}, "log_sum_exp has shape"),
        ("attention_backward", [(1, 2, 4), *[(1, 3, 4)] * 4, (1, 3)], {}, "grad has shape"),
        ("rotary_embedding", [(3, 8)] * 3, {}, "cos .* at most 4"),
        ("rotary_embedding", [(3, 8), (2, 4), (2, 4)], {}, "cos .* broadcasts to"),
        ("rotary_embedding", [(3, 8), (3, 4), (3, 2)], {}, "sin has shape"),
    ],
)
def test_bad_input_is_named(op, shapes, options, message):
    with pytest.raises(ow.Error, match=f"{op}: {message}"):
        getattr(ow, op)(*(torch.zeros(()).expand(shape) for shape in shapes), **options)
