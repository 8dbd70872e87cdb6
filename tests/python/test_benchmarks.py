"""The verdicts of `./dev bench --against`, on made-up times."""

import numpy as np
import pytest

from against import measure


def timer(seed, slowdown):
    """A machine that drifts by half, with 5% of jitter and now and then a stall."""
    random = np.random.default_rng(seed)
    state = 1.0

    def seconds(is_new):
        nonlocal state
        state = np.clip(state * random.lognormal(0, 0.02), 1, 1.5)
        stall = 3 if random.random() < 0.02 else 1
        return state * random.lognormal(0, 0.05) * stall * (slowdown if is_new else 1)

    return seconds


def test_noise_is_no_change():
    assert [seed for seed in range(300) if measure(timer(seed, 1))] == []


@pytest.mark.parametrize("slowdown", [0.7, 1.4])
def test_a_change_beyond_the_noise_is_found_with_its_size(slowdown):
    changes = [measure(timer(seed, slowdown)) for seed in range(100)]
    found = [change for change in changes if change]
    assert len(found) >= 95
    assert all(change.ratio == pytest.approx(slowdown, rel=0.1) for change in found)
