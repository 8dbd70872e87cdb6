"""Nearest `Resize` picks the pixels of ONNX's specification, on every axis and at every size."""

import math
from fractions import Fraction

import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper

from opweave.onnx import backend
from test_onnx_opsets import run_peer

HALF = Fraction(1, 2)
#: Where position `i` of `m` lies among `n`, in exact arithmetic.
COORDINATES = {
    "asymmetric": lambda i, n, m: Fraction(i * n, m),
    "half_pixel": lambda i, n, m: (i + HALF) * n / m - HALF,
    "half_pixel_symmetric": lambda i, n, m: (i + HALF) * n / m - HALF,
    "pytorch_half_pixel": lambda i, n, m: (i + HALF) * n / m - HALF if m != 1 else 0,
    "align_corners": lambda i, n, m: Fraction(i * (n - 1), max(m - 1, 1)),
}
ROUNDINGS = {
    "floor": math.floor,
    "ceil": math.ceil,
    "round_prefer_floor": lambda x: math.ceil(x - HALF),
    "round_prefer_ceil": lambda x: math.floor(x + HALF),
}
#: The `resize` operator serves the spatial axes, and indexing serves the channels.
AXES = {"channels": 1, "width": 3}


def resizing(length, axis, targets, coordinates, rounding):
    """A model that resizes a ramp to each target, which is a size or a scale, and its feed."""
    nodes, constants = [], []
    for i, target in enumerate(targets):
        is_size = isinstance(target, int)
        values = np.ones(4, np.int64 if is_size else np.float32)
        values[axis] = target
        constants.append(numpy_helper.from_array(values, f"t{i}"))
        inputs = ["x", "", "", f"t{i}"] if is_size else ["x", "", f"t{i}"]
        how = {"coordinate_transformation_mode": coordinates, "nearest_mode": rounding}
        nodes.append(helper.make_node("Resize", inputs, [f"y{i}"], **how))
    x = np.arange(length, dtype=np.float32).reshape([-1 if i == axis else 1 for i in range(4)])
    inputs = [helper.make_tensor_value_info("x", TensorProto.FLOAT, x.shape)]
    outputs = [helper.make_empty_tensor_value_info(node.output[0]) for node in nodes]
    graph = helper.make_graph(nodes, "resizing", inputs, outputs, constants)
    imports = [helper.make_opsetid("", 19)]
    return helper.make_model(graph, opset_imports=imports, ir_version=10), {"x": x}


def test_a_whole_position_is_not_rounded_down_to_the_one_before():
    (y,) = backend.run_model(*resizing(14, 1, [18], "asymmetric", "floor"))
    assert y[0, 9, 0, 0] == 7


@pytest.mark.parametrize("axis", AXES)
@pytest.mark.parametrize("rounding", ROUNDINGS)
@pytest.mark.parametrize("coordinates", COORDINATES)
def test_sizes_give_the_exact_pixels(coordinates, rounding, axis):
    """ONNX Runtime divides in f32, so it may differ where a position is on a boundary."""
    sizes = range(1, 50)
    for length in (6, 14, 26):
        model, feed = resizing(length, AXES[axis], sizes, coordinates, rounding)
        results = zip(sizes, backend.run_model(model, feed), run_peer(model, feed), strict=True)
        for size, ours, theirs in results:
            positions = [COORDINATES[coordinates](i, length, size) for i in range(size)]
            exact = np.clip([ROUNDINGS[rounding](x) for x in positions], 0, length - 1)
            np.testing.assert_array_equal(ours.ravel(), exact, f"{length} to {size}")
            is_clear = [x % HALF != 0 for x in positions]
            np.testing.assert_array_equal(theirs.ravel()[is_clear], exact[is_clear])


@pytest.mark.parametrize("axis", AXES)
@pytest.mark.parametrize("rounding", ROUNDINGS)
@pytest.mark.parametrize("coordinates", [each for each in COORDINATES if "_symmetric" not in each])
def test_scales_give_onnx_runtimes_pixels_or_the_exact_ones(coordinates, rounding, axis):
    """They differ where only the rounding of a scale such as 1.2 moves a position off a tie."""
    scales = [n / 10 for n in range(3, 40)]
    for length in (10, 33, 70):
        model, feed = resizing(length, AXES[axis], scales, coordinates, rounding)
        results = zip(scales, backend.run_model(model, feed), run_peer(model, feed), strict=True)
        for scale, ours, theirs in results:
            assert ours.shape == theirs.shape
            for i in np.flatnonzero(ours != theirs):
                position = COORDINATES[coordinates](int(i), 1, Fraction(float(np.float32(scale))))
                assert ours.flat[i] == ROUNDINGS[rounding](position), f"{length} by {scale}"
