"""Indexing: bad indices, repeated ones, updates in place and threads."""

import mmap

import numpy as np
import pytest
import torch

import opweave as ow
import peers

X = np.arange(6, dtype=np.float32).reshape(3, 2)
ROWS = np.array([0, 2])


@pytest.fixture(params=["highway", "reference"])
def backend(request):
    with ow.Context(only=request.param):
        yield


def calls_into(out, rows):
    """A call of every operator with a result like X, whose indices on axis 0 are `rows`."""
    grid = np.stack([rows, rows], axis=1)
    return [
        lambda: ow.embedding(X, rows, out=out),
        lambda: ow.embedding_backward(X, rows, X.shape, out=out),
        lambda: ow.gather(X, grid, out=out),
        lambda: ow.gather_backward(X, grid, X.shape, out=out),
        lambda: ow.index_select(X, rows, out=out),
        lambda: ow.index_select_backward(X, rows, X.shape, out=out),
        lambda: ow.index(X, [grid, np.array([0, 1])], out=out),
        lambda: ow.scatter(X, grid, X, out=out),
        lambda: ow.scatter_backward(X, grid, out=(out, None)),
        lambda: ow.index_copy(out, rows, X, out=out),
        lambda: ow.index_copy_backward(X, rows, out=(None, out)),
        lambda: ow.index_add(X, rows, X, out=out),
        lambda: ow.index_add_backward(X, rows, out=(out, ow.SKIP)),
        lambda: ow.index_put(X, X, [grid, np.array([0, 1])], out=out),
    ]


@pytest.mark.parametrize("stray", [3, -4, 2**63 - 1, -(2**63)])
def test_an_index_out_of_range_fails_before_anything_is_written(backend, stray):
    out = np.full_like(X, 9)
    for call in calls_into(out, np.array([0, 1, stray])):
        with pytest.raises(ow.Error, match=r"indices.* holds .*, expected -3 to 2 for axis 0"):
            call()
        assert (out == 9).all()


def test_a_stray_index_among_many_is_named():
    indices = np.zeros(200_000, np.int32)
    indices[-1] = 2
    with ow.Context(threads=2), pytest.raises(ow.Error, match=r"index: indices\[1\] holds 2,"):
        ow.index(X, [np.array(0), indices])


def test_i64_stays_exact(backend):
    x = np.array([2**62 + 1, 2**63 - 1])
    assert ow.gather(x, np.array([1, 0])).numpy().tolist() == x[::-1].tolist()
    summed = ow.index_add(x, np.array([0, 0, 1]), np.array([1, 1, 1]))
    assert summed.numpy().tolist() == [2**62 + 3, -(2**63)]


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
@pytest.mark.parametrize("width", [1, 600])
def test_halves_are_summed_in_f32_and_rounded_once(dtype, width):
    grad, tokens = torch.ones(4096, width, dtype=dtype), torch.ones(4096, dtype=torch.int64)
    with ow.Context(threads=2):
        summed = torch.from_dlpack(ow.embedding_backward(grad, tokens, (2, width)))
    assert summed.tolist() == [[0] * width, [4096] * width]


def test_sums_run_in_the_order_of_the_indices():
    source = np.array([[1e8, 1], [-1e8, 1]], np.float32)
    indices = np.zeros((2, 2), np.int64)
    for layout in (source, np.asfortranarray(source)):
        assert ow.index_add(np.zeros(1, np.float32), indices, layout).numpy().tolist() == [1]


@pytest.mark.parametrize("operator", [ow.index_copy, ow.index_add])
@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_a_cache_updated_in_place_has_only_its_new_rows_touched(operator, dtype, tmp_path):
    # Each position is a page of a mapped file. Touching one beyond the file's end is a bus error.
    path, page = tmp_path / "cache", mmap.PAGESIZE
    with path.open("w+b") as file:
        file.truncate(64 * page)
        memory = mmap.mmap(file.fileno(), 0)
        file.truncate(2 * page)
    cache = np.frombuffer(memory, dtype).reshape(1, 64, 4, -1).transpose(0, 2, 1, 3)
    new = np.ones_like(cache, shape=(1, 4, 1, cache.shape[3]))
    with ow.Context():
        operator(cache, np.array([1]), new, axis=2, out=cache)
        assert (ow.stats()["in_place"], ow.stats()["reorders"]) == (1, 0)
    assert np.fromfile(path, dtype).reshape(2, -1).mean(axis=1).tolist() == [0, 1]


