"""Activations and norms that were written in pieces become one operator, and look-alikes do not."""

import math

import numpy as np
import pytest

import opweave as ow
from fusion import check, check_refit, compiled, normal, operations
from opweave import add, div, mul, sub

X = {"x": 3 * normal(2, 6, 8)}
ROOT_2 = math.sqrt(2)
SLOPE = math.sqrt(2 / math.pi)


def erf_gate(x, divisor=ROOT_2):
    return add(ow.erf(div(x, divisor)), 1.0)


def tanh_gelu(x, cube, factor=0.044715):
    return mul(mul(x, 0.5), add(1.0, ow.tanh(mul(SLOPE, add(x, mul(cube, factor))))))


def factored_tanh_gelu(x):
    argument = mul(mul(x, SLOPE), add(1.0, mul(mul(0.044715, x), x)))
    return mul(mul(0.5, x), add(1.0, ow.tanh(argument)))


def ramp(x, slope=1 / 6):
    return ow.clamp(add(mul(x, slope), 0.5), min=0, max=1)


ACTIVATIONS = {
    "gelu, halved last": lambda x: mul(mul(x, erf_gate(x)), 0.5),
    "gelu, x halved": lambda x: mul(erf_gate(x), div(x, 2.0)),
    "gelu, gate halved": lambda x: mul(x, mul(0.5, add(1.0, ow.erf(mul(1 / ROOT_2, x))))),
    "gelu, tanh of a power": lambda x: tanh_gelu(x, ow.pow(x, 3.0)),
    "gelu, tanh of products": lambda x: tanh_gelu(x, mul(x, mul(x, x))),
    "gelu, tanh factored": factored_tanh_gelu,
    "silu": lambda x: mul(ow.sigmoid(x), x),
    "hardsigmoid, ramp": ramp,
    "hardsigmoid, relu6": lambda x: div(ow.clamp(add(x, 3.0), min=0, max=6), 6.0),
    "hardsigmoid, extremes": lambda x: div(ow.minimum(ow.maximum(add(x, 3.0), 0.0), 6.0), 6.0),
    "hardswish, whole gate": lambda x: mul(x, ow.hardsigmoid(x)),
    "hardswish, ramp": lambda x: mul(ramp(x), x),
    "hardswish, relu6": lambda x: div(mul(x, ow.clamp(add(x, 3.0), min=0, max=6)), 6.0),
}

NOT_ACTIVATIONS = {
    "another divisor": lambda x: mul(mul(x, erf_gate(x, 1.414)), 0.5),
    "another factor": lambda x: mul(mul(x, erf_gate(x)), 0.6),
    "another operand": lambda x: mul(mul(ow.neg(x), erf_gate(x)), 0.5),
    "an inverse": lambda x: mul(mul(x, add(ow.erf(div(ROOT_2, x)), 1.0)), 0.5),
    "another power": lambda x: tanh_gelu(x, ow.pow(x, 2.0)),
    "another cubic factor": lambda x: tanh_gelu(x, ow.pow(x, 3.0), 0.045),
    "a steeper gate": lambda x: mul(x, ow.sigmoid(mul(x, 1.702))),
    "a gate that is an output": lambda x: [gate := ow.sigmoid(x), mul(x, gate)],
    "another slope": lambda x: ramp(x, 0.2),
    "another bound": lambda x: div(ow.clamp(add(x, 3.0), min=0, max=5), 6.0),
    "a constant that adds an axis": lambda x: mul(
        mul(x, erf_gate(x)), np.full((1, 1, 1, 1), 0.5, np.float32)
    ),
}


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
@pytest.mark.parametrize("name", ACTIVATIONS)
def test_an_activation_in_pieces_becomes_one_step(name, dtype):
    assert operations(ACTIVATIONS[name], {"x": X["x"].astype(dtype)}) == [name.split(",")[0]]


@pytest.mark.parametrize("name", NOT_ACTIVATIONS)
def test_what_only_resembles_an_activation_stays(name):
    assert not {"gelu", "silu", "hardsigmoid", "hardswish"} & {
        *operations(NOT_ACTIVATIONS[name], X)
    }


def test_a_learned_factor_after_an_activation_can_be_refitted():
    def body(x, gain):
        return mul(mul(mul(x, erf_gate(x)), 0.5), gain)

    check_refit(body, X, {"gain": normal(1)}, {"gain": normal(1, seed=1)})


def mean(x, axes=-1):
    return ow.mean(x, axes=axes, keep_dims=True)


def standardized(x, axes=-1, variance_axes=None, power=2.0):
    centered = sub(x, mean(x, axes))
    return div(centered, ow.sqrt(add(mean(ow.pow(centered, power), variance_axes or axes), 1e-3)))


