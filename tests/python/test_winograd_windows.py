"""A result of Winograd's convolution depends only on its own window, forward and backward."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F

import opweave as ow

LARGEST = float(np.finfo(np.float32).max)
OUTLIERS = [1e3, 1e5, 1e9, 1e30, -LARGEST, np.inf, -np.inf, np.nan]


@pytest.fixture(params=["forward4", "forward2", "backward4", "backward2", "default"])
def convolve(request):
    """A function of images and weights that convolves with a padding of 1 in one of the ways."""
    way, side = request.param[:-1], request.param[-1]
    torch.manual_seed(0)

    def run(x, weights):
        if way == "forward":
            with ow.Context(only=[f"highway.packed/winograd{side}"]):
                return torch.from_dlpack(ow.conv(x, weights, padding=1))
        if way == "backward":
            turned = weights.flip(2, 3).transpose(0, 1).contiguous()
            source = torch.zeros(len(x), len(weights), *x.shape[2:])
            with ow.Context(only=[f"onednn.conv_backward/winograd{side}"]):
                return torch.from_dlpack(ow.conv_backward(x, source, turned, padding=1)[0])
        return torch.from_dlpack(ow.conv(x, ow.freeze(weights), padding=1))

    return run


def assert_right_in_each_window(actual, x, weights):
    """Each result is judged by the values in its own window, so a window of zeros gives 0."""
    x, weights = x.double(), weights.double()
    expected = F.conv2d(x, weights, padding=1)
    terms = F.conv2d(x.abs(), weights.abs().amax((2, 3), True).expand_as(weights), padding=1)
    finite = expected.isfinite()
    torch.testing.assert_close(actual[~finite].double(), expected[~finite], equal_nan=True)
    assert ((actual - expected).abs() <= 2e-5 * terms)[finite].all()


@pytest.mark.parametrize("value", OUTLIERS)
def test_a_mean_filter_gives_one_outside_an_outliers_windows(convolve, value):
    x, weights = torch.ones(1, 16, 16, 16), torch.full((16, 16, 3, 3), 1 / 144)
    x[0, 3, 6, 9] = value
    y = convolve(x, weights)
    assert_right_in_each_window(y, x, weights)
    y[:, :, 5:8, 8:11] = 1
    assert (y[:, :, 1:-1, 1:-1] - 1).abs().max() < 1e-5


@pytest.mark.parametrize("value", OUTLIERS)
def test_an_outlier_at_any_place_of_a_tile_stays_in_its_windows(convolve, value):
    """The image ends in tiles of one row and of three columns, and the channels in a tail."""
    height, width = 9, 7
    x = torch.randn(height * width, 19, height, width)
    weights = torch.randn(70, 19, 3, 3) / 16
    for i, image in enumerate(x):
        image[i % 19, i // width, i % width] = value
    assert_right_in_each_window(convolve(x, weights), x, weights)


@pytest.mark.parametrize("scale", [1, 1e-12, 1e-25, 1e25])
def test_a_window_of_zeros_gives_exactly_zero(convolve, scale):
    mask = (torch.rand(2, 1, 24, 24) < 0.03).float().expand(2, 16, 24, 24).contiguous()
    weights = torch.ones(16, 16, 3, 3)
    assert torch.equal(convolve(mask * scale, weights) != 0, F.conv2d(mask, weights, padding=1) > 0)


def test_a_window_of_zeros_gives_exactly_the_bias():
    x, bias = torch.zeros(4, 64, 32, 32), torch.randn(64)
    x[:, :, 10, 13] = 1
    weights = ow.freeze(torch.randn(64, 64, 3, 3))
    assert "winograd4" in ow.explain(ow.conv, x, weights, bias).kernel
    y = torch.from_dlpack(ow.conv(x, weights, bias))
    y[:, :, 8:11, 11:14] = bias[:, None, None]
    assert torch.equal(y, bias[:, None, None].expand_as(y))


@pytest.mark.parametrize(("pixels", "taps"), [(LARGEST, 1e-3), (1e-3, LARGEST), (1e18, 1e18)])
def test_finite_input_overflows_only_where_the_direct_form_would(convolve, pixels, taps):
    x = (2 * torch.rand(1, 16, 12, 12) - 1) * pixels
    weights = (2 * torch.rand(16, 16, 3, 3) - 1) * taps
    y = convolve(x, weights)
    assert y.isfinite().all()
    assert_right_in_each_window(y, x, weights)


@pytest.mark.parametrize("value", [np.inf, np.nan])
def test_a_weight_that_is_not_finite_gives_what_the_direct_form_does(convolve, value):
    x, weights = 1 + torch.rand(1, 16, 12, 12), torch.randn(16, 16, 3, 3)
    weights[5, 2, 1, 1] = value
    assert_right_in_each_window(convolve(x, weights), x, weights)


@pytest.mark.parametrize("weights_of", ["other units", "one filter each", "one filter ignores it"])
def test_a_large_channel_hides_no_outlier_in_another(convolve, weights_of):
    x, weights = 1 + torch.rand(1, 16, 16, 16), torch.randn(16, 16, 3, 3)
    x[0, 0] *= 1e9
    x[0, 7, 6, 9] = 1e9
    if weights_of == "other units":
        weights[:, 0] /= 1e9
    elif weights_of == "one filter each":
        weights *= torch.eye(16)[:, :, None, None]
    else:
        weights[3, 0] = 0
    assert_right_in_each_window(convolve(x, weights), x, weights)


@pytest.mark.parametrize("side", [2, 4])
def test_a_tile_that_is_convolved_directly_has_its_epilogue_in_place(side):
    x, weights, bias = torch.randn(2, 20, 14, 14), torch.randn(70, 20, 3, 3) / 16, torch.randn(70)
    x[:, 4, 5, 5] = np.nan
    y = torch.randn(2, 70, 14, 14).contiguous(memory_format=torch.channels_last)
    expected = F.gelu((F.conv2d(x.double(), weights.double(), bias.double(), padding=1) + y).relu())
    with ow.Context(only=[f"highway.packed/winograd{side}"], verify=True):
        ow.conv(x, weights, bias, padding=1, epilogue=[("add", y), "relu", "gelu"], out=y)
        assert ow.stats()["in_place"] == 1
    torch.testing.assert_close(y, expected.float(), equal_nan=True)


@pytest.mark.parametrize("epilogue", [[], ["relu6"]])
@pytest.mark.parametrize("value", [1, 30, 300, 1e9, np.inf])
def test_verify_mode_accepts_winograd(value, epilogue):
    x, weights = torch.randn(4, 16, 16, 16), torch.randn(16, 16, 3, 3)
    x[:, 5, 9, 10] = value
    with ow.Context(only=["highway.packed/winograd4"], verify=True):
        assert ow.conv(x, weights, epilogue=epilogue).shape == (4, 16, 14, 14)


def along_a_line(x, weights, dilation=1):
    """The result of F(4, 4), once it has been held to each window's own values."""
    options = {"padding": dilation * (weights.shape[2] // 2), "dilation": dilation}
    with ow.Context(only=["highway.packed/winograd1d"]):
        actual = torch.from_dlpack(ow.conv(x, weights, **options))
    x, weights = x.double(), weights.double()
    expected = F.conv1d(x, weights, **options)
    terms = F.conv1d(x.abs(), weights.abs().amax(2, True).expand_as(weights), **options)
    finite = expected.isfinite()
    torch.testing.assert_close(actual[~finite].double(), expected[~finite], equal_nan=True)
    assert ((actual - expected).abs() <= 2e-5 * terms)[finite].all()
    return actual


@pytest.mark.parametrize("value", OUTLIERS)
@pytest.mark.parametrize(("taps", "dilation"), [(3, 1), (4, 2), (5, 3), (7, 1), (11, 2), (32, 1)])
def test_an_outlier_at_any_place_of_a_line_stays_in_its_windows(value, taps, dilation):
    length = 45
    x = torch.randn(length, 19, length)
    for i, line in enumerate(x):
        line[i % 19, i] = value
    along_a_line(x, torch.randn(70, 19, taps) / 16, dilation)


@pytest.mark.parametrize("scale", [1, 1e-12, 1e-25, 1e25])
@pytest.mark.parametrize("taps", [3, 7])
def test_silence_between_clicks_stays_exactly_zero(scale, taps):
    mask = (torch.rand(2, 1, 900) < 0.03).float().expand(2, 16, 900).contiguous()
    weights = torch.ones(16, 16, taps)
    heard = F.conv1d(mask, weights, padding=taps // 2) > 0
    assert torch.equal(along_a_line(mask * scale, weights) != 0, heard)


@pytest.mark.parametrize("dilation", [1, 12, 32])
def test_a_long_line_is_right_across_its_blocks(dilation):
    x, weights = torch.randn(1, 32, 3001), torch.randn(32, 32, 7) / 15
    expected = F.conv1d(x.double(), weights.double(), padding=3 * dilation, dilation=dilation)
    assert (along_a_line(x, weights, dilation) - expected).abs().max() < 4e-6 * expected.abs().max()
    assert "winograd1d" in ow.explain(ow.conv, x, ow.freeze(weights), dilation=dilation).kernel


@pytest.mark.parametrize("shape, taps", [((1, 70, 600), (7,)), ((2, 70, 32, 32), (3, 3))])
def test_an_engine_recovers_its_weights_from_their_transformed_form(shape, taps, tmp_path):
    x, weights = torch.randn(shape), torch.randn(70, 70, *taps)
    graph = ow.Graph(lambda a: ow.conv(a["x"], a["w"]), {"x": ("f32", shape)}, {"w": weights})
    engine = ow.compile(graph)
    assert any("winograd" in step.kernel for step in engine.explain([x]).steps)
    engine.save(tmp_path / "engine")
    assert np.array_equal(ow.compile(tmp_path / "engine").run([x])[0], engine.run([x])[0])
