"""Pointwise convolutions join the layer beside them, and give the reference's unfused answer."""

import numpy as np
import pytest

import opweave as ow
from fusion import check_refit, normal

ACTIVATIONS = {
    "none": lambda x: x,
    "relu": ow.relu,
    "relu6": lambda x: ow.clamp(x, min=0, max=6),
    "hardswish": ow.hardswish,
    "silu": ow.silu,
}


def layer(name, filters, channels, *taps):
    taps = taps or (1, 1)
    weights = normal(filters, channels, *taps) / np.float32(np.sqrt(channels * np.prod(taps)))
    return {name: weights, f"{name}_bias": normal(filters, seed=len(name))}


def conv(x, arrays, name, **options):
    return ow.conv(x, arrays[name], arrays.get(f"{name}_bias"), **options)


def run(function, inputs, weights, **policy):
    """Checks the compiled function, and gives the operators of its steps."""
    declared = {name: (array.dtype, array.shape) for name, array in inputs.items()}
    engine = ow.compile(ow.Graph(function, declared, weights), **policy)
    with ow.Context(only=["reference"]):
        expected = function({name: ow.from_dlpack(a) for name, a in (inputs | weights).items()})
    for got, wanted in zip(engine.run(inputs), expected, strict=True):
        np.testing.assert_allclose(got.numpy(), wanted.numpy(), rtol=2e-5, atol=2e-5)
    steps = [step for step in engine.explain(inputs).steps if step.operation != "reorder"]
    assert policy.get("only") or not any("reference" in step.kernel for step in steps)
    return [step.operation for step in steps]


def inverted_residual(activation="relu6", **window):
    def block(a):
        activate = ACTIVATIONS[activation]
        y = activate(conv(a["x"], a, "expand")) if "expand" in a else a["x"]
        y = activate(conv(y, a, "depthwise", groups=y.shape[1], **window))
        if "project" not in a:
            return [y, ow.global_avg_pool(y)]
        y = conv(y, a, "project")
        return [ow.tanh(ow.add(y, a["x"])) if y.shape == a["x"].shape else y]

    return block


def block_weights(inputs, channels, filters, taps=(3, 3)):
    weights = layer("depthwise", channels, 1, *taps)
    weights |= layer("expand", channels, inputs) if inputs else {}
    return weights | (layer("project", filters, channels) if filters else {})


