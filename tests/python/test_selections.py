"""`unique` and `nms`, whose results' sizes depend on the data, and sorting at a larger size."""

import numpy as np
import pytest

import opweave as ow

RANDOM = np.random.default_rng(0)


def eagerly(function, x):
    return [y.numpy() for y in function(ow.from_dlpack(x))]


def in_an_engine(function, x):
    graph = ow.Graph(
        lambda arrays: list(function(arrays["x"])), {"x": (ow.from_dlpack(x).dtype, x.shape)}
    )
    engine = ow.compile(graph)
    engine.run([np.zeros_like(x)])
    return [y.numpy() for y in engine.run([x])]


@pytest.mark.parametrize("run", [eagerly, in_an_engine])
@pytest.mark.parametrize(
    "shape, axis",
    [
        *[((5, 41), None), ((30, 2), 0), ((2, 30, 1), 1), ((0,), None)],
        *[((300, 3), 0), ((60, 11), 0), ((1, 6), 0), ((0, 5), 0), ((2, 3, 50), 2)],
    ],
)
@pytest.mark.parametrize("dtype", [np.float32, np.int64, np.bool_])
def test_unique_agrees_with_numpy(run, shape, axis, dtype):
    x = RANDOM.integers(-2, 3, shape).astype(dtype)
    actual = run(lambda x: ow.unique(x, axis), x)
    values, *others = np.unique(x, True, True, True, axis)
    for ours, theirs in zip(actual, [values, *[each.ravel() for each in others]], strict=True):
        np.testing.assert_array_equal(ours, theirs, strict=True)


def test_long_rows_that_differ_only_at_one_end_need_few_steps():
    x = np.zeros((4, 50_001), np.float32)
    x[0, 0] = x[1, -1] = 1
    x[2] *= -1
    engine = ow.compile(ow.Graph(lambda a: list(ow.unique(a["x"], 0)), {"x": ("f32", x.shape)}))
    _, indices, inverse, counts = (y.tolist() for y in engine.run([x]))
    assert (indices, inverse, counts) == ([2, 1, 0], [2, 1, 0, 0], [2, 1, 1])
    assert len(engine.explain([x]).steps) < 300


def test_rows_with_nan_come_last_in_the_order_of_their_other_elements():
    x = np.float32([[np.nan, 2], [np.nan, 1], [np.inf, 3], [np.nan, 1]])
    assert eagerly(lambda x: ow.unique(x, 0), x)[1].tolist() == [2, 1, 3, 0]


def test_unsorted_values_come_by_first_occurrence_and_no_nan_equals_another():
    actual = eagerly(lambda x: ow.unique(x, sorted=False), np.float32([2, np.nan, 1, 2, np.nan]))
    expected = [[2, np.nan, 1, np.nan], [0, 1, 2, 4], [0, 1, 2, 0, 3], [2, 1, 1, 1]]
    for ours, wanted in zip(actual, expected, strict=True):
        np.testing.assert_array_equal(ours, wanted)


@pytest.mark.parametrize("run", [eagerly, in_an_engine])
def test_nms_gives_the_kept_boxes_without_padding(run):
    boxes = np.float32([[0, 0, 4, 4], [1, 0, 5, 4], [6, 6, 8, 8]])
    scores = np.float32([[0.8, 0.9, 0.7], [0.9, 0.8, 0.1]])
    one, both = run(lambda s: [ow.nms(boxes, s[0]), ow.nms(boxes, s, score_threshold=0.5)], scores)
    assert one.tolist() == [1, 2]
    assert both.tolist() == [[0, 1], [0, 2], [1, 0]]


def test_top_k_of_a_long_line_needs_little_scratch_memory():
    x = RANDOM.standard_normal(672_000, np.float32)
    with ow.Context(workspace_limit=1 << 16):
        values, indices = ow.top_k(x, k=300, axis=-1, largest=True)
        assert ow.stats()["reference_fallbacks"] == 0
    np.testing.assert_array_equal(indices.numpy(), np.argsort(-x, kind="stable")[:300])
    np.testing.assert_array_equal(values.numpy(), x[indices.numpy()])
