"""Inputs that a graph writes to, and outputs that share memory."""

import pytest
import torch
import torch.nn.functional as F

from compiling import assert_same, assert_trains_alike, compiled, counted, ran

pytestmark = pytest.mark.usefixtures("fresh_compiler")


def swap(a, b):
    kept = a.clone()
    a.copy_(b)
    b.copy_(kept)
    return kept * 2


def around_a_fallback(a, b):
    before = a.t().sort().values
    a.mul_(2)
    b.add_(a.sort().values)
    return before + b


WRITERS = {
    "whole": lambda a, b: a.add_(b) * 2,
    "returned": lambda a, b: a.relu_(),
    "nothing_returned": lambda a, b: (a.mul_(b), None)[1],
    "row": lambda a, b: a[1].mul_(b[0]) + 1,
    "columns": lambda a, b: a[:, ::2].zero_() + b[:, 1::2],
    "transposed": lambda a, b: a.t().add_(b).sum(),
    "diagonal": lambda a, b: a.diagonal().add_(1) * b,
    "old_value_kept": lambda a, b: (a.clone(), a.add_(1), a + b),
    "product_of_itself": lambda a, b: a.copy_(a @ a) + b,
    "both": lambda a, b: a.add_(1) * b.mul_(2),
    "swap": swap,
    "around_a_fallback": around_a_fallback,
}
OPERANDS = {
    "apart": lambda m: (m[:16].view(4, 4).clone(), m[16:32].view(4, 4).clone()),
    "with_gaps": lambda m: (m.view(4, 16)[:, 1:9:2], m[:16].view(4, 4).clone().t()),
    "side_by_side": lambda m: (m[:16].view(4, 4), m[16:32].view(4, 4)),
}


def assert_writes_alike(function, operands, **options):
    memory = torch.randn(64)
    twin = memory.clone()
    ours, theirs = operands(memory), operands(twin)
    fast = compiled(function, **options)
    for _ in range(2):
        assert_same(ran(fast, *ours), function(*theirs))
        assert_same((memory, ours), (twin, theirs))


@pytest.mark.parametrize("operands", OPERANDS)
@pytest.mark.parametrize("name", WRITERS)
def test_inputs_are_written_as_in_eager(name, operands):
    strict = operands != "side_by_side" and name not in ("around_a_fallback", "diagonal")
    assert_writes_alike(WRITERS[name], OPERANDS[operands], strict=strict)


@pytest.mark.parametrize(
    "operands",
    [lambda m: (m, m), lambda m: (m[:20], m[10:30]), lambda m: (m.view(8, 8), m.view(8, 8).t())],
    ids=["same", "overlapping", "transposed"],
)
def test_a_write_shows_in_an_aliased_input(operands):
    assert_writes_alike(lambda a, b: (b * 1, a.add_(1) * b, b.mul_(0.5) + a), operands)


def test_a_write_is_known_to_autograd():
    x, w = torch.randn(3), torch.randn(3, requires_grad=True)
    y = (x * w).sum()
    ran(compiled(lambda x: x.add_(1) * 2), x)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        y.backward()


def test_gradients_flow_through_a_written_input():
    def function(x, w):
        x[0].mul_(2)
        return x.add_(w).sin()

    def calling(inner):
        return lambda x, w: (inner(y := x * 1, w), y)

    inputs = torch.randn(3, 4), torch.randn(4)
    assert_trains_alike(calling(function), calling(compiled(function)), *inputs)


@pytest.mark.parametrize("how", ["index_copy", "index_put", "slice"])
@pytest.mark.parametrize("freeze", [False, True])
def test_a_static_kv_cache_is_updated_in_place(how, freeze):
    def decode(keys, values, new, position):
        for cache in (keys, values):
            if how == "index_copy":
                cache.index_copy_(2, position, new)
            elif how == "index_put":
                cache[:, :, position] = new
            else:
                cache[:, :, 3:4] = new
        return F.scaled_dot_product_attention(new, keys, values)

    ours = [torch.randn(1, 2, 32, 16) for _ in range(2)]
    theirs, fast = [x.clone() for x in ours], compiled(decode, freeze=freeze)
    for position in torch.arange(3)[:, None]:
        new = torch.randn(1, 2, 1, 16)
        with counted() as added:
            assert_same(fast(*ours, new, position), decode(*theirs, new, position))
        assert_same(ours, theirs)
        assert (added["in_place"], added["copy_back"], added["reorders"]) == (2, 0, 0)


def sharing(tensors):
    """For each tensor, the first with its memory, and its place in that."""
    pointers = [x.untyped_storage().data_ptr() for x in tensors]
    return [(pointers.index(p), x.storage_offset()) for p, x in zip(pointers, tensors, strict=True)]


VIEWS = {
    "of_an_input": lambda x: (x, x[1], x.t(), x + 1),
    "of_a_result": lambda x: (y := x + 1, y[1:], y.t(), y.detach()),
    "of_a_hidden_result": lambda x: (*(y := x * 2).split(2), y.view(-1)[3:]),
    "expanded": lambda x: (x.sum(0).expand(5, 6),),
    "twice": lambda x: (y := x.exp(), y),
    "equal_but_apart": lambda x: (x + 1, x + 1, x.clone(), x.clone(), x * 1),
    "constants_apart": lambda x: (torch.zeros(3), torch.zeros(3), x + 1),
}


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize("trains", [False, True])
@pytest.mark.parametrize("name", VIEWS)
def test_outputs_share_memory_as_in_eager(name, trains, dynamic):
    function, x = VIEWS[name], torch.randn(4, 6, requires_grad=trains)
    fast = compiled(function, dynamic)
    got, expected = ran(fast, x), function(x)
    assert_same(got, expected)
    assert sharing([x, *got]) == sharing([x, *expected])
    if trains:
        assert_trains_alike(function, fast, x)


def test_a_later_call_leaves_earlier_results_alone():
    fast = compiled(lambda x: (x + 1, torch.ones(3)))
    first = ran(fast, torch.zeros(3))
    first[1].zero_()
    assert [y.tolist() for y in (*first, *fast(torch.ones(3)))] == [[n] * 3 for n in (1, 0, 2, 1)]
