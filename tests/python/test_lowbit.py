"""Low-bit weights in eager calls and in engines, beyond the conformance matrix."""

import numpy as np
import pytest
import torch

import fusion
import opweave as ow
import peers
from fusion import normal
from processes import run


def exact(x, weights, bias=None, **options):
    tensors = [None if a is None else torch.from_dlpack(a) for a in (x, *weights, bias)]
    wide = [a.double() if a is not None and a.is_floating_point() else a for a in tensors]
    options = {"bits": 4, "group_size": 32, "int8_activations": False} | options
    return peers.find("lowbit_linear")(*wide, **options).numpy()


@pytest.mark.parametrize("int8", [False, True])
@pytest.mark.parametrize("bits, group_size", [(4, 16), (4, 32), (4, 256), (8, 64), (8, 0)])
def test_large_layers_on_two_threads(bits, group_size, int8):
    form = {"bits": bits, "group_size": group_size}
    weights = [ow.freeze(a) for a in ow.lowbit_quantize(normal(1000, 600), symmetric=False, **form)]
    for rows in (1, 5, 203):
        x, bias = normal(rows, 600), normal(1000)
        with ow.Context(threads=2, only="highway"):
            got = ow.lowbit_linear(x, *weights, bias, int8_activations=int8, **form).numpy()
        expected = exact(x, weights, bias, int8_activations=int8, **form)
        np.testing.assert_allclose(got, expected, atol=2e-4)


@pytest.mark.parametrize("isa", ["avx2", "baseline"])
def test_every_height_of_tile_on_other_instruction_sets(isa):
    script = """
        random, count = np.random.default_rng(0), 0
        for bits, size in [(4, 16), (4, 32), (4, 0), (8, 32), (8, 0)]:
            form = {"bits": bits, "group_size": size}
            matrix = random.standard_normal((21, 150), np.float32)
            weights = ow.lowbit_quantize(matrix, symmetric=size > 0, **form)
            for rows in range(1, 7):
                for int8 in (False, True):
                    x = random.standard_normal((rows, 150), np.float32)
                    with ow.Context(only="highway", verify=True, int8_activations=int8):
                        ow.lowbit_linear(x, *weights, **form)
                        count += ow.stats()["kernel_runs"]
        print(count)
    """
    assert run(script, OPWEAVE_MAX_ISA=isa)[0] >= 60


@pytest.mark.parametrize("symmetric", [False, True])
@pytest.mark.parametrize("bits", [4, 8])
def test_a_quantized_element_is_within_a_step(bits, symmetric):
    matrix = normal(9, 64)
    weights, scales, zero_points = ow.lowbit_quantize(matrix, bits=bits, symmetric=symmetric)
    rows = ow.lowbit_embedding(weights, np.arange(9), scales, zero_points, bits=bits).numpy()
    steps = abs(rows - matrix) / abs(scales.numpy()).repeat(32, 1)
    assert steps.max() <= (1 if symmetric else 0.5001)
    assert steps.mean() < 0.3


def test_activations_stay_exact_unless_the_call_or_the_policy_says_otherwise():
    x, weights = normal(3, 64), ow.lowbit_quantize(normal(8, 64))
    np.testing.assert_allclose(ow.lowbit_linear(x, *weights).numpy(), exact(x, weights), atol=1e-5)
    rounded = ow.lowbit_linear(x, *weights, int8_activations=True).numpy()
    assert abs(rounded - exact(x, weights)).max() > 1e-3
    with ow.Context(int8_activations=True):
        np.testing.assert_array_equal(ow.lowbit_linear(x, *weights).numpy(), rounded)


def test_a_frozen_table_is_packed_once_for_its_lookup_and_its_layer():
    plain = ow.lowbit_quantize(normal(70, 64))[:2]
    weights, scales = map(ow.freeze, plain)
    indices = np.array([69, -70, 33])
    with ow.Context():
        rows = ow.lowbit_embedding(weights, indices, scales)
        ow.lowbit_linear(rows, weights, scales)
        assert ow.stats()["weight_packs"] == 2
    expected = ow.lowbit_embedding(plain[0], indices, plain[1])
    np.testing.assert_array_equal(rows.numpy(), expected.numpy())
    with pytest.raises(ow.Error, match="70"):
        ow.lowbit_embedding(weights, np.array([70]), scales)


