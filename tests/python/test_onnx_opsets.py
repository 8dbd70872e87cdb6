"""What ONNX's node tests leave out: older opsets, and rarer options. ONNX Runtime is the peer."""

import numpy as np
import onnxruntime
import pytest
from onnx.reference import ReferenceEvaluator

import opweave as ow
from onnx_text import normal, one_node
from opweave.onnx import backend

X = normal(2, 4, 5, 6)
CHANNELS = [np.abs(normal(4, 4)[i]) for i in range(4)]
LAST = np.iinfo(np.int64).max


def case(op, opset, *inputs, **attributes):
    return pytest.param(*one_node(op, opset, inputs, **attributes), id=f"{op}-{opset}")


def run_peer(model, feed):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    return onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, feed)


def assert_gives(model, feed, expected):
    for result, wanted in zip(backend.run_model(model, feed), expected, strict=True):
        np.testing.assert_allclose(
            result, wanted, 1e-4, 1e-5, strict=True, err_msg=str(model.graph.node)
        )


@pytest.mark.parametrize(
    ("model", "feed"),
    [
        *(
            case(op, v, X, axis=1)
            for op in ("Softmax", "LogSoftmax", "Hardmax")
            for v in (7, 12, 13)
        ),
        *(case("Softmax", v, X) for v in (11, 13)),
        case("Clip", 7, X, min=-0.5),
        case("Clip", 11, X, None, np.array(0.5, np.float32)),
        case("Clip", 13, np.array([0, LAST]), np.array(2**60 + 1), np.array(2**61 + 1)),
        case("Slice", 9, X, starts=[1, -3], ends=[LAST, -1], axes=[1, 3]),
        case("Slice", 9, X, starts=[1], ends=[2]),
        case("Slice", 10, X, [-1], [-LAST], [3], [-2]),
        case("Slice", 13, X, [-99], [-LAST], [3], [-1]),
        case("Pad", 7, X, pads=[0, 0, 1, -2, 0, 1, 0, 3], value=1.5),
        case("Pad", 10, X, pads=[0, 0, 1, 2, 0, 0, 3, 0], mode="reflect"),
        case("Pad", 11, X, [0, 0, -1, 2, 0, 0, 3, -1], mode="edge"),
        case("Squeeze", 11, normal(1, 3, 1), axes=[-1]),
        case("Squeeze", 13, normal(1, 3, 1)),
        case("Unsqueeze", 11, X, axes=[5, 0]),
        case("Split", 11, X, outputs=2, axis=2, split=[1, 4]),
        case("Split", 13, normal(55), list(range(1, 11)), outputs=10),
        case("ReduceSum", 11, X, axes=[1, -1], keepdims=0),
        case("ReduceMean", 17, X, axes=[2]),
        case("ReduceMax", 7, X),
        case("ReduceLogSumExp", 13, X * 100, axes=[1]),
        case("TopK", 9, X, outputs=2, k=2, axis=1),
        case("TopK", 11, np.array([3, -np.inf, 3, -np.inf], np.float32), [4], outputs=2),
        case("Upsample", 7, X, scales=[1.0, 1.0, 2.0, 3.0]),
        case("Upsample", 9, X, [1.0, 1.0, 2.0, 1.5], mode="linear"),
        case("Resize", 10, X, [1.0, 1.0, 0.6, 0.6]),
        case("Resize", 10, X, [1.0, 1.0, 0.6, 2.0], mode="linear"),
        case("Resize", 13, normal(1, 1, 10), None, [1.0, 1.0, 0.7]),
        case("Resize", 13, X, None, [1.0, 2.0, 2.0, 1.0]),
        case("Dropout", 7, X),
        case("BatchNormalization", 7, X, *CHANNELS, epsilon=0.1),
        case("BatchNormalization", 7, X, *np.abs(normal(4, 4, 5, 6)), spatial=0),
        case("BatchNormalization", 9, normal(3, 4), *CHANNELS),
        case("LayerNormalization", 17, X, normal(2, 1, 1, 6), normal(2, 1, 1, 6)),
        case("Gemm", 7, normal(3, 2), normal(3, 4), normal(2, 1), transA=1, alpha=2.0),
        case("MatMul", 9, np.arange(12).reshape(2, 2, 3), np.arange(6).reshape(3, 2)),
        case("Scatter", 9, normal(3, 2), [[2, 0]], normal(1, 2)),
        case("Tile", 7, X, [1, 2, 1, 3]),
        case("Expand", 8, normal(3, 1), [2, 1, 4]),
        case("Einsum", 12, normal(2, 3, 4), normal(4, 5), normal(5, 2), equation="abc,cd,da->db"),
        case("Einsum", 12, normal(2, 1, 3, 4), normal(1, 5, 4, 3), equation="...ij,...jk"),
        case("Einsum", 12, normal(3, 2, 3), normal(2), equation="iji,j->i"),
        case("Einsum", 12, normal(2, 1), normal(3, 4), equation="ij,jk->ik"),
        case("Einsum", 12, normal(2, 3, 1), normal(1, 5, 4), equation="ijl,jlk->ik"),
        case("BatchNormalization", 15, normal(5), *np.abs(normal(4, 1))),
        case("Pad", 19, normal(2, 3), [0, 7, 5, 4], mode="wrap"),
        case("ConvTranspose", 11, X, normal(4, 2, 3, 2), strides=[2, 2], output_shape=[10, 11]),
        case("ConvTranspose", 11, X, normal(4, 2, 3, 2), strides=[2, 1], auto_pad="SAME_LOWER"),
    ],
)
def test_a_node_agrees_with_onnx_runtime(model, feed):
    assert_gives(model, feed, run_peer(model, feed))


