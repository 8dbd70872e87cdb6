import pytest
import torch

import opweave as ow
from products import check_with_gradients, integers


@pytest.mark.parametrize(
    ("op", "shapes", "options"),
    [
        ("conv", [(2, 24, 20, 21), (40, 24, 3, 3), (40,)], {"stride": 2, "padding": 1}),
        ("conv_transpose", [(2, 24, 14, 15), (24, 20, 4, 4), (20,)], {"stride": 2, "padding": 1}),
        ("conv_transpose", [(1, 40, 30, 30), (40, 1, 3, 3), (40,)], {"groups": 40, "stride": 2}),
        ("conv_transpose", [(2, 24, 90), (24, 20, 3), (20,)], {"dilation": 2, "output_padding": 1}),
    ],
)
def test_large_problems_on_two_threads(op, shapes, options):
    with ow.Context(threads=2):
        check_with_gradients(op, [integers(*shape) for shape in shapes], **options)


@pytest.mark.parametrize("accumulate", [False, True])
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16], ids=str)
@pytest.mark.parametrize("family", ["highway", "onednn"])
@pytest.mark.parametrize("op", ["conv", "conv_transpose"])
def test_halves_are_rounded_once(op, family, dtype, accumulate):
    x, weights, bias = (integers(*s, dtype=dtype) for s in [(1, 8, 4, 4), (8, 8, 3, 3), (8,)])
    with ow.Context(only=family):
        check_with_gradients(op, [7 * x, weights, bias], accumulate, padding=1)


@pytest.mark.parametrize("op", [ow.conv, ow.conv_transpose])
def test_only_small_problems_skip_packing(op):
    weights = integers(8, 8, 3, 3)
    with ow.Context(strict=True):
        op(integers(1, 8, 4, 4), weights)
    small = f"highway.{op.__name__}"
    assert ow.explain(op, integers(1, 8, 4, 4), weights).kernel == small
    assert ow.explain(op, integers(1, 8, 32, 32), weights).conversions["weights"] == "reordered"


@pytest.mark.parametrize(
    ("x", "weights", "options", "code", "message"),
    [
        ((1, 4, 5), (3, 2, 3), {}, "shape", "weights has shape .*expected 4 on axis 0"),
        ((1, 4, 5), (4, 2, 0), {}, "shape", "a kernel that is not empty"),
        ((1, 4, 0), (4, 2, 3), {}, "shape", "spatial axes that are not empty"),
        ((1, 4, 5), (4, 2, 3), {"groups": 3}, "invalid_argument", "groups is 3"),
        ((1, 4, 5), (4, 2, 3), {"stride": 0}, "invalid_argument", "stride"),
        ((1, 4, 5), (4, 2, 3), {"output_padding": 1}, "invalid_argument", "less than the stride"),
        ((1, 4, 5), (4, 2, 3), {"output_padding": -1}, "invalid_argument", "output_padding"),
        ((1, 4, 5), (4, 2, 3), {"output_padding": (0, 0)}, "invalid_argument", "one for each"),
        ((1, 4, 2), (4, 2, 3), {"padding": 2}, "shape", "less than the 4 positions"),
        ((1, 4, 5), (4, 2, 3), {"stride": 2**62}, "overflow", "64 bits"),
        (
            (1, 4, 5),
            (4, 2, 3),
            {"bias": integers(4)},
            "shape",
            r"bias has shape \[4\], expected \[2\]",
        ),
    ],
)
def test_conv_transpose_rejects(x, weights, options, code, message):
    with pytest.raises(ow.Error, match=f"conv_transpose: .*{message}") as caught:
        ow.conv_transpose(integers(*x), integers(*weights), **options)
    assert caught.value.code == code


def test_the_gradient_has_the_shape_of_the_result():
    x, weights = integers(1, 4, 5), integers(4, 2, 3)
    with pytest.raises(ow.Error, match=r"grad has shape \[1, 4, 5\], expected \[1, 2, 7\]"):
        ow.conv_transpose_backward(x, x, weights)
