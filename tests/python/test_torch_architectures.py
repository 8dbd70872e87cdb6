"""Whole models under `strict` give eager PyTorch's outputs, gradients and running statistics."""

from copy import deepcopy

import pytest
import torch
from torch import nn

from architectures import ARCHITECTURES, randomized
from compiling import (
    assert_same,
    compiled,
    counted,
    error_of,
    operations_in,
    operators_in,
    ran,
    strides_of,
)
from opweave.torch import report

pytestmark = pytest.mark.usefixtures("fresh_compiler")

MODELS = [*((name, "sdpa") for name in ARCHITECTURES), ("bert", "eager")]
#: Of a norm, an activation or attention that was taken apart.
PIECES = {"aten.erf", "aten.rsqrt", "aten._softmax", "aten._safe_softmax", "aten.native_dropout"}


def inputs_of(name, size=0):
    architecture = ARCHITECTURES[name]
    return list(architecture.inputs(*architecture.sizes[size]).values())


def training(name, attention="sdpa", dropout=0.0):
    model = ARCHITECTURES[name].build(attention).train()
    for layer in model.modules():
        if isinstance(layer, nn.Dropout):
            layer.p = dropout
        for field in ("dropout", "attention_dropout", "activation_dropout", "dropout_prob"):
            if isinstance(getattr(layer, field, None), float):
                setattr(layer, field, dropout)
    return model


def step(model, inputs, autocast=False):
    """Everything that a training step changes, by name."""
    with torch.autocast("cpu", enabled=autocast):
        output = model(*inputs)
    weights = torch.randn(output.shape, generator=torch.Generator().manual_seed(1))
    (output * weights).sum().backward()
    model = getattr(model, "_orig_mod", model)
    grads = {name: p.grad for name, p in model.named_parameters() if p.grad is not None}
    return {"output": output.detach()}, grads, dict(model.named_buffers())


def in_float64(model, inputs):
    return deepcopy(model).double(), [x.double() if x.is_floating_point() else x for x in inputs]


def assert_as_accurate(ours, eagers, exacts, rounding):
    """Eager's own error is the measure, since a deep net's gradients are ill-conditioned."""
    for our, eager, exact in zip(ours, eagers, exacts, strict=True):
        assert our.keys() == eager.keys()
        floats = [name for name in exact if exact[name].is_floating_point()]
        for name in our:
            assert (our[name].dtype, strides_of(our[name])) == (
                eager[name].dtype,
                strides_of(eager[name]),
            ), name
            assert name in floats or torch.equal(our[name], eager[name]), name
        for name in floats:
            error, own = [float((x[name] - exact[name]).norm()) for x in (our, eager)]
            assert error <= 4 * own + rounding * float(exact[name].norm()), name


@pytest.mark.parametrize("freeze", [False, True], ids=["live", "frozen"])
@pytest.mark.parametrize("name, attention", MODELS)
@torch.no_grad()
def test_inference_matches_at_two_sizes(name, attention, freeze):
    model = ARCHITECTURES[name].build(attention)
    fast = compiled(model, freeze=freeze)
    for size in (0, 1):
        inputs = inputs_of(name, size)
        got, expected = ran(fast, *inputs), model(*inputs)
        assert error_of(got, expected) < 2e-5
        assert strides_of(got) == strides_of(expected)
    assert [len(graph.regions) for graph in report().graphs] == [1, 1]


@pytest.mark.parametrize("name, attention", MODELS)
def test_training_matches(name, attention):
    model, inputs = training(name, attention), inputs_of(name)
    exact, eager = step(*in_float64(model, inputs)), step(deepcopy(model), inputs)
    assert_as_accurate(ran(step, compiled(model), inputs), eager, exact, 1e-5)
    assert [(g.kind, len(g.regions)) for g in report().graphs] == [("forward", 1), ("backward", 1)]


@pytest.mark.parametrize("name", ["unet", "llama"])
def test_training_matches_with_dynamic_sizes(name):
    model = training(name)
    fast = compiled(model, dynamic=True)
    for batch, length in ((2, 16), (3, 24)):
        model.zero_grad()
        inputs = list(ARCHITECTURES[name].inputs(batch, length).values())
        exact, eager = step(*in_float64(model, inputs)), step(deepcopy(model), inputs)
        assert_as_accurate(ran(step, fast, inputs), eager, exact, 1e-5)
    assert len(report().graphs) == 2


