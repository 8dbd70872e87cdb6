"""Concat, split, pad, fill and range: what the cases cannot express."""

import numpy as np
import pytest
import torch

import opweave as ow

X = np.arange(6, dtype=np.float32).reshape(2, 3)


@pytest.fixture(autouse=True, params=["highway", "reference"])
def backend(request):
    with ow.Context(only=request.param, threads=2):
        yield


def test_concat_undoes_a_split_into_many_pieces():
    x = np.arange(2 * 101).reshape(2, 101) + 2**60
    pieces = ow.split(x, sizes=2, axis=1)
    assert [piece.shape[1] for piece in pieces] == [2] * 50 + [1]
    np.testing.assert_array_equal(ow.concat(pieces, axis=1).numpy(), x)


def test_a_split_into_one_piece_is_still_a_tuple():
    (piece,) = ow.split(X, sizes=5)
    np.testing.assert_array_equal(piece.numpy(), X)


@pytest.mark.parametrize("mode", ["constant", "reflect", "replicate", "circular"])
def test_a_large_pad_and_its_backward_match_pytorch(mode):
    x = torch.randint(-9, 9, (2, 8, 80, 70)).float().requires_grad_()
    expected = torch.nn.functional.pad(x, (3, 60, 65, 2), mode)
    grad = torch.randint_like(expected, -9, 9)
    expected.backward(grad)
    options = {"before": (65, 3), "after": (2, 60), "mode": mode}
    assert torch.equal(torch.from_dlpack(ow.pad(x.detach(), **options)), expected)
    assert torch.equal(torch.from_dlpack(ow.pad_backward(grad, **options)), x.grad)


def test_the_backward_of_pad_sums_halves_in_f32():
    grad = torch.ones(1024, dtype=torch.bfloat16)
    assert torch.from_dlpack(ow.pad_backward(grad, after=1023, mode="replicate")).item() == 1024


def test_fill_writes_only_its_view_and_plans_once():
    whole = np.zeros((600, 600), np.int32)
    view = whole[1::2, ::-2]
    ow.fill(view.shape, "i32", 1, out=view)
    builds = ow.stats()["plan_builds"]
    ow.fill(view.shape, "i32", -7.9, out=view)
    assert ow.stats()["plan_builds"] == builds
    assert (view == -7).all()
    assert np.count_nonzero(whole) == view.size


def test_integers_are_exact_to_the_ends_of_i64():
    low, high = -(2**63), 2**63 - 1
    assert ow.fill(1, "i64", integer=high).numpy().tolist() == [high]
    assert ow.pad(np.array([high]), before=1, integer=low).numpy().tolist() == [low, high]
    for numbers in [(low, high, 2**62 + 1), (high, low, low), (high - 3, high, 1)]:
        assert ow.range(integers=numbers).numpy().tolist() == list(range(*numbers))


def test_a_long_range_does_not_drift():
    expected = (0.5 + 0.1 * np.arange(200_000)).astype(np.float32)
    np.testing.assert_array_equal(ow.range(0.5, 20_000.45, 0.1, "f32").numpy(), expected)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ow.split(X, (1, 1), 1), r"split: sizes is \[1, 1\], expected .* add up to 3"),
        (lambda: ow.split(X, (3, -1)), "none negative"),
        (lambda: ow.split(X, ()), "one or more sizes"),
        (lambda: ow.split(X, 0), "a size that cuts 2"),
        (lambda: ow.split(torch.zeros(1).expand(2**40)), "at most 65536 pieces"),
        (lambda: ow.pad(X, (1, 1, 1)), "pad: before is .* expected at most 2 amounts"),
        (lambda: ow.pad(X, after=2**63 - 1), r"at most 2\^60"),
        (lambda: ow.pad(X, -2, -2), "axis 1 of size 3 .* cropped"),
        (lambda: ow.pad(X, -4, 9), "axis 1 of size 3 .* cropped"),
        (lambda: ow.pad(X, 3, mode="reflect"), "less than its size in reflect mode"),
        (lambda: ow.pad(X, 4, mode="circular"), "at most its size in circular mode"),
        (lambda: ow.pad(X, -1, mode="replicate"), "no negative amount"),
        (lambda: ow.pad(X[:, :0], 1, mode="replicate"), "an element to repeat"),
        (
            lambda: ow.pad(X.astype(np.uint8), 1, value=-1),
            "pad: value is -1, expected a value of u8",
        ),
        (lambda: ow.pad_backward(X, 2, 2), "grad has shape .* room for the padding"),
        (lambda: ow.fill(-1), "fill: .* no negative size"),
        (lambda: ow.fill(1, "i64", 2**53 + 1), "integer takes larger ones"),
        (lambda: ow.fill(1, "i32", float("nan")), "value is nan"),
        (lambda: ow.fill(1, "s8", integer=128), "integer is 128, expected a value of s8"),
        (lambda: ow.range(0, 5, 0), "range: step is 0"),
        (lambda: ow.range(0, 5, -1, "f32"), "leads from 0 to 5"),
        (lambda: ow.range(0, 5, 0.5), "step is 0.5, expected a whole number"),
        (lambda: ow.range(0, float("inf"), dtype="f32"), "stop is inf, expected a finite number"),
        (lambda: ow.range(0, 1, 1e-300, "f32"), r"at most 2\^60"),
        (lambda: ow.range(0, 257, dtype="u8"), "the last element is 256"),
        (lambda: ow.range(0, 2, dtype="bool"), "dtype is bool"),
        (lambda: ow.range(integers=(0, 5)), "a start, a stop and a step"),
    ],
)
def test_bad_input_gets_an_error(call, message):
    with pytest.raises(ow.Error, match=message):
        call()
