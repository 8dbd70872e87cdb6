"""`freeze` takes each instance's weights once, and again when they change."""

import gc
from copy import deepcopy

import numpy as np
import pytest
import torch
from torch import nn

import opweave as ow
from compiling import assert_same, compiled, counted, operations_in, ran
from opweave.torch import refresh, report


@pytest.fixture(autouse=True)
def inference(fresh_compiler):
    with torch.no_grad():
        yield


def network():
    model = nn.Sequential(nn.Conv2d(3, 16, 3), nn.BatchNorm2d(16), nn.ReLU()).eval()
    model[1].running_mean.normal_()
    return model


def images(batch=2):
    return torch.randn(batch, 3, 8, 8)


def test_statistics_are_folded_and_weights_packed_once_for_every_instance(steps):
    for model in [network() for _ in range(3)]:
        fast, x = compiled(model, freeze=True), images()
        expected = model(x)
        assert_same(ran(fast, x), expected)
        with counted() as added:
            assert_same(fast(x), expected)
        assert added["weight_packs"] == added["engine_builds"] == 0
    assert "batch_norm" not in operations_in(steps)
    assert len(report().graphs) == 1


@pytest.mark.parametrize(
    "what, renewed",
    [
        (lambda model, fast: model, [True, False]),
        (lambda model, fast: fast, [True, False]),
        (lambda model, fast: model[1].running_mean, [True, False]),
        (lambda model, fast: model.parameters(), [True, False]),
        (lambda model, fast: None, [True, True]),
    ],
    ids=["model", "compiled", "tensor", "tensors", "all"],
)
def test_refresh_renews_what_it_is_given(what, renewed):
    models, x = [network(), network()], images()
    fast = [compiled(model, freeze=True) for model in models]
    old = [each(x) for each in fast]
    for model in models:
        # Only a write to a part of a parameter that bypasses its version counter needs a refresh.
        model[0].weight.data[0] *= 2
    refresh(what(models[0], fast[0]))
    for i in (0, 1):
        assert_same(ran(fast[i], x), models[i](x) if renewed[i] else old[i])


def in_a_training_call(model):
    model.train()(images() + 1)
    model.eval()


def by_a_fused_optimizer(model):
    for parameter in model.parameters():
        parameter.grad = torch.ones_like(parameter)
    torch.optim.AdamW(model.parameters(), lr=0.1, fused=True).step()


def by_one_loaded_element(model):
    state = deepcopy(model.state_dict())
    state["0.weight"][0, 0, 0, 0] += 9
    model.load_state_dict(state)


CHANGES = {
    "load_state_dict": lambda model: model.load_state_dict(network().state_dict()),
    "assigned_state": lambda model: model.load_state_dict(network().state_dict(), assign=True),
    "one_loaded_element": by_one_loaded_element,
    "weight_in_place": lambda model: model[0].weight[0].mul_(3),
    "weight_data": lambda model: model[0].weight.data.mul_(3),
    "new_weight_data": lambda model: setattr(model[0].weight, "data", model[0].weight * 3),
    "fused_optimizer": by_a_fused_optimizer,
    "statistics_data": lambda model: model[1].running_var.data[-1].mul_(3),
    "statistics_numpy": lambda model: np.negative(mean := model[1].running_mean.numpy(), mean),
    "new_statistics_data": lambda model: setattr(model[1].running_var, "data", torch.rand(16) + 1),
    "replaced_statistics": lambda model: setattr(model[1], "running_mean", torch.randn(16)),
    "training_call": in_a_training_call,
}


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
@pytest.mark.parametrize("change", CHANGES)
def test_a_change_needs_no_refresh(change, mode):
    with mode():
        model, x = network(), images()
        fast = compiled(model, freeze=True)
        for _ in range(2):
            before = fast(x)
            CHANGES[change](model)
            assert_same(ran(fast, x), model(x))
            assert not torch.equal(before, fast(x))
        with counted() as added:
            fast(x)
    assert added["engine_builds"] == 0


def test_loaded_weights_are_folded_and_packed_again(steps):
    model, x = network(), images()
    fast = compiled(model, freeze=True)
    fast(x)
    model.load_state_dict(network().state_dict())
    fast(x)
    with counted() as added:
        assert_same(fast(x), model(x))
    assert added["weight_packs"] == 0
    assert "batch_norm" not in operations_in(steps)