@pytest.mark.parametrize("seed", range(150))
def test_a_block_of_any_sizes_is_one_step(seed):
    random = np.random.default_rng(seed)

    def pick(*values):
        return values[random.integers(len(values))]

    inputs, channels = pick(0, 3, 24, 96), pick(1, 20, 64, 72, 144, 200, 330)
    filters = pick(0, 5, 80, inputs or min(channels, 192))
    taps = (pick(1, 3, 3, 5), pick(3, 3, 5, 7))
    window = pick(
        {"padding": [taps[0] // 2, taps[1] // 2]},
        {"padding": [taps[0] // 2, taps[1] // 2], "stride": 2},
        {"padding": [0, 1], "padding_end": [4, 6], "stride": [pick(1, 2, 4), pick(1, 2)]},
        {"padding": [7, 8]},
    )
    x = normal(pick(1, 1, 2, 3), inputs or channels, pick(1, 7, 14, 45), pick(1, 7, 14, 23))
    weights = block_weights(inputs, channels, filters, taps)
    if seed % 5 == 0:
        weights = {name: array for name, array in weights.items() if "bias" not in name}
    block = inverted_residual(pick(*ACTIVATIONS), **window)
    steps = run(block, {"x": x}, weights, threads=pick(1, 2, 3, 8))
    assert [step.split("+")[0] for step in steps] == ["separable_conv"]


@pytest.mark.parametrize("threads", [1, 2, 5])
def test_bands_of_a_large_image_share_their_lines(threads):
    block = inverted_residual(padding=2)
    weights = block_weights(8, 136, 8, (5, 5))
    steps = run(block, {"x": normal(1, 8, 37, 150)}, weights, threads=threads)
    assert steps == ["separable_conv+add+tanh"]


@pytest.mark.parametrize("activation", ACTIVATIONS)
@pytest.mark.parametrize("value", [np.nan, np.inf, 1e30])
def test_a_wild_value_reaches_only_its_own_windows(activation, value):
    block = inverted_residual(activation, padding=1)
    tame, weights = normal(2, 24, 14, 14), block_weights(24, 144, 32)
    wild = tame.copy()
    wild[1, 3, 6, 9] = value
    engine = ow.compile(ow.Graph(block, {"x": ("f32", tame.shape)}, weights))
    before, after = (engine.run({"x": x})[0].numpy().copy() for x in (tame, wild))
    reached = np.zeros(before.shape, bool)
    reached[1, :, 5:8, 8:11] = True
    np.testing.assert_array_equal(after[~reached], before[~reached])
    assert not np.isnan(value) or np.isnan(after[reached]).all()


def test_a_block_can_be_refitted_and_run_in_place():
    block, weights = inverted_residual(padding=1), block_weights(16, 96, 16)
    x = normal(1, 16, 28, 28)
    changes = {name: -array for name, array in weights.items()}
    check_refit(lambda **arrays: block(arrays), {"x": x}, weights, changes)
    engine = ow.compile(ow.Graph(block, {"x": ("f32", x.shape)}, weights))
    image = ow.from_dlpack(np.ascontiguousarray(x.transpose(0, 2, 3, 1)).transpose(0, 3, 1, 2))
    expected = engine.run({"x": image})[0].numpy()
    engine.run({"x": image}, out=[image])
    np.testing.assert_array_equal(image.numpy(), expected)


def test_one_engine_takes_images_of_any_size():
    block, weights = inverted_residual(padding=1, stride=2), block_weights(8, 48, 0)
    engine = ow.compile(
        ow.Graph(block, {"x": ("f32", ["n", 8, "h", "w"])}, weights, symbolic_sizes=True)
    )
    for shape in [(2, 8, 9, 12), (3, 8, 30, 7), (1, 8, 1, 1), (0, 8, 5, 5)]:
        arrays = {"x": normal(*shape)}
        expected = block({name: ow.from_dlpack(a) for name, a in (arrays | weights).items()})
        for got, wanted in zip(engine.run(arrays), expected, strict=True):
            np.testing.assert_allclose(got.numpy(), wanted.numpy(), rtol=2e-5, atol=2e-5)


@pytest.mark.parametrize("threads", [1, 2, 3])
@pytest.mark.parametrize("shape", [(1, 480, 7, 7), (3, 40, 20, 9), (2, 7, 1, 5)])
def test_an_excitation_joins_the_projection(shape, threads):
    def block(a):
        gate = ow.sigmoid(conv(ow.global_avg_pool(a["x"]), a, "gate"))
        return [ow.relu(conv(ow.mul(gate, a["x"]), a, "project"))]

    weights = layer("gate", shape[1], shape[1]) | layer("project", 80, shape[1])
    assert run(block, {"x": normal(*shape)}, weights, threads=threads)[-1] == "scaled_conv+relu"


@pytest.mark.parametrize("activation", ["none", "relu", "hardswish", "silu"])
@pytest.mark.parametrize("shape", [(1, 330, 7, 7), (2, 24, 19, 30)])
def test_a_batch_norm_joins_the_layer_after_it(shape, activation):
    def block(a):
        y = ow.batch_norm(a["x"], a["mean"], a["variance"], a["scale"], a["offset"])
        return [conv(ACTIVATIONS[activation](y), a, "project")]

    names = ["mean", "variance", "scale", "offset"]
    weights = {name: abs(normal(shape[1], seed=i)) + 0.5 for i, name in enumerate(names)}
    weights |= layer("project", 70, shape[1])
    assert run(block, {"x": normal(*shape)}, weights) == ["scaled_conv"]


def depthwise(x, a, **options):
    return conv(x, a, "depthwise", groups=16, padding=1, **options)


LOOK_ALIKES = {
    "a result that is needed": lambda a: [y := depthwise(a["x"], a), conv(y, a, "project")],
    "an expansion that is needed": lambda a: [y := conv(a["x"], a, "project"), depthwise(y, a)],
    "another activation": lambda a: [conv(ow.tanh(depthwise(a["x"], a)), a, "project")],
    "a stride": lambda a: [conv(depthwise(a["x"], a), a, "project", stride=2)],
    "padding": lambda a: [depthwise(conv(a["x"], a, "project", padding=1), a)],
    "dilation": lambda a: [conv(depthwise(a["x"], a, dilation=2), a, "project")],
    "a mean of rows": lambda a: [y := depthwise(a["x"], a), ow.mean(y, axes=[2], keep_dims=True)],
    "a scale for each pixel": lambda a: [conv(ow.mul(a["x"], a["x"][:, :1]), a, "project")],
    "a scale that is needed": lambda a: [
        y := ow.mul(a["x"], ow.global_avg_pool(a["x"])),
        conv(y, a, "project"),
    ],
}


@pytest.mark.parametrize("name", LOOK_ALIKES)
def test_look_alikes_stay_apart(name):
    steps = run(LOOK_ALIKES[name], {"x": normal(2, 16, 9, 9)}, block_weights(0, 16, 16))
    assert not any("_conv" in step for step in steps)


@pytest.mark.parametrize("policy", [{"only": ["reference"]}, {"workspace_limit": 1 << 16}])
def test_a_policy_that_limits_the_kernels_keeps_the_layers_apart(policy):
    block, weights = inverted_residual(padding=1), block_weights(8, 48, 0)
    assert len(run(block, {"x": normal(1, 8, 9, 9)}, weights, **policy)) == 3


@pytest.mark.parametrize("filters", [0, 24])
def test_verify_mode_holds_the_fused_kernel_to_its_reference(filters):
    block, weights = inverted_residual("silu", padding=1), block_weights(24, 144, filters)
    assert len(run(block, {"x": normal(2, 24, 14, 14)}, weights, verify=True)) == 1
