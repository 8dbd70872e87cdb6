"""`freeze` takes each instance's weights once, until `refresh`."""

import gc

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
        model[1].running_var.mul_(4)
        model[0].weight.zero_()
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
        model[0].weight.data.mul_(2)
        model[1].running_mean.add_(1)
    refresh(what(models[0], fast[0]))
    for i in (0, 1):
        assert_same(ran(fast[i], x), models[i](x) if renewed[i] else old[i])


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
            torch.compiler.disable(lambda: self.total.add_(y))()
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


def test_a_buffer_that_stays_the_same_is_frozen():
    model, x = nn.Sequential(nn.Linear(4, 4)), torch.randn(2, 4)
    bias = model[0].bias.detach()
    del model[0].bias
    model[0].register_buffer("bias", bias)
    fast, expected = compiled(model, freeze=True), model(x)
    fast(x)
    bias.numpy().fill(1)
    assert_same(ran(fast, x), expected)
    refresh(bias)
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