@pytest.mark.parametrize("op", ["AveragePool", "Conv", "LpPool", "MaxPool"])
def test_random_windows_agree_with_onnx_runtime(op):
    rng = np.random.default_rng(0)
    for _ in range(40):
        rank = rng.integers(1, 4)
        kernel = rng.integers(2, 5, rank)
        x = normal(2, 2, *rng.integers(7, 10, rank))
        options = {"kernel_shape": kernel, "strides": rng.integers(1, 3, rank)}
        if rng.random() < 0.3:
            options["auto_pad"] = str(rng.choice(["VALID", "SAME_UPPER", "SAME_LOWER"]))
        else:
            options["pads"] = rng.integers(0, np.tile(kernel, 2))
            if op != "Conv":
                options["ceil_mode"] = rng.integers(2)
            if op != "AveragePool":
                options["dilations"] = rng.integers(1, 3, rank)
        if op == "AveragePool":
            options["count_include_pad"] = rng.integers(2)
        inputs = [x, normal(3, 2, *kernel)] if op == "Conv" else [x]
        model, feed = one_node(op, 19, inputs, **options)
        assert_gives(model, feed, run_peer(model, feed))


@pytest.mark.parametrize(
    "coordinates",
    ["half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric", "half_pixel_symmetric"],
)
@pytest.mark.parametrize(
    "mode", ["floor", "ceil", "round_prefer_floor", "round_prefer_ceil", "linear", "cubic"]
)
def test_resizing_agrees_with_the_reference(coordinates, mode):
    options = {"mode" if mode in {"linear", "cubic"} else "nearest_mode": mode}
    for target in ([[1.0, 1.0, 2.0, 0.5]], [[1.0, 1.0, 1.125, 1.75]], [None, [2, 4, 1, 12]]):
        model, feed = one_node(
            "Resize", 19, [X, None, *target], coordinate_transformation_mode=coordinates, **options
        )
        assert_gives(model, feed, ReferenceEvaluator(model).run(None, feed))


