"""The backend follows PyTorch's flags for TF32."""

import warnings

import pytest
import torch
import torch.nn.functional as F
from emulated_torch import machine
from gpu_compiling import compiled, steps_run
from traffic import operator_of

import opweave as ow

pytestmark = pytest.mark.usefixtures("fresh_compiler", "usual_flags")
backends = torch.backends


@pytest.fixture
def usual_flags():
    yield
    backends.fp32_precision = backends.cudnn.fp32_precision = "none"
    backends.cuda.matmul.allow_tf32, backends.cudnn.allow_tf32 = False, True
    backends.cuda.matmul.fp32_precision = "none"


def network(x, filters, weights):
    return F.conv2d(x, filters).flatten(2) @ weights


def rounding(fast):
    """The kinds of product that run on tensor cores, which in f32 means TF32. Their gradients must
    do as they do.
    """
    shapes = [(8, 64, 18, 18), (64, 64, 3, 3), (256, 64)]
    with machine.dry(), steps_run() as steps:
        y = fast(*[torch.empty(x, device="cuda", requires_grad=True) for x in shapes])
        y.backward(torch.empty_like(y))
    found = {"conv": set(), "matmul": set()}
    for step in steps:
        kind = operator_of(step).removesuffix("_backward")
        found.get(kind, set()).add("on tensor cores" in step.detail)
    assert all(len(answers) == 1 for answers in found.values()), found
    return {kind for kind, answers in found.items() if answers == {True}}


def test_each_allow_tf32_flag_takes_effect_after_compiling():
    fast = compiled(network)
    assert rounding(fast) == {"conv"}
    backends.cudnn.allow_tf32 = False
    assert rounding(fast) == set()
    backends.cuda.matmul.allow_tf32 = True
    assert rounding(fast) == {"matmul"}
    backends.cudnn.allow_tf32 = True
    assert rounding(fast) == {"conv", "matmul"}
    torch.set_float32_matmul_precision("highest")
    assert rounding(fast) == {"conv"}


def test_the_fp32_precision_settings_take_effect_too():
    fast = compiled(network)
    backends.cudnn.rnn.fp32_precision = "ieee"
    assert rounding(fast) == {"conv"}
    backends.cudnn.conv.fp32_precision = "ieee"
    backends.cudnn.rnn.fp32_precision = "tf32"
    assert rounding(fast) == set()
    backends.fp32_precision = "tf32"
    assert rounding(fast) == {"matmul"}


@pytest.mark.parametrize(("precision", "flag"), [("f32", True), ("tf32", False)])
def test_the_precision_option_wins(precision, flag):
    backends.cuda.matmul.allow_tf32 = backends.cudnn.allow_tf32 = flag
    expected = {"conv", "matmul"} if precision == "tf32" else set()
    assert rounding(compiled(network, precision=precision)) == expected


def test_a_matmul_beside_a_tf32_convolution_keeps_every_digit():
    def function(x, filters, a):
        return F.conv2d(x, filters), a @ a

    a = torch.eye(16) * (1 + 2**-20)
    inputs = [x.cuda() for x in (torch.ones(1, 4, 4, 4), torch.ones(4, 4, 1, 1), a)]
    fast = compiled(function)
    assert torch.equal(fast(*inputs)[1].cpu(), a @ a)
    backends.cuda.matmul.allow_tf32 = True
    assert torch.equal(fast(*inputs)[1].cpu(), torch.eye(16))


def test_a_flag_that_does_not_bear_on_a_region_compiles_nothing():
    fast, x = compiled(lambda x: x @ x), torch.ones(8, 8, device="cuda")
    fast(x)
    ow.reset_stats()
    backends.cudnn.allow_tf32 = False
    fast(x)
    assert (ow.stats()["kernel_runs"], ow.stats()["engine_builds"]) == (1, 0)


def test_a_policy_knows_the_entries_that_deny_tf32_and_warns_of_others():
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        ow.Context(deny=["tf32.conv", "tf32.matmul", "tf32.linear", "tf32.attention"])
    with pytest.warns(Warning, match=r"tf32\.con'"):
        ow.Context(deny=["tf32.con"])