@pytest.mark.parametrize(
    "change, message",
    [
        ({"bits": 3}, "4 or 8"),
        ({"group_size": 24}, "a power of two"),
        ({"weights": np.zeros((8, 31), np.uint8)}, "rows of 32 bytes"),
        ({"weights": np.zeros((8, 32), np.int8)}, "weights"),
        ({"scales": normal(8, 3)}, "scales"),
        ({"zero_points": np.zeros((8, 2), np.int32)}, "u8, s8 or a floating"),
    ],
)
def test_a_wrong_format_is_named(change, message):
    given = {"x": normal(2, 64), "weights": np.zeros((8, 32), np.uint8), "scales": normal(8, 2)}
    with pytest.raises(ow.Error, match=message):
        ow.lowbit_linear(**given | change)


def block(a):
    """A transformer's block, but for the attention itself."""
    x = ow.rms_norm(a["x"])
    q, k, v = (ow.linear(x, a[name]) for name in "qkv")
    y = ow.add(ow.matmul(ow.add(ow.mul(q, k), v), a["out"]), a["x"])
    gated = ow.mul(ow.silu(ow.linear(y, a["gate"], a["bias"])), ow.linear(y, a["up"]))
    return ow.add(ow.linear(gated, a["down"]), y)


def weights_of_block(seed=0):
    names = ["q", "k", "v", "out", "gate", "up", "down"]
    weights = {name: normal(64, 64, seed=10 * seed + i) / 8 for i, name in enumerate(names)}
    return weights | {"bias": normal(64)}


def with_rounded_weights(x, weights, **form):
    def rounded(matrix):
        codes, scales, _ = ow.lowbit_quantize(matrix, **form)
        return ow.lowbit_embedding(codes, np.arange(64), scales, **form).numpy()

    arrays = {name: rounded(w) if w.ndim == 2 else w for name, w in weights.items()}
    return block(arrays | {"x": x, "out": rounded(weights["out"].T).T}).numpy()


@pytest.mark.parametrize("bits, group_size", [(4, 32), (8, 0)])
def test_an_engine_quantizes_merges_and_fuses_its_layers(bits, group_size, tmp_path):
    x, weights, form = (
        normal(2, 5, 64),
        weights_of_block(),
        {"bits": bits, "group_size": group_size},
    )
    graph = ow.Graph(block, {"x": ("f32", x.shape)}, weights)
    engine = ow.compile(graph, weight_bits=bits, weight_group_size=group_size)
    steps = [step.operation for step in engine.explain({"x": x}).steps]
    assert [step.removeprefix("lowbit_linear") for step in steps if "linear" in step] == [
        *("", "+add", "+silu", "+mul", "+add")
    ]
    assert len(steps) == 7
    assert engine.usage.packed < 0.3 * sum(w.nbytes for w in weights.values())

    engine.save(tmp_path / "block.engine")
    for each in (engine, ow.compile(tmp_path / "block.engine")):
        got = each.run({"x": x})[0].numpy()
        np.testing.assert_allclose(got, with_rounded_weights(x, weights, **form), atol=1e-4)
    engine.refit(weights := weights_of_block(1))
    got = engine.run({"x": x})[0].numpy()
    np.testing.assert_allclose(got, with_rounded_weights(x, weights, **form), atol=1e-4)


def test_merged_projections_give_their_weights_back():
    weights = {}
    for name, rows in {"q": 200, "k": 50, "v": 50}.items():
        codes, scales, _ = ow.lowbit_quantize(normal(rows, 256, seed=ord(name)))
        weights |= {name: codes.numpy().reshape(rows, 8, 16), f"{name}_scales": scales.numpy()}

    def project(x, **w):
        return [ow.lowbit_linear(x, w[n].reshape(-1, 128), w[f"{n}_scales"]) for n in "qkv"]

    inputs = {"x": normal(3, 256)}
    assert fusion.operations(project, inputs, weights).count("lowbit_linear") == 1
    for name, kept in fusion.compiled(project, inputs, weights).weights.items():
        np.testing.assert_array_equal(kept.numpy(), weights[name])
    fusion.check_refit(project, inputs, weights, {"k": weights["v"]})


@pytest.mark.parametrize("setting", [{"weight_bits": 2}, {"weight_group_size": 8}], ids=str)
def test_a_wrong_setting_is_named(setting):
    with pytest.raises(ow.Error, match=next(iter(setting))):
        ow.Context(**setting)
