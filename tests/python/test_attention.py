import ctypes
import mmap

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


CACHED = {"causal": True, "alignment": "bottom_right"}


def with_nan_past(lengths, cache):
    """`cache` is [batch, heads, keys, size]."""
    unused = torch.arange(cache.shape[2])[:, None] >= lengths[:, None, None, None]
    return cache.masked_fill(unused, torch.nan)


@pytest.mark.parametrize(
    ("queries", "mask_shape", "options"),
    [
        (1, None, CACHED),
        (2, (530,), CACHED | {"left_window_size": 270}),
        (151, None, {}),
        (151, (4, 1, 151, 530), CACHED | {"dropout": 0.25, "seed": 3}),
        (151, (151, 530), CACHED | {"left_window_size": 37, "right_window_size": 9}),
        (151, None, {"alignment": "bottom_right", "left_window_size": 0, "right_window_size": 0}),
        (301, (530,), {"left_window_size": 140, "right_window_size": 21, "dropout": 0.25}),
        (301, None, {"left_window_size": 3}),
        (80, None, {"alignment": "bottom_right", "right_window_size": 2}),
    ],
)
@pytest.mark.parametrize("lengths", [None, [530, 0, 257, 19]], ids=["full", "ragged"])
def test_lengths_and_windows_match_pytorch_with_a_mask(queries, mask_shape, options, lengths):
    query, grad = heads_of(4, queries, 4, 16), heads_of(4, queries, 4, 32)
    caches = [heads_of(4, 530, 2, 16), heads_of(4, 530, 2, 32)]
    masks = [torch.randn(mask_shape)] if mask_shape else []
    lengths = lengths and torch.tensor(lengths)
    expected = by_pytorch(grad, query, *caches, *masks, **options, lengths=lengths)
    if lengths is not None:
        caches = [with_nan_past(lengths, cache) for cache in caches]
    with ow.Context(threads=2):
        actual = forward_and_backward(grad, query, *caches, *masks, **options, lengths=lengths)
        unsaved = ow.attention(query, *caches, *masks, **options, lengths=lengths)
        assert [ow.stats()[n] for n in ("reorders", "copy_back", "reference_fallbacks")] == [0] * 3
    torch.testing.assert_close(actual, expected, rtol=1e-5, atol=1e-5)
    torch.testing.assert_close(torch.from_dlpack(unsaved), expected[0], rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize(
    ("options", "seen"),
    [
        ({"left_window_size": 1, "right_window_size": 2}, ["111000", "111100", "011110"]),
        (
            {"left_window_size": 1, "right_window_size": 2, "causal": True},
            ["100000", "110000", "011000"],
        ),
        ({"left_window_size": 1, "alignment": "bottom_right"}, ["001111", "000111", "000011"]),
        (CACHED | {"left_window_size": 1, "lengths": 4}, ["110000", "011000", "001100"]),
        (CACHED | {"lengths": 2}, ["000000", "100000", "110000"]),
        ({"causal": True, "lengths": 2}, ["100000", "110000", "110000"]),
        ({"left_window_size": 2**63 - 1, "right_window_size": 2**63 - 1}, ["111111"] * 3),
    ],
)
def test_each_query_sees_the_keys_around_its_position(kernel, options, seen):
    with ow.Context(only=kernel):
        weights = ow.attention(
            torch.zeros(1, 3, 1), torch.zeros(1, 6, 1), torch.eye(6)[None], **options
        )
    rows = (torch.from_dlpack(weights)[0] > 0).int().tolist()
    assert ["".join(map(str, row)) for row in rows] == seen


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("operand", ["key", "value", "query", "grad"])
def test_a_nan_stays_inside_the_window(kernel, operand):
    inputs = {name: torch.randn(1, 40, 4) for name in ("grad", "query", "key", "value")}
    inputs[operand][0, 20] = torch.nan
    with ow.Context(only=kernel):
        result, _, grad_query, grad_key, grad_value = forward_and_backward(
            **inputs, left_window_size=7, right_window_size=2
        )

    def rows_with_nan(x):
        return x[0].isnan().any(-1).nonzero().flatten().tolist()

    queries = list(range(18, 28)) if operand in ("key", "value") else [20]
    keys = list(range(queries[0] - 7, queries[-1] + 3))
    assert rows_with_nan(result) == ([] if operand == "grad" else queries)
    assert rows_with_nan(grad_query) == queries
    assert rows_with_nan(grad_key) == keys
    assert rows_with_nan(grad_value) == ([] if operand == "value" else keys)


@pytest.mark.parametrize("fill", FINITE_MASKS)
def test_gradients_in_a_window_under_left_padding_are_those_of_the_formula(fill):
    def windowed(query, key, value, mask):
        outside = torch.ones(300, 300).bool()
        outside = outside.tril(-46) | outside.triu(4)
        return in_pieces(query, key, value, mask.masked_fill(outside, -torch.inf))

    operands = padded_on_the_left(fill)
    actual = forward_and_backward(*operands, scale=1, left_window_size=45, right_window_size=3)[2:]
    torch.testing.assert_close(actual, gradients_of(windowed, *operands), rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("queries", [1, 40])
def test_memory_past_the_length_and_before_the_window_is_not_touched(queries):
    """Only the middle third of the cache can be read, so that any other access would crash."""
    third = 16 * mmap.PAGESIZE
    keys = third // (16 * 4)
    memory = mmap.mmap(-1, 3 * third)
    cache = torch.frombuffer(memory, dtype=torch.float32).normal_().view(1, 3 * keys, 16)
    query, options = torch.randn(1, queries, 16), CACHED | {"left_window_size": keys - queries}
    in_use = cache[:, keys : 2 * keys].clone()
    for start in (0, 2 * third):
        address = ctypes.c_void_p(cache.data_ptr() + start)
        assert ctypes.CDLL(None).mprotect(address, ctypes.c_size_t(third), 0) == 0
    with ow.Context(only="highway"):
        actual = forward_and_backward(query, query, cache, cache, **options, lengths=2 * keys)
        unsaved = torch.from_dlpack(ow.attention(query, cache, cache, **options, lengths=2 * keys))
    expected = by_pytorch(query, query, in_use, in_use, **options)
    expected[3:] = [F.pad(x, (0, 0, keys, keys)) for x in expected[3:]]
    torch.testing.assert_close([unsaved, *actual], [expected[0], *expected], rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("length", [-1, 6, -(2**63), 2**40])
def test_a_length_out_of_range_is_an_error_before_anything_is_written(kernel, length):
    x, lengths = torch.ones(3, 1, 5, 2), torch.tensor([5, length, 9])
    outputs = [torch.full_like(x, 7) for _ in range(3)]
    message = f"lengths has {length} at position 1, expected 0 to 5"
    with ow.Context(only=kernel):
        with pytest.raises(ow.Error, match=f"^attention: {message}"):
            ow.attention(x, x, x, lengths=lengths, out=outputs[0])
        with pytest.raises(ow.Error, match=f"^attention_backward: {message}"):
            ow.attention_backward(*[x] * 5, x[..., 0], lengths=lengths, out=(*outputs, None))
    assert all((output == 7).all() for output in outputs)


@pytest.mark.parametrize(("precision", "tolerance"), [("f32", 1e-5), ("bf16", 3e-2)])
def test_one_engine_program_serves_every_length(precision, tolerance):
    options = CACHED | {"left_window_size": 9}

    def decode(a):
        return ow.attention(a["query"], a["cache"], a["cache"], **options, lengths=a["lengths"])

    query, cache = torch.randn(2, 4, 1, 16), torch.randn(2, 2, 400, 16)
    inputs = {"query": ("f32", query.shape), "cache": ("f32", cache.shape), "lengths": ("i64", [2])}
    with ow.Context(precision=precision):
        engine = ow.compile(ow.Graph(decode, inputs))
        # 301 is not a bf16 number, so a pass that narrowed the lengths would move the window.
        for lengths in torch.tensor([[1, 301], [400, 0], [77, 78]]):
            given = with_nan_past(lengths, cache)
            actual = torch.from_dlpack(
                engine.run({"query": query, "cache": given, "lengths": lengths})[0]
            )
            expected = peer.attention(query, cache, cache, **options, lengths=lengths)[0]
            torch.testing.assert_close(actual, expected, rtol=tolerance, atol=tolerance)
        assert ow.stats()["engine_builds"] == 1


def test_other_lengths_build_no_plan():
    x = torch.randn(2, 1, 9, 4)
    with ow.Context():
        ow.attention(x, x, x, lengths=torch.tensor([1, 2]))
        built = ow.stats()["plan_builds"]
        ow.attention(x, x, x, lengths=torch.tensor([9, 0]))
        assert ow.stats()["plan_builds"] == built


def test_options_follow_the_mask_by_position():
    x = torch.randn(1, 5, 4)
    by_position = ow.attention(x, x, x, None, True, "top_left", 0.5, lengths=3)
    by_name = ow.attention(x, x, x, causal=True, scale=0.5, lengths=3)
    assert torch.equal(torch.from_dlpack(by_position), torch.from_dlpack(by_name))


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


def test_flops_count_only_the_scores_that_causality_and_the_window_leave():
    query, key = torch.zeros(2, 3, 8), torch.zeros(2, 5, 8)
    for options, scores in [
        ({}, 15),
        ({"causal": True}, 6),
        ({"causal": True, "alignment": "bottom_right"}, 12),
        ({"left_window_size": 1, "right_window_size": 1}, 8),
        ({"left_window_size": 1, "alignment": "bottom_right"}, 9),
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
        ("attention", [(1, 3, 4)] * 3, {"left_window_size": -2}, "left_window_size is -2"),
        ("attention", [(1, 3, 4)] * 3, {"right_window_size": -2}, "right_window_size is -2"),
        ("attention", [(1, 3, 4)] * 3, {"lengths": torch.ones(())}, "lengths has dtype f32"),
        (
            "attention",
            [(2, 1, 3, 4)] * 3,
            {"lengths": torch.ones(3).int()},
            r"lengths .* broadcasts to \[2\]",
        ),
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
