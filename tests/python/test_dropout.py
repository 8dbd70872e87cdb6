import numpy as np
import pytest
import torch

import opweave as ow
from peers.dropout import kept, philox


def mask_of(x, **options):
    return torch.from_dlpack(ow.dropout(x, **options)) != 0


def test_the_peer_gives_the_published_philox_vector():
    counter = np.array([[0x243F6A88], [0x85A308D3], [0x13198A2E], [0x03707344]], np.uint64)
    words = philox(counter, (0xA4093822, 0x299F31D0))
    assert words.tolist() == [[0xD16CFE09, 0x94FDCCEB, 0x5001E420, 0x24126EA1]]


@pytest.mark.parametrize("kernel", ["highway", "reference"])
def test_the_first_words_are_the_published_ones_to_the_last_bit(kernel):
    with ow.Context(only=kernel):
        for i, word in enumerate([0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8]):
            assert mask_of(torch.ones(4), probability=word / 2**32)[i]
            assert not mask_of(torch.ones(4), probability=(word + 1) / 2**32)[i]


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("layout", ["nchw", "nhwc", "nChw16c"])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_the_mask_depends_on_no_thread_count_layout_or_dtype(threads, layout, dtype):
    shape, options = (3, 21, 37, 41), {"probability": 0.3, "seed": 2**40 + 1, "offset": 2**32 - 99}
    x = ow.from_dlpack(torch.ones(shape, dtype=dtype)).to_layout(layout)
    with ow.Context(threads=threads):
        mask = mask_of(x, **options)
        assert ow.stats()["reference_fallbacks"] == ow.stats()["reorders"] == 0
    assert torch.equal(mask, kept(shape, **options))
    assert mask.float().mean() == pytest.approx(0.7, abs=0.01)


def test_advancing_the_offset_continues_the_stream_without_a_new_plan():
    whole = mask_of(torch.ones(24), seed=1)
    with ow.Context():
        assert torch.equal(mask_of(torch.ones(10), seed=1), whole[:10])
        builds, offset = ow.stats()["plan_builds"], ow.dropout_advance(10)
        assert torch.equal(mask_of(torch.ones(10), seed=1, offset=offset), whole[12:22])
        assert mask_of(torch.ones(10), seed=2, probability=0).all()
        assert ow.stats()["plan_builds"] == builds


@pytest.mark.parametrize("probability", [-0.1, 1.5, float("nan")])
def test_a_bad_probability_fails_before_anything_is_written(probability):
    x = torch.ones(3)
    with pytest.raises(ow.Error, match=r"dropout: probability is .*, expected 0 to 1"):
        ow.dropout(x, probability=probability, out=x)
    assert x.tolist() == [1, 1, 1]


def test_integers_are_refused():
    with pytest.raises(ow.Error, match="dropout: x has dtype i64"):
        ow.dropout(torch.arange(3))