@pytest.mark.parametrize("mode", ["wrap", "reflect", "edge"])
@pytest.mark.parametrize("size", [1, 2, 3])
def test_padding_may_be_wider_than_its_axis(mode, size):
    x = normal(2, size)
    for before, after in ((0, size), (size - 1, 1), (7, 2), (3, 11)):
        expected = np.pad(x, ((1, 0), (before, after)), mode)
        assert_gives(*one_node("Pad", 19, [x, [1, before, 0, after]], mode=mode), [expected])


@pytest.mark.parametrize("dtype", [np.uint8, np.int8, np.int32])
@pytest.mark.parametrize(
    "options", [{"mode": "linear"}, {"mode": "cubic"}, {"mode": "linear", "antialias": 1}], ids=str
)
def test_interpolated_integers_are_rounded_and_saturate(dtype, options):
    info = np.iinfo(dtype)
    x = np.random.default_rng(0).integers(info.min, info.max, (1, 2, 5, 6), dtype, endpoint=True)
    x[0, 0, :2], x[0, 0, 2:] = info.min, info.max
    model, feed = one_node("Resize", 19, [x, None, [1.0, 1.0, 2.0, 2.0]], **options)
    expected = ReferenceEvaluator(model).run(None, feed)[0]
    np.testing.assert_array_equal(backend.run_model(model, feed)[0], expected, strict=True)


def test_opset_6_broadcasts_from_the_axis_that_it_names():
    b = normal(4, 5)
    assert_gives(*one_node("Sub", 6, [X, b], broadcast=1, axis=1), [X - b[:, :, None]])
    assert_gives(*one_node("Mul", 6, [X, normal(6)], broadcast=1), [X * normal(6)])


def test_a_slope_is_for_each_channel_in_opset_6_and_broadcasts_in_7():
    x, slope = normal(2, 3, 3), normal(3)
    assert_gives(*one_node("PRelu", 6, [x, slope]), [np.where(x > 0, x, x * slope[:, None])])
    assert_gives(*one_node("PRelu", 7, [x, slope]), [np.where(x > 0, x, x * slope)])


def test_opset_6_trains_unless_it_is_told_to_test():
    scale, bias, mean, variance = (values[:, None, None] for values in CHANNELS)
    batch = {"axis": (0, 2, 3), "keepdims": True}
    for is_test, (m, v) in enumerate([(X.mean(**batch), X.var(**batch)), (mean, variance)]):
        model = one_node("BatchNormalization", 6, [X, *CHANNELS], is_test=is_test)
        assert_gives(*model, [(X - m) / np.sqrt(v + 1e-5) * scale + bias])
    assert_gives(*one_node("Dropout", 6, [X], is_test=1), [X])
    (dropped,) = backend.run_model(*one_node("Dropout", 6, [np.ones(200, np.float32)]))
    assert set(dropped) == {0, 2}


def test_the_dropout_mask_is_bool_from_opset_10_on():
    for opset, dtype in ((9, np.float32), (10, bool)):
        assert_gives(*one_node("Dropout", opset, [X], outputs=2), [X, np.ones(X.shape, dtype)])


def test_group_norm_has_a_parameter_for_each_group_in_opset_18():
    scale, bias = normal(2, 2)
    expected = run_peer(
        *one_node("GroupNormalization", 21, [X, scale.repeat(2), bias.repeat(2)], num_groups=2)
    )
    assert_gives(*one_node("GroupNormalization", 18, [X, scale, bias], num_groups=2), expected)


def test_an_even_lrn_window_reaches_further_after_its_channel():
    squares = X**2 + np.concatenate([X[:, 1:], np.zeros_like(X[:, :1])], 1) ** 2
    assert_gives(*one_node("LRN", 13, [X], size=2, alpha=1.0), [X / (1 + squares / 2) ** 0.75])


@pytest.mark.parametrize("opset", [5, 30])
def test_an_opset_out_of_range_is_refused(opset):
    with pytest.raises(ow.Error, match=f"opset {opset} is not supported, expected 6 to 29"):
        backend.run_model(*one_node("Relu", opset, [X]))
