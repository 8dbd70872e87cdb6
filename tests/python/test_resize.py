import numpy as np
import pytest
import torch
import torch.nn.functional as F
from onnx import helper
from onnx.reference import ReferenceEvaluator

import opweave as ow
from against_peer import LAYOUTS, check_on_two_threads

COORDINATES = ["half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric"]
ROUNDINGS = ["floor", "ceil", "round_prefer_floor", "round_prefer_ceil"]
X = np.random.default_rng(1).uniform(-2, 2, (1, 2, 4, 6)).astype(np.float32)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
def test_large_images_match_pytorch(mode, layout):
    x = np.random.default_rng(1).uniform(-2, 2, (1, 21, 45, 90)).astype(np.float32)
    check_on_two_threads("resize", x, layout, mode=mode, scale_height=2.75, scale_width=0.625)


@pytest.mark.parametrize("coordinates", COORDINATES)
@pytest.mark.parametrize(
    ("mode", "rounding"),
    [("linear", "floor"), ("cubic", "floor"), *(("nearest", r) for r in ROUNDINGS)],
)
def test_the_modes_of_onnx_match_its_reference(mode, rounding, coordinates):
    size = [8, 3]
    node = helper.make_node(
        "Resize",
        ["x", "", "", "sizes"],
        ["y"],
        mode=mode,
        nearest_mode=rounding,
        coordinate_transformation_mode=coordinates,
        cubic_coeff_a=-0.5,
    )
    [expected] = ReferenceEvaluator(node).run(None, {"x": X, "sizes": np.array([1, 2, *size])})
    options = {"mode": mode, "rounding": rounding, "coordinates": coordinates}
    for backend in "highway", "reference":
        with ow.Context(only=backend):
            actual = ow.resize(X, size=size, cubic_coefficient=-0.5, **options)
        np.testing.assert_allclose(actual.numpy(), expected, atol=1e-5)


@pytest.mark.parametrize("backend", ["highway", "reference"])
def test_nearest_picks_pytorchs_pixels_by_default(backend):
    sizes = [{"size": n} for n in (*range(1, 100), 224, 299, 1000)]
    scales = [{"scale": n / 10} for n in range(5, 40)]
    for length in (2, 14, 26, 60, 480):
        ramp = torch.arange(float(length)).view(1, 1, -1)
        for target in sizes + scales:
            expected = F.interpolate(ramp, target.get("size"), target.get("scale"))
            with ow.Context(only=backend):
                actual = ow.resize(ramp, **target)
            np.testing.assert_array_equal(actual.numpy(), expected, f"{length}, {target}")


def test_pytorch_half_pixel_takes_a_single_result_from_the_first_position():
    y = ow.resize(X, size=[1, 6], mode="linear", coordinates="pytorch_half_pixel")
    np.testing.assert_array_equal(y.numpy(), X[:, :, :1])


@pytest.mark.parametrize("backend", ["highway", "reference"])
def test_nearest_keeps_every_bit_of_an_integer(backend):
    x = np.array([[[2**63 - 1, -(2**53) - 1]]])
    with ow.Context(only=backend):
        np.testing.assert_array_equal(ow.resize(x, scale=2).numpy(), x.repeat(2, axis=2))


@pytest.mark.parametrize(
    ("x", "options", "message"),
    [
        (X, {}, "no size and no scale"),
        (X, {"size": [3, 0]}, "size is .* expected at least 1"),
        (X, {"size": [3, 3, 3]}, "one for each of the 2 spatial axes"),
        (X, {"size": 2**40}, "too large"),
        (X, {"scale": -1.0}, "scale is -1, expected a positive"),
        (X, {"scale_width": np.nan}, "scale_width is nan"),
        (X, {"scale_depth": 2.0}, "x has 2 spatial axes"),
        (X, {"scale": 0.1}, "gives size 0 on axis 2"),
        (X, {"scale": 1e300}, "64 bits"),
        (X, {"scale": 2.0, "cubic_coefficient": np.inf}, "cubic_coefficient is inf"),
        (X, {"scale": 2.0, "mode": "area"}, "nearest, linear, cubic"),
        (X.astype(np.int32), {"scale": 2.0, "mode": "linear"}, "x has dtype i32"),
        (X[0, 0], {"scale": 2.0}, "3 to 5 axes"),
        (X[:, :, :0], {"size": 2}, "spatial axes that are not empty"),
    ],
)
def test_bad_calls_say_what_is_wrong(x, options, message):
    with pytest.raises(ow.Error, match=f"resize: .*{message}"):
        ow.resize(x, **options)


def test_the_gradient_must_have_the_shape_of_the_result():
    with pytest.raises(ow.Error, match=r"grad has shape .*, expected \[1, 2, 4, 4\]"):
        ow.resize_backward(X, x_shape=(1, 2, 2, 2), scale=2)
