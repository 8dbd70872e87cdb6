"""Attention over a KV cache, beyond the conformance matrix."""

import numpy as np
import pytest

import opweave as ow
from fusion import normal

TABLES = np.cos(normal(3000, 16)), np.sin(normal(3000, 16))


def tokens(length, heads=6, key_heads=2):
    return [normal(1, n, length, 32, seed=i) for i, n in enumerate((heads, key_heads, key_heads))]


def all_at_once(query, key, value, **options):
    tables = [table[: query.shape[2]] for table in TABLES]
    query, key = (ow.rotary_embedding(x, *tables) for x in (query, key))
    with ow.Context(only="reference"):
        last = query.numpy()[:, :, -40:]
        return ow.attention(
            last, key, value, causal=True, alignment="bottom_right", **options
        ).numpy()


@pytest.mark.parametrize("dtype, tolerance", [("f32", 1e-5), ("f16", 2e-3), ("bf16", 2e-2)])
@pytest.mark.parametrize("window", [-1, 7])
def test_steps_in_place_give_the_whole_sequences_result(dtype, tolerance, window):
    new = tokens(40)
    caches = [
        ow.from_dlpack(np.full((1, 2, 50, 32), np.nan, np.float32)).astype(dtype) for _ in "kv"
    ]
    results = []
    with ow.Context(strict=True):
        for start, end in [(0, 30), (30, 33), *((i, i + 1) for i in range(33, 40))]:
            step = [x[:, :, start:end] for x in new]
            result, *_ = ow.cached_attention(
                *step,
                *caches,
                np.array([end]),
                *TABLES,
                left_window_size=window,
                out=[None, *caches],
            )
            results.append(result.numpy())
    expected = all_at_once(*new, left_window_size=window)
    np.testing.assert_allclose(np.concatenate(results, 2), expected, atol=tolerance)
    assert np.isnan(caches[0].astype("f32").numpy()[:, :, 40:]).all()


@pytest.mark.parametrize("length", [1, 700, 2999])
def test_threads_share_the_keys_of_one_long_sequence(length):
    new = tokens(length, heads=4, key_heads=1)
    caches = [np.zeros((1, 1, 3000, 32), np.float32) for _ in "kv"]
    ow.cached_attention(*new, *caches, np.array([length]), *TABLES, out=[ow.SKIP, *caches])
    operands = *(x[:, :, -1:] for x in new), *caches, np.array([length]), *TABLES
    with ow.Context(threads=2):
        assert "parts" in str(ow.explain("cached_attention", *operands))
        result = ow.cached_attention(*operands)[0].numpy()
    np.testing.assert_allclose(result, all_at_once(*new)[:, :, -1:], atol=1e-5)


@pytest.mark.parametrize(
    "count, length, rows, message",
    [
        (1, 9, 20, "lengths has 9 .* 8 positions of the caches"),
        (1, -1, 20, "lengths has -1"),
        (1, 6, 5, "5 positions of the rotary tables"),
        (9, 8, 20, "9 new tokens"),
    ],
)
def test_tokens_that_do_not_fit_change_nothing(count, length, rows, message):
    caches = [np.ones((1, 2, 8, 32), np.float32) for _ in "kv"]
    tables = [table[:rows] for table in TABLES]
    with pytest.raises(ow.Error, match=message):
        ow.cached_attention(
            *tokens(count), *caches, np.array([length]), *tables, out=[None, *caches]
        )
    assert (np.array(caches) == 1).all()