def over_rms(x, inverse=ow.rsqrt):
    return mul(x, inverse(add(mean(mul(x, x)), 1e-3)))


def grouped(x, shape=(2, 3, -1)):
    scale, bias = normal(shape[1]), normal(shape[1], seed=1)
    return ow.instance_norm(x.reshape(shape), scale, bias, epsilon=1e-3).reshape(x.shape)


def affine(x, *shape):
    return add(normal(*shape, seed=2), mul(x, normal(*shape, seed=3)))


NORMS = {
    "bare": (standardized, ["layer_norm"]),
    "affine": (lambda x: affine(standardized(x), 8), ["layer_norm"]),
    "two axes": (lambda x: affine(standardized(x, [2, -2]), 1, 6, 8), ["layer_norm"]),
    "scale on another axis": (
        lambda x: affine(standardized(x), 6, 1),
        ["layer_norm", "mul", "add"],
    ),
    "two means that differ": (lambda x: standardized(x, 1, -1), ["mean", "sub", "rms_norm"]),
    "rsqrt": (lambda x: mul(normal(8), over_rms(x)), ["rms_norm"]),
    "reciprocal": (lambda x: over_rms(x, lambda s: ow.reciprocal(ow.sqrt(s))), ["rms_norm"]),
    "one over": (lambda x: over_rms(x, lambda s: div(1.0, ow.sqrt(s))), ["rms_norm"]),
    "negative power": (lambda x: over_rms(x, lambda s: ow.pow(s, -0.5)), ["rms_norm"]),
    "rms with a bias": (lambda x: affine(over_rms(x), 8), ["rms_norm", "add"]),
    "groups": (lambda x: affine(grouped(x), 6, 1), ["group_norm"]),
    "groups, scale by position": (lambda x: affine(grouped(x), 8), ["group_norm", "mul", "add"]),
}

NOT_NORMS = {
    "a middle axis": lambda x: standardized(x, 1),
    "a fourth power": lambda x: standardized(x, power=4.0),
    "two over": lambda x: over_rms(x, lambda s: div(2.0, ow.sqrt(s))),
    "epsilon outside": lambda x: div(x, add(ow.sqrt(mean(mul(x, x))), 1e-3)),
    "another's squares": lambda x: mul(ow.neg(x), ow.rsqrt(add(mean(mul(x, x)), 1e-3))),
    "a dropped axis": lambda x: mul(
        square := x[0, :, :6], ow.rsqrt(add(ow.mean(mul(square, square), axes=-1), 1e-3))
    ),
    "groups that cut channels": lambda x: grouped(x, (2, 4, -1)),
    "groups across images": lambda x: grouped(x, (1, 3, -1)),
}


@pytest.mark.parametrize("name", NORMS)
def test_a_norm_in_pieces_becomes_one_step(name):
    function, expected = NORMS[name]
    assert operations(function, X) == expected


@pytest.mark.parametrize("name", NOT_NORMS)
def test_what_only_resembles_a_norm_stays(name):
    assert not {"layer_norm", "rms_norm", "group_norm"} & {*operations(NOT_NORMS[name], X)}


def test_a_half_norm_takes_in_its_casts():
    def body(x, scale):
        return mul(scale, over_rms(x.astype("f32")).astype("f16"))

    x, scale = normal(4, 8, dtype=np.float16) * 300, normal(8, dtype=np.float16)
    assert operations(body, {"x": x}, {"scale": scale}) == ["rms_norm"]


@pytest.mark.parametrize("core, shape", [(standardized, [8]), (grouped, [6, 1])])
def test_a_fused_norms_parameters_can_be_refitted(core, shape):
    old, new = ({"w": normal(*shape, seed=s), "b": normal(*shape, seed=s + 1)} for s in (0, 2))
    check_refit(lambda x, w, b: add(mul(core(x), w), b), X, old, new)


def test_concats_of_concats_lie_in_one_buffer():
    def dense_block(x, first, w0, w1, w2):
        x = ow.conv(x, first)
        for weights in (w0, w1, w2):
            x = ow.concat([x, ow.conv(ow.relu(x), weights, padding=1)], axis=1)
        return ow.mean(x, axes=[2, 3])

    weights = {f"w{i}": normal(32, 32 * (i + 1), 3, 3) / 32 for i in range(3)}
    inputs = {"x": normal(1, 3, 24, 24)}
    weights["first"] = normal(32, 3, 1, 1)
    engine = compiled(dense_block, inputs, weights)
    check(engine, dense_block, inputs, weights)
    assert {step.operation for step in engine.explain(inputs).steps} == {"conv", "relu", "mean"}
