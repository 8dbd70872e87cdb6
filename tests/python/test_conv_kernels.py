"""The grouped and the transposed kernel against PyTorch, on seeded random problems."""

import random

import pytest
import torch
import torch.nn.functional as F

import opweave as ow


def check(kernel, ours, theirs, x, weights, filters, **options):
    """With a NaN in one pixel, and an epilogue that overwrites its residual."""
    x.view(-1)[random.randrange(x.numel())] = torch.nan
    bias = torch.randn(filters)
    plain = theirs(x.double(), weights.double(), bias.double(), **options)
    y = torch.randn(plain.shape).movedim(1, -1).contiguous().movedim(-1, 1)
    expected = (plain + y).relu().tanh()
    with ow.Context(only=[kernel], threads=random.choice([1, 2, 3])):
        ours(x, weights, bias, **options, epilogue=[("add", y), "relu", "tanh"], out=y)
    torch.testing.assert_close(y, expected.float(), equal_nan=True, atol=2e-5, rtol=0)


@pytest.mark.parametrize(
    "groups, channels, filters",
    [
        (9, 2, 2),
        (7, 4, 4),
        (5, 8, 8),
        (3, 16, 16),
        (3, 24, 24),
        (2, 40, 56),
        (11, 1, 2),
        (3, 5, 19),
    ],
)
def test_narrow_groups(groups, channels, filters):
    random.seed(groups * channels)
    torch.manual_seed(0)
    for _ in range(25):
        taps = random.choice([(3,), (3, 3), (3, 3), (1, 3), (2, 3)])
        sizes = [random.randint(3, 33) for _ in taps]
        x = torch.randn(random.randint(1, 2), groups * channels, *sizes)
        weights = torch.randn(groups * filters, channels, *taps) / 8
        options = {
            "stride": random.randint(1, 2),
            "padding": random.randint(0, 3),
            "groups": groups,
        }
        theirs = F.conv1d if len(taps) == 1 else F.conv2d
        check("highway.grouped", ow.conv, theirs, x, weights, len(weights), **options)


@pytest.mark.parametrize("rank", [1, 2])
def test_transposed_windows_that_overlap_abut_or_leave_gaps(rank):
    random.seed(rank)
    torch.manual_seed(0)
    for _ in range(150):
        taps, stride = ([random.randint(1, most) for _ in range(rank)] for most in (8, 4))
        sizes = [random.choice([1, 2, 5, 9]) for _ in range(rank - 1)]
        x = torch.randn(2, random.randint(1, 20), *sizes, random.choice([1, 2, 7, 49, 110]))
        weights = torch.randn(x.shape[1], random.choice([1, 17, 70]), *taps) / 8
        options = {
            "stride": stride,
            "padding": [random.randint(0, (each - 1) // 2) for each in taps],
            "output_padding": [random.randrange(each) for each in stride],
        }
        theirs = F.conv_transpose1d if rank == 1 else F.conv_transpose2d
        filters = weights.shape[1]
        check("highway.transposed", ow.conv_transpose, theirs, x, weights, filters, **options)


def test_an_infinite_weight_of_a_transposed_convolution_stays_where_its_tap_reaches():
    x, weights = torch.ones(1, 16, 5), torch.ones(16, 16, 4)
    weights[0, 0, 3] = torch.inf
    with ow.Context(only=["highway.transposed"]):
        y = torch.from_dlpack(ow.conv_transpose(x, weights, stride=2))
    assert y[0, 0].tolist() == [16, 16, *[32, torch.inf] * 4, 16, torch.inf]
