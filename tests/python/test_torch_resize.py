"""`interpolate` picks eager's pixels, forward and backward, at every size and scale."""

import random

import pytest
import torch
import torch.nn.functional as F

from compiling import compiled, operations_in, ran
from torch_opinfo_checks import Sample, check

pytestmark = pytest.mark.usefixtures("fresh_compiler")

NEAREST = ["nearest", "nearest-exact"]


def test_a_position_that_falls_short_in_f32_takes_the_pixel_before(steps):
    x = torch.arange(480.0).view(1, 1, 480)
    assert ran(compiled(lambda x: F.interpolate(x, 224)), x)[0, 0, 119] == 254
    assert operations_in(steps) == {"resize": 1}


@pytest.mark.parametrize("width, rows", [(90, [0, 0, 0, 1, 1, 2]), (9, [0, 0, 1, 1, 2, 2])])
def test_a_scale_that_doubles_an_axis_counts_only_in_a_wide_image(width, rows):
    x = torch.arange(3.0).view(3, 1).repeat(1, 8, 1, width)
    y = ran(compiled(lambda x: F.interpolate(x, scale_factor=2.2)), x)
    assert y[0, 0, :, 0].tolist() == rows
    assert torch.equal(y, F.interpolate(x, scale_factor=2.2))


def resizings(mode, rank, count):
    """Narrow and wide images in both layouts, which eager gives to different kernels."""
    choose = random.Random(f"{mode}{rank}")
    for _ in range(count):
        sizes = [choose.choice([1, 2, 3, 6, 7, 14]) for _ in range(rank - 1)]
        sizes += [choose.choice([2, 3, 6, 14, 26, 90, 140])]
        x = torch.randn(choose.choice([1, 2]), choose.choice([1, 3, 5]), *sizes)
        if choose.random() < 0.4:
            x = x.movedim(1, -1).contiguous().movedim(-1, 1)
        if choose.random() < 0.5:
            target = {"size": [choose.randint(1, 3 * n + 40) for n in sizes]}
        else:
            scales = [0.6, 0.7, 1.0, 1.05, 1.1, 1.3, 1.7, 2.0, 2.1, 2.2, 3.0]
            target = {"scale_factor": [choose.choice(scales[2 * (n < 2) :]) for n in sizes]}
        yield Sample(F.interpolate, (x.requires_grad_(),), {"mode": mode, **target})


@pytest.mark.parametrize("rank", [1, 2, 3])
@pytest.mark.parametrize("mode", NEAREST)
def test_nearest_modes_agree_with_eager_at_many_sizes(mode, rank):
    assert not check(list(resizings(mode, rank, 40)))


@pytest.mark.parametrize(
    "mode, rank", [("linear", 1), ("bilinear", 2), ("bicubic", 2), ("trilinear", 3)]
)
def test_a_scale_that_keeps_a_length_has_eagers_gradient(mode, rank):
    x = torch.randn(1, 2, *[6] * rank, requires_grad=True)
    scales = [1.1, (1.1, 2.1, 0.5)[:rank], (1.5, 1.1, 1.05)[:rank]]
    assert not check([Sample(F.interpolate, (x, None, scale, mode)) for scale in scales])
