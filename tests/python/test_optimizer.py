"""Optimizers over several steps, against torch.optim."""

import numpy as np
import pytest
import torch

import opweave as ow

SHAPE = (257, 301)


def gradients(steps=5):
    generator = torch.Generator().manual_seed(1)
    return enumerate(torch.randn(steps, *SHAPE, generator=generator), start=1)


def step_with(optimizer, grad, learning_rate):
    (group,) = optimizer.param_groups
    group["lr"], group["params"][0].grad = learning_rate, grad.clone()
    optimizer.step()


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"momentum": 0.9, "dampening": 0.3, "weight_decay": 0.1},
        {"momentum": 0.8, "nesterov": True, "maximize": True, "weight_decay": 0.1},
    ],
)
def test_sgd_follows_pytorch(options):
    ours, theirs, buffer = torch.ones(SHAPE), torch.ones(SHAPE), torch.full(SHAPE, torch.nan)
    optimizer = torch.optim.SGD([theirs], **options)
    with ow.Context(threads=2):
        for step, grad in gradients():
            ow.sgd_step(ours, grad, buffer, 0.1 / step, first_step=step == 1, **options)
            step_with(optimizer, grad, 0.1 / step)
            torch.testing.assert_close(ours, theirs)
        assert ow.stats()["in_place"] == 10


@pytest.mark.parametrize("options", [{}, {"weight_decay": 0.3, "maximize": True}])
def test_adamw_follows_pytorch(options):
    ours, theirs, moments = torch.ones(SHAPE), torch.ones(SHAPE), torch.zeros(2, *SHAPE)
    optimizer = torch.optim.AdamW([theirs], **options)
    with ow.Context(threads=2):
        for step, grad in gradients():
            ow.adamw_step(ours, grad, *moments, 0.1 / step, step=step, **options)
            step_with(optimizer, grad, 0.1 / step)
            torch.testing.assert_close(ours, theirs)
        assert ow.stats()["in_place"] == 15
    torch.testing.assert_close(moments[0], optimizer.state[theirs]["exp_avg"])
    torch.testing.assert_close(moments[1], optimizer.state[theirs]["exp_avg_sq"])


def test_f32_state_beside_half_parameters_loses_nothing():
    half, full = torch.ones(SHAPE, dtype=torch.bfloat16), torch.ones(SHAPE)
    moments = torch.zeros(2, 2, *SHAPE)
    for step, grad in gradients():
        full.copy_(half)
        ow.adamw_step(half, grad.bfloat16(), *moments[0], 0.1, step=step)
        ow.adamw_step(full, grad.bfloat16().float(), *moments[1], 0.1, step=step)
        torch.testing.assert_close(half, full.bfloat16())
    torch.testing.assert_close(moments[0], moments[1])


def test_changing_an_option_builds_no_plan():
    x, grad, first, second = np.ones((4, 16), np.float32)
    changes = {"learning_rate": 0.5, "weight_decay": 0.5, "maximize": True}
    with ow.Context():
        ow.sgd_step(x, grad, first)
        ow.adamw_step(x, grad, first, second)
        before = ow.stats()
        ow.sgd_step(x, grad, first, momentum=0.5, dampening=0.5, first_step=True, **changes)
        ow.sgd_step(x, grad, first, momentum=0.6, nesterov=True)
        ow.adamw_step(x, grad, first, second, beta1=0.1, beta2=0.2, epsilon=1, step=9, **changes)
        assert ow.stats()["plan_builds"] == before["plan_builds"]
        assert ow.stats()["plan_hits"] == before["plan_hits"] + 3


@pytest.mark.parametrize("backend", ["highway", "reference"])
@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x, y, z: ow.sgd_step(x, y, momentum=0.9), "0 without a momentum_buffer"),
        (lambda x, y, z: ow.sgd_step(x, y, z, nesterov=True), "nesterov is true"),
        (lambda x, y, z: ow.sgd_step(x, y, learning_rate=-1), "learning_rate is -1"),
        (lambda x, y, z: ow.sgd_step(x, y[:1]), r"grad has shape \[1\], expected \[2\]"),
        (lambda x, y, z: ow.sgd_step(x, y, z.astype(np.float16)), "momentum_buffer has dtype f16"),
        (lambda x, y, z: ow.adamw_step(x, y, y, z, beta2=1), "beta2 is 1, expected .* less than 1"),
        (lambda x, y, z: ow.adamw_step(x, y, y, z, step=0), "step is 0, expected at least 1"),
        (lambda x, y, z: ow.adamw_step(x, y, y, z, epsilon=np.nan), "epsilon is nan"),
        (lambda x, y, z: ow.adamw_step(x, y, z, z), "new_second_moment overlaps new_first_moment"),
    ],
)
def test_bad_input_gets_an_error_and_changes_nothing(backend, call, message):
    arrays = np.ones((3, 2), np.float32)
    with ow.Context(only=backend), pytest.raises(ow.Error, match=message):
        call(*arrays)
    assert (arrays == 1).all()
