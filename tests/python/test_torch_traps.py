"""Ten ways in which a backend of `torch.compile` goes wrong without an error."""

import subprocess
import sys
from copy import deepcopy

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.testing import assert_close

import opweave as ow
from compiling import assert_same, assert_trains_alike, compiled, operators_in, ran
from opweave.torch import report

pytestmark = pytest.mark.usefixtures("fresh_compiler")


def network():
    return nn.Sequential(nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.ReLU()).eval()


@pytest.mark.parametrize("freeze", [False, True])
@torch.no_grad()
def test_two_instances_share_a_graph_but_not_their_weights(freeze):
    models, x = [network(), network()], torch.randn(2, 3, 8, 8)
    models[1][1].running_mean.normal_()
    fast = [compiled(model, freeze=freeze) for model in models]
    for i in (0, 1, 0, 1):
        assert_same(ran(fast[i], x), models[i](x))
    assert len(report().graphs) == 1


def fused(kind):
    def update(model):
        for parameter in model.parameters():
            parameter.grad = torch.ones_like(parameter)
        kind(model.parameters(), lr=0.1, fused=True).step()

    return update


WRITES = {
    "fused_sgd": fused(torch.optim.SGD),
    "fused_adam": fused(torch.optim.Adam),
    "data_copy": lambda model: model[0].weight.data.copy_(torch.randn(8, 3, 3, 3) / 4),
    "new_data": lambda model: setattr(model[0].weight, "data", torch.randn(8, 3, 3, 3) / 4),
    "numpy": lambda model: model[0].weight.detach().numpy().fill(0.1),
    "dlpack": lambda model: torch.from_dlpack(model[0].bias.detach()).fill_(1),
    "statistics": lambda model: model.train()(torch.randn(2, 3, 8, 8) + 1) is model.eval(),
}


@pytest.mark.parametrize("write", WRITES)
@torch.no_grad()
def test_writes_that_pointer_and_version_miss_are_seen(write):
    model, x = network(), torch.randn(2, 3, 8, 8)
    fast = compiled(model)
    before = fast(x)
    WRITES[write](model)
    assert not torch.allclose(before, model(x))
    assert_same(ran(fast, x), model(x))


@pytest.mark.parametrize("freeze", [False, True])
@torch.inference_mode()
def test_inference_mode_tensors_have_no_version(freeze):
    model, x = network(), torch.randn(2, 3, 8, 8)
    fast = compiled(model, freeze=freeze)
    assert_same(ran(fast, x), model(x))
    if not freeze:
        model[0].weight.mul_(2)
    assert_same(ran(fast, x.add_(1)), model(x))


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
def test_outputs_have_the_strides_that_pytorch_expects(layout, dynamic):
    def function(x, w):
        y = F.conv2d(x, w).relu()
        return y, y.transpose(1, 3) * 2, y.mT.contiguous(), F.interpolate(y, scale_factor=2)

    x = torch.randn(2, 4, 7, 9).contiguous(memory_format=layout)
    assert_trains_alike(function, compiled(function, dynamic), x, torch.randn(8, 4, 3, 3) / 8)


def test_operators_that_pytorch_takes_apart_stay_whole():
    def function(x):
        x = F.rms_norm(F.interpolate(F.silu(x), scale_factor=2, mode="bilinear"), [16])
        return F.scaled_dot_product_attention(x, x, x, dropout_p=0.1)

    ran(compiled(function), torch.randn(2, 2, 8, 8, requires_grad=True)).sum().backward()
    wholes = {"aten.silu", "opweave.resize", "opweave.rms_norm", "opweave.attention"}
    assert operators_in("forward").keys() == wholes
    assert operators_in("backward").keys() == {f"{n}_backward" for n in wholes} | {"aten.add"}


def test_symbolic_sizes_arrive_with_the_second_batch_size():
    def function(x, w):
        return (x @ w).view(x.shape[0] * 2, -1) / x.shape[0] + torch.arange(x.shape[0] * 2)[:, None]

    fast = compiled(function)
    for batch in (2, 3, 4, 9, 3):
        assert_trains_alike(function, fast, torch.randn(batch, 5), torch.randn(5, 6))
    assert len(report().graphs) == 4


SCALED = {
    "mul": lambda x, by: x * by + 1,
    "div": lambda x, by: x / by - by,
    "arithmetic": lambda x, by: x * (1 - by * by) + 1 / by,
    "alpha": lambda x, by: x.mul(by).sub(by).softmax(-1),
}