@pytest.mark.parametrize("name", ["resnet", "bert", "llama"])
def test_autocast_is_as_accurate_as_eagers(name):
    model, inputs = training(name), inputs_of(name)
    exact, eager = step(*in_float64(model, inputs)), step(deepcopy(model), inputs, True)
    assert_as_accurate(ran(step, compiled(model), inputs, True), eager, exact, 2**-8)
    with torch.no_grad():
        double, wide_inputs = in_float64(model.eval(), inputs)
        exact = double(*wide_inputs)
        with torch.autocast("cpu"):
            got, expected = ran(compiled(model, freeze=True), *inputs), model(*inputs)
    assert got.dtype == expected.dtype
    assert error_of(got, exact) < 2 * error_of(expected, exact)


@pytest.mark.parametrize(
    "name, wholes",
    [
        ("bert", {"opweave.attention": 2, "aten.gelu": 2, "aten.native_layer_norm": 5}),
        ("gpt2", {"opweave.attention": 2, "aten.gelu": 2, "aten.native_layer_norm": 5}),
        ("llama", {"opweave.attention": 2, "opweave.rms_norm": 5, "aten.silu": 2}),
        ("unet", {"opweave.resize": 1, "aten.native_group_norm": 5, "aten.silu": 5}),
    ],
)
def test_operators_stay_whole_in_training_with_dropout(name, wholes):
    ran(step, compiled(training(name, dropout=0.1)), inputs_of(name))
    forward, backward = operators_in("forward"), operators_in("backward")
    assert {each: forward[each] for each in wholes} == wholes
    assert {each: backward[f"{each}_backward"] for each in wholes} == wholes
    assert not PIECES & forward.keys()


def test_pytorchs_own_encoder_layer_stays_whole():
    layer = nn.TransformerEncoderLayer(32, 4, 64, 0.1, "gelu", batch_first=True)
    x = torch.randn(2, 9, 32)
    ran(step, compiled(layer), [x])
    forward = operators_in("forward")
    assert [forward[n] for n in ("opweave.attention", "opweave.dropout", "aten.gelu")] == [1, 3, 1]
    assert operators_in("backward")["opweave.attention_backward"] == 1


PADDING = torch.arange(9) >= torch.tensor([[9], [6]])
MASKS = [(None, None), (None, PADDING), (torch.ones(9, 9).triu(1).bool(), PADDING)]


@pytest.mark.parametrize("masks", MASKS, ids=["none", "padding", "both"])
@pytest.mark.parametrize("activation, norm_first", [("gelu", False), ("relu", True)])
@torch.no_grad()
def test_pytorchs_own_layers_run_in_inference(masks, activation, norm_first):
    layer = nn.TransformerEncoderLayer(
        32, 4, 64, 0.1, activation, batch_first=True, norm_first=norm_first
    )
    x = torch.randn(2, 9, 32)
    randomized(layer.eval(), {"x": x})
    assert_same(ran(compiled(layer), x, *masks), layer(x, *masks))
    assert operators_in()["opweave.attention"] == 1
    for needs_weights in (False, True):
        arguments = x, x, x, masks[1], needs_weights, masks[0], norm_first
        assert_same(ran(compiled(layer.self_attn), *arguments), layer.self_attn(*arguments))


@torch.no_grad()
def test_pytorchs_own_layer_has_eagers_dtype_under_autocast():
    layer, x = nn.TransformerEncoderLayer(32, 4, 64, batch_first=True).eval(), torch.randn(2, 9, 32)
    with torch.autocast("cpu"):
        got, expected = ran(compiled(layer), x), layer(x)
    assert got.dtype == expected.dtype
    assert error_of(got, layer(x)) < 2 * error_of(expected, layer(x))


def test_spelled_out_operators_stay_whole_under_a_checkpoint():
    model, inputs = training("gpt2"), inputs_of("gpt2")
    model.model.gradient_checkpointing_enable({"use_reentrant": False})
    exact, eager = step(*in_float64(model, inputs)), step(deepcopy(model), inputs)
    assert_as_accurate(ran(step, compiled(model), inputs), eager, exact, 1e-5)
    assert operators_in("backward")["aten.gelu_backward"] == 2


@torch.no_grad()
def test_llamas_rotary_embedding_is_fused_in_inference(steps):
    with counted():
        compiled(ARCHITECTURES["llama"].build("sdpa"))(*inputs_of("llama"))
    found = operations_in(steps)
    assert [found[each] for each in ("rotary_embedding", "rms_norm", "attention", "neg")] == [
        4,
        5,
        2,
        0,
    ]