def whole_numbers(*shape):
    return torch.randint(-9, 9, shape, generator=torch.Generator().manual_seed(sum(shape)))


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.int64])
@pytest.mark.parametrize("axis", [0, 1])
def test_two_threads_match_pytorch(dtype, axis):
    x, source = whole_numbers(260, 300).to(dtype), whole_numbers(260, 300).flip(0).to(dtype)
    grid, line = whole_numbers(260, 300), whole_numbers(x.shape[axis])
    expanded = line.unsqueeze(1 - axis).expand(x.shape)
    calls = [
        ("gather", (x, grid), {}),
        ("gather", (x, expanded), {}),
        ("index_select", (x, line), {}),
        ("scatter", (x, grid, source), {"reduction": "none"}),
        ("scatter", (x, grid, source), {"reduction": "add"}),
        ("scatter", (x, expanded, source), {"reduction": "none"}),
        ("scatter", (x, expanded, source), {"reduction": "add"}),
        ("index_add", (x, line, source), {}),
    ]
    with ow.Context(threads=2):
        for op, inputs, options in calls:
            actual = torch.from_dlpack(getattr(ow, op)(*inputs, axis=axis, **options))
            assert torch.equal(actual, peers.find(op)(*inputs, axis=axis, **options)), op


def test_index_put_into_zeros_is_the_backward_of_index():
    x = torch.zeros(20, 30, dtype=torch.float32, requires_grad=True)
    indices, grad = [whole_numbers(300, 1), whole_numbers(250)], whole_numbers(300, 250).float()
    x[tuple(indices)].backward(grad)
    with ow.Context(threads=2):
        actual = ow.index_put(x.detach(), grad, indices, reduction="add")
    assert torch.equal(torch.from_dlpack(actual), x.grad)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ow.embedding(X, X), "embedding: indices has dtype f32, expected one of i32, i64"),
        (lambda: ow.embedding(X[0], ROWS), "weights has shape .* expected 2 axes"),
        (lambda: ow.embedding(X, ROWS, 3), "padding_index is 3, expected one of the 3 rows"),
        (
            lambda: ow.embedding_backward(X, ROWS, (3, 2)),
            r"grad has shape \[3, 2\], expected \[2, 2\]",
        ),
        (lambda: ow.embedding_backward(X, ROWS), "weights_shape is .* expected 2 axes"),
        (lambda: ow.gather_backward(X, ROWS, (-3,)), "no negative size"),
        (lambda: ow.gather(X, ROWS), "indices has shape .* expected 2 axes"),
        (lambda: ow.gather(X, np.zeros((1, 3), int)), r"within \[3, 2\] on every axis but 0"),
        (lambda: ow.index_select(X, ROWS, 2), "axis is 2"),
        (lambda: ow.index_select(X, np.zeros((1,) * 8, int)), "expected 0 to 7 axes"),
        (lambda: ow.index(X, [ROWS, ROWS], 1), "got 2 arrays of indices from axis 1 on"),
        (lambda: ow.index(X, [ROWS, np.zeros(3, int)]), r"indices\[1\] .* broadcasts with \[2\]"),
        (lambda: ow.index(X, []), r"indices\[0\] is missing"),
        (lambda: ow.scatter(X, np.zeros((4, 2), int), X), r"source .* at least \[4, 2\]"),
        (lambda: ow.index_copy(X, ROWS, X), r"source has shape \[3, 2\], expected \[2, 2\]"),
        (lambda: ow.index_copy(X[:0], ROWS, X[:2]), "no indices for the empty axis 0"),
        (lambda: ow.index_add(X, ROWS, X[:2].astype(float)), "source has dtype f64"),
        (lambda: ow.index_put(X, X, [ROWS]), r"source .* broadcasts to \[2, 2\]"),
    ],
)
def test_bad_input_gets_an_error(call, message):
    with pytest.raises(ow.Error, match=message):
        call()
