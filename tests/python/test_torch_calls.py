"""Options, errors, autograd's ways of calling, and threads."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.testing import assert_close

import opweave as ow
from compiling import assert_same, assert_trains_alike, compiled, counted, error_of, ran
from opweave.torch import report

pytestmark = pytest.mark.usefixtures("fresh_compiler")


def network():
    return nn.Sequential(nn.Linear(64, 64), nn.GELU(), nn.LayerNorm(64), nn.Linear(64, 8))


@pytest.mark.parametrize(
    "how, message",
    [
        ({"frozen": True}, "there is no option 'frozen', expected one of freeze"),
        ({"threads": 2}, "there is no option 'threads'"),
        ({"freeze": "yes"}, "freeze is 'yes', expected True or False"),
        ({"min_region_size": 0}, "expected an integer from 1 on"),
        ({"deny": "gelu"}, "expected a list of operators"),
        ({"deny": ["no_such"]}, "deny has 'no_such', expected an operator"),
        ({"deny": [F.gelu]}, "expected an operator such as"),
        ({"deny": ["linear"]}, "PyTorch replaces before a backend sees it"),
        ({"precision": "f8"}, "precision.*f8"),
        ({"mode": "fastest"}, "the mode is 'fastest', expected one of default"),
    ],
    ids=str,
)
def test_a_bad_option_is_an_error_that_says_what_is_expected(how, message):
    with pytest.raises(Exception, match=message):
        compiled(lambda x: x + 1, **how)(torch.ones(2))


@pytest.mark.parametrize(
    "mode, tunes", [("default", False), ("reduce-overhead", False), ("max-autotune", True)]
)
@torch.no_grad()
def test_modes_choose_whether_to_tune(mode, tunes, engines):
    model, x = network(), torch.randn(5, 64)
    with ow.Context(tune_budget=0.001):
        assert_same(ran(compiled(model, mode=mode), x), model(x))
    assert engines[0]().policy["tune"] == tunes


@torch.no_grad()
def test_one_model_may_be_compiled_with_two_precisions():
    model, x = network(), torch.randn(64, 64)
    exact, narrow = compiled(model), compiled(model, precision="bf16")
    for _ in range(2):
        assert error_of(ran(exact, x), model(x)) < 1e-6 < error_of(ran(narrow, x), model(x)) < 2e-2


BY_INDEX = {
    "embedding": lambda x, i: F.embedding(i, x),
    "index": lambda x, i: x[i],
    "gather": lambda x, i: x.gather(0, i[:, None]),
    "index_copy": lambda x, i: x.index_copy(0, i, x[:2]),
    "cross_entropy": lambda x, i: F.cross_entropy(x[:2], i),
}


@pytest.mark.parametrize("name", BY_INDEX)
def test_a_bad_index_is_an_error_and_the_next_call_works(name):
    function, x, good = BY_INDEX[name], torch.randn(4, 4), torch.tensor([0, 3])
    fast = compiled(function)
    for bad in (4, -5):
        with pytest.raises(ow.Error, match=r"in '\w+'.*expected"):
            fast(x, torch.tensor([0, bad]))
        assert_same(ran(fast, x, good), function(x, good))


def test_a_retained_graph_runs_backward_again():
    model, x = network(), torch.randn(5, 64, requires_grad=True)
    (expected,) = torch.autograd.grad(model(x).square().sum(), x)
    loss = compiled(model)(x).square().sum()
    for _ in range(3):
        assert_close(ran(torch.autograd.grad, loss, x, retain_graph=True)[0], expected)


def test_an_unused_output_and_an_expanded_gradient_are_fine():
    x = torch.randn(4, 5, requires_grad=True)
    y, _ = compiled(lambda x: (x.sin(), x.cos()))(x)
    ran(y.sum().backward)
    assert_close(x.grad, x.cos())


def test_saved_tensors_may_come_back_in_other_strides():
    def function(x, w):
        return F.conv2d(F.conv2d(x, w).tanh(), w)

    inputs = torch.randn(2, 16, 7, 7), torch.randn(16, 16, 3, 3) / 16
    with torch.autograd.graph.saved_tensors_hooks(lambda x: x.contiguous(), lambda x: x):
        assert_trains_alike(function, compiled(function), *inputs)


def test_function_transforms_inside_a_graph_work():
    def function(x):
        return torch.vmap(torch.func.grad(lambda row: F.rms_norm(row, [5]).sin().sum()))(x)

    x = torch.randn(4, 5)
    assert_close(ran(compiled(function, strict=False), x), function(x))


def test_a_tensor_subclass_gets_pytorchs_own_operators():
    def function(x):
        return F.rms_norm(x.sin(), [4]) * torch.rsqrt(x.pow(2).mean(-1, keepdim=True) + 1e-6)

    x = torch.nested.nested_tensor([torch.randn(2, 4), torch.randn(3, 4)], layout=torch.jagged)
    assert_close(ran(compiled(function, strict=False), x).values(), function(x).values())


def test_compiled_autograd_works():
    model, x = network().append(nn.RMSNorm(8)), torch.randn(5, 64)
    (expected,) = torch.autograd.grad(model(x).sin().sum(), model[0].weight)
    with torch._dynamo.config.patch(compiled_autograd=True):
        ran(compiled(lambda: model(x).sin().sum().backward(), fullgraph=False, strict=False))
    assert_close(model[0].weight.grad, expected)


def test_a_compiled_optimizer_follows_eagers():
    ours, theirs = [nn.Parameter(torch.ones(4, 5)) for _ in range(2)]
    optimizers = [torch.optim.AdamW([p], lr=0.1) for p in (ours, theirs)]
    step = compiled(optimizers[0].step, fullgraph=False, strict=False)
    for _ in range(3):
        ours.grad = theirs.grad = torch.randn(4, 5)
        ran(step)
        optimizers[1].step()
    assert_close(ours, theirs)


def test_sizes_beyond_max_programs_are_compiled_again(engines):
    fast = compiled(lambda x: x * x.shape[0], dynamic=True, max_programs=2)
    for n in (2, 3, 4, 5, 2, 5, 3):
        assert ran(fast, torch.ones(n)).tolist() == [n] * n
    assert engines[0]().usage.programs == 2


@pytest.mark.parametrize("kind", ["live", "frozen", "training"])
def test_threads_share_one_compiled_model(kind):
    model, barrier = network(), threading.Barrier(4)
    fast = compiled(model, dynamic=True, freeze=kind == "frozen")

    def results(function, x):
        with torch.set_grad_enabled(kind == "training"):
            y = function(x)
        return [y, *(torch.autograd.grad(y.sum(), model[0].bias) if y.requires_grad else ())]

    def work(number):
        barrier.wait(60)
        for i in range(20):
            x = torch.randn(2 + (number + i) % 5, 64)
            assert_close(ran(results, fast, x), results(model, x))

    results(fast, torch.randn(7, 64))
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4)))
    assert len(report().graphs) == 1 + (kind == "training")


@torch.no_grad()
def test_pytorchs_number_of_threads_is_followed(engines):
    model, x, before = network(), torch.randn(5, 64), torch.get_num_threads()
    fast = compiled(model)
    try:
        for threads in (1, 3, 2):
            torch.set_num_threads(threads)
            assert_same(ran(fast, x), model(x))
            assert engines[-1]().policy["threads"] == torch.get_num_threads() == threads
    finally:
        torch.set_num_threads(before)


def test_a_warm_training_step_builds_nothing():
    fast, x = compiled(network()), torch.randn(5, 64)
    for _ in range(2):
        with counted() as added:
            fast(x).sum().backward()
    assert added["plan_builds"] == added["engine_builds"] == 0