@torch.inference_mode()
def test_a_large_parameter_without_a_version_counter_is_read_in_every_call():
    model, x = nn.Linear(256, 256), torch.randn(2, 256)
    fast = compiled(model, freeze=True)
    with pytest.warns(UserWarning, match="no version counter"):
        fast(x)
    model.weight[0, 0] += 9
    assert_same(ran(fast, x), model(x))


def test_refresh_refuses_what_has_no_weights():
    with pytest.raises(ow.Error, match="expected a module or tensors"):
        refresh(network().state_dict())


def test_a_new_parameter_needs_no_refresh():
    model, x = network(), images()
    fast = compiled(model, freeze=True)
    fast(x)
    model[0].weight = nn.Parameter(torch.randn(16, 3, 3, 3) / 4)
    assert_same(ran(fast, x), model(x))


def test_a_freed_model_releases_its_engine(engines):
    models = [network(), network()]
    for model in models:
        ran(compiled(model, freeze=True), images())
    del model
    for left in (2, 1, 0):
        del models[left:]
        gc.collect()
        assert sum(engine() is not None for engine in engines) == left


def test_resetting_dynamo_releases_the_engines(engines):
    model = network()
    ran(compiled(model), images())
    torch.compiler.reset()
    gc.collect()
    assert [engine() for engine in engines] == [None]


@torch.compiler.disable
def add_outside_any_graph(total, y):
    total.add_(y)


class Stateful(nn.Module):
    def __init__(self, how):
        super().__init__()
        self.linear, self.how = nn.Linear(4, 4), how
        self.total = nn.Buffer(torch.zeros(2, 4))

    def forward(self, x):
        y = self.linear(x + self.total)
        if self.how == "in_a_later_graph":
            torch._dynamo.graph_break()
        if self.how == "outside_any_graph":
            add_outside_any_graph(self.total, y)
        elif self.how == "replaced":
            self.total = self.total + y
        elif self.how == "through_a_view":
            self.total[0] += y[1]
        else:
            self.total.add_(y)
        if self.how == "in_an_earlier_graph":
            torch._dynamo.graph_break()
        return y * self.total


@pytest.mark.parametrize(
    "how",
    [
        "in_place",
        "through_a_view",
        "replaced",
        "in_a_later_graph",
        "in_an_earlier_graph",
        "outside_any_graph",
    ],
)
def test_a_buffer_that_the_model_changes_is_not_frozen(how, engines):
    for _ in range(2):
        model, twin, x = Stateful(how), Stateful(how), torch.randn(2, 4)
        twin.load_state_dict(model.state_dict())
        fast = compiled(model, fullgraph=False, freeze=True)
        for i in range(5):
            assert_same(ran(fast, x), twin(x))
            if i == 1:
                made = len(engines)
        assert len(engines) == made


class Shifted(nn.Module):
    def __init__(self, shift):
        super().__init__()
        self.shift = nn.Buffer(shift)

    def forward(self, x):
        return x + self.shift.exp()


def test_a_buffer_that_stays_the_same_is_frozen(steps):
    model, x = Shifted(torch.randn(4)), torch.randn(4)
    assert_same(ran(compiled(model, freeze=True), x), model(x))
    assert operations_in(steps) == {"add": 1}


BUFFERS = {
    "small": lambda: torch.rand(4),
    "large": lambda: torch.rand(100_000),
    "with_gaps": lambda: torch.rand(8)[::2],
}


@pytest.mark.parametrize("kind", BUFFERS)
def test_a_write_to_one_element_of_a_buffer_through_data_is_seen(kind):
    model, x = Shifted(BUFFERS[kind]()), torch.randn(1)
    fast = compiled(model, freeze=True)
    for i in (0, -1, 1):
        fast(x)
        model.shift.data[i].mul_(3)
        assert_same(ran(fast, x), model(x))


def test_a_static_tensor_that_is_no_weight_is_not_frozen():
    linear, x = nn.Linear(4, 4), torch.randn(2, 4)
    torch._dynamo.mark_static_address(x)
    fast = compiled(linear, freeze=True)
    for _ in range(2):
        assert_same(ran(fast, x.normal_()), linear(x))


def test_shapes_share_the_frozen_weights(engines):
    model = network()
    fast = compiled(model, dynamic=True, freeze=True)
    for batch in (2, 4, 5):
        x = images(batch)
        assert_same(ran(fast, x), model(x))
    assert len(engines) == 1
