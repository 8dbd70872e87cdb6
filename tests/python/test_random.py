"""Seeds of the random operators, in eager calls and in engines, and their distributions."""

import numpy as np
import pytest

import opweave as ow
from peers.dropout import words

COUNT = 40_000


def test_an_f32_value_has_the_top_bits_of_one_word():
    drawn = ow.random_uniform([37], seed=5, offset=3).numpy()
    np.testing.assert_array_equal(drawn, (words(37, 5, 3) >> 8) / 2**24)


@pytest.mark.parametrize("dtype", ["f16", "bf16"])
def test_a_half_never_rounds_up_to_the_end_of_the_range(dtype):
    drawn = ow.random_uniform([COUNT], dtype, seed=1).astype("f32").numpy()
    assert drawn.min() >= 0 and 0.99 < drawn.max() < 1


def test_normal_values_have_the_moments_and_the_tails():
    z = (ow.random_normal([COUNT], mean=3, std=2, seed=1).numpy() - 3) / 2
    assert [z.mean(), z.var(), (z**4).mean() / 3] == pytest.approx([0, 1, 1], abs=0.05)


def test_classes_come_in_proportion_to_their_weights():
    drawn = ow.random_categorical(np.float32([1, 0, 3, 4, 0]), COUNT, seed=1).numpy()
    counts = np.bincount(drawn, minlength=5)
    assert counts / COUNT == pytest.approx([1 / 8, 0, 3 / 8, 1 / 2, 0], abs=0.01)
    assert counts[1] == counts[4] == 0


@pytest.mark.parametrize("row", [[0, 0], [1, -1], [1, np.nan], [1, np.inf]])
def test_bad_weights_are_an_error_before_anything_is_written(row):
    out = np.full((2, 1), 7)
    with pytest.raises(ow.Error, match="row 1 of weights"):
        ow.random_categorical(np.float32([[1, 1], row]), out=out)
    assert (out == 7).all()


def test_calls_without_a_seed_differ_and_share_a_plan():
    with ow.Context():
        first = ow.random_uniform([9]).numpy()
        builds = ow.stats()["plan_builds"]
        assert (ow.random_uniform([9], high=2, offset=4).numpy() != first).all()
        assert (ow.random_uniform([9]).numpy() != first).all()
        assert ow.stats()["plan_builds"] == builds


def test_an_engine_draws_anew_in_each_call_and_run_unless_the_run_has_a_seed(tmp_path):
    def body(arrays):
        return [arrays["x"] + ow.random_normal([9]), arrays["x"] + ow.random_normal([9])]

    def run(engine, **seed):
        return np.stack([y.numpy() for y in engine.run([np.zeros(9, np.float32)], **seed)])

    engine = ow.compile(ow.Graph(body, {"x": ("f32", [9])}))
    drawn = [run(engine), run(engine), run(engine, seed=1), run(engine, seed=2)]
    assert len(np.unique(drawn)) == 4 * 2 * 9
    engine.save(tmp_path / "engine")
    for each in (engine, engine.clone(), ow.compile(tmp_path / "engine")):
        np.testing.assert_array_equal(run(each, seed=1), drawn[2])