@pytest.mark.parametrize("trains", [False, True])
@pytest.mark.parametrize("name", SCALED)
def test_a_changing_python_float_compiles_once_more(name, trains):
    function, x = SCALED[name], torch.randn(4, 5)
    fast = compiled(function)
    for i in range(12):
        by = 0.3 + i / 7
        if trains:
            assert_trains_alike(lambda x, by=by: function(x, by), lambda x, by=by: fast(x, by), x)
        else:
            assert_same(ran(fast, x, by), function(x, by))
        if i == 2:
            graphs, builds = len(report().graphs), ow.stats()["engine_builds"]
    assert (len(report().graphs), ow.stats()["engine_builds"]) == (graphs, builds)


def test_a_float_that_an_operator_takes_as_an_option_is_specialized():
    fast, x = compiled(lambda x, slope: F.leaky_relu(x, slope)), torch.randn(9)
    for slope in (0.1, 0.2, 0.3, 0.1):
        assert_same(ran(fast, x, slope), F.leaky_relu(x, slope))


def test_autocast_gives_norms_bf16_data_and_f32_parameters():
    model = nn.Sequential(
        nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.GroupNorm(2, 8), nn.Linear(6, 6), nn.LayerNorm(6)
    )
    twin, x = deepcopy(model), torch.randn(4, 3, 8, 8)
    with torch.autocast("cpu"):
        got, expected = ran(compiled(model), x), twin(x)
    assert got.dtype == expected.dtype
    assert_close(got.float(), expected.float(), atol=2**-4, rtol=2**-6)
    ran(got.square().sum().backward)
    assert {p.grad.dtype for p in model.parameters()} == {torch.float32}


def test_eval_without_no_grad_gives_a_training_graph():
    model, x = network(), torch.randn(2, 3, 8, 8)
    with pytest.warns(UserWarning, match="freeze has no effect"):
        assert_trains_alike(model, compiled(model, freeze=True), x)
    assert [graph.kind for graph in report().graphs] == ["forward", "backward"]
    assert model[1].num_batches_tracked == 0


def test_the_entry_point_needs_no_import_and_takes_mode_and_options():
    script = """if True:
        import sys, torch
        assert "opweave" not in sys.modules
        for how in ({"mode": "reduce-overhead"}, {"options": {"strict": True}}):
            fast = torch.compile(lambda x: x * 2 + 1, backend="opweave", **how)
            assert fast(torch.ones(2)).tolist() == [3, 3]
        assert sys.modules["opweave"].stats()["kernel_runs"] >= 2
    """
    subprocess.run([sys.executable, "-c", script], check=True, timeout=600)


def unaligned():
    return torch.frombuffer(bytearray(200), dtype=torch.float32, count=48, offset=1).view(6, 8)


AWKWARD = {
    "requires_grad": lambda: torch.randn(6, 8, requires_grad=True),
    "stride_0": lambda: torch.randn(8).expand(6, 8),
    "overlapping": lambda: torch.randn(13).unfold(0, 8, 1),
    "offset": lambda: torch.randn(49)[1:].view(6, 8),
    "unaligned": lambda: torch.from_numpy(np.copyto(x := unaligned().numpy(), 0.5) or x),
    "negated": lambda: torch.randn(6, 8, dtype=torch.complex64).conj().imag,
    "lazy_zeros": lambda: torch._efficientzerotensor((6, 8)),
    "empty": lambda: torch.randn(0, 8),
}


@pytest.mark.parametrize("kind", AWKWARD)
def test_dlpack_hands_over_awkward_tensors(kind):
    def function(x, w):
        return x @ w, (x + 1).softmax(-1), x[1:].t(), w * 2

    fast, w = compiled(function), torch.randn(8, 3)
    for x in (torch.randn(6, 8), AWKWARD[kind]()):
        assert_close(ran(fast, x, w), function(x, w))
    assert x.is_neg() == (kind == "negated")


def test_no_library_of_ours_links_libtorch():
    loaded = "import opweave; print(open('/proc/self/maps').read())"
    maps = subprocess.check_output([sys.executable, "-c", loaded], text=True)
    assert "libopweave" in maps
    needed = subprocess.check_output(["ldd", ow._native.__file__], text=True)
    assert "libopweave_onnx" in needed
    assert not [name for name in ("libtorch", "libc10") if name in maps + needed]
