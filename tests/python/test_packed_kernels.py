"""Our own large products, at sizes where blocks, passes and threads matter."""

import os
import random
from pathlib import Path

import numpy as np
import pytest
import torch
import torch.nn.functional as F

import opweave as ow
import processes

STEPS = {"relu": F.relu, "relu6": F.relu6, "gelu": F.gelu, "add": torch.add, "mul": torch.mul}
EPILOGUES = [[], ["relu"], ["add", "relu"], ["gelu", "add"], ["relu6", "mul", "add"]]
#: What docs/cpu-kernels.md promises, over the largest magnitude of the sums.
WINOGRAD_BOUND = 4e-6


def noise(*shape):
    return torch.randn(*shape, dtype=torch.float32)


def error(actual, expected):
    return (torch.from_dlpack(actual).double() - expected).abs().max().item()


def takes_bf16(kernel, depth):
    """The direct packed kernels multiply pairs of channels, where the processor can."""
    has_products = "avx512_bf16" in Path("/proc/cpuinfo").read_text()
    is_direct = kernel in ("highway.packed", "highway.packed/direct")
    return is_direct and depth % 2 == 0 and has_products and "OPWEAVE_MAX_ISA" not in os.environ


def check(operator, peer, operands, options, kernel, dice):
    """In f32 and, where the processor has it, in bf16."""
    names = dice.choice(EPILOGUES)
    shape = peer(*operands, **options).shape
    extra = [noise(*shape).movedim(1, -1).contiguous().movedim(-1, 1) for _ in names]
    extra = extra if operator is ow.conv else [noise(*shape) for _ in names]
    for dtype, rounding in ((torch.float32, 0), (torch.bfloat16, 2**-8)):
        given = [x.to(dtype) for x in operands]
        steps = [
            (n, x.to(dtype)) if n in ("add", "mul") else (n,)
            for n, x in zip(names, extra, strict=True)
        ]
        expected = sums = peer(*[x.double() for x in given], **options)
        for name, *other in steps:
            expected = STEPS[name](expected, *[x.double() for x in other])
        epilogue = [step if step[1:] else step[0] for step in steps]
        with ow.Context(threads=dice.choice([1, 2, 3, 7]), only=[kernel]):
            try:
                actual = operator(*given, **options, epilogue=epilogue)
            except ow.Error as declined:
                assert dtype is torch.bfloat16 and declined.code == "unsupported"
                # The bf16 epilogue has no multiplication.
                assert not takes_bf16(kernel, operands[1].shape[1]) or "mul" in names
                continue
        gain = max(
            [x.abs().max().item() for n, x in zip(names, extra, strict=True) if n == "mul"],
            default=1,
        )
        allowed = WINOGRAD_BOUND * gain * sums.abs().max() + rounding * expected.abs().max()
        assert error(actual, expected) <= allowed


@pytest.fixture
def dice(seed):
    torch.manual_seed(seed)
    return random.Random(seed)


@pytest.mark.parametrize("seed", range(25))
def test_linear(dice):
    rows, columns = dice.choice([1, 5, 49, 130, 700]), dice.choice([3, 64, 150, 330])
    depth = dice.choice([1, 30, 258, 2100])
    x = noise(rows, depth + 6)[:, 2:-4]
    check(
        ow.linear, F.linear, [x, noise(columns, depth), noise(columns)], {}, "highway.packed", dice
    )


@pytest.mark.parametrize("seed", range(25))
def test_direct_convolution(dice):
    channels, filters = dice.choice([1, 3, 8, 34, 300]), dice.choice([5, 64, 100, 200])
    window = [dice.choice([1, 2, 3, 5]) for _ in range(2)]
    options = {
        name: [dice.randint(low, 2) for _ in range(2)]
        for name, low in (("stride", 1), ("dilation", 1), ("padding", 0))
    }
    x = noise(dice.randint(1, 3), channels, dice.randint(9, 30), dice.randint(9, 30))
    operands = [x, noise(filters, channels, *window), noise(filters)]
    check(ow.conv, F.conv2d, operands, options, "highway.packed/direct", dice)


@pytest.mark.parametrize("seed", range(20))
def test_depthwise_convolution(dice):
    channels = dice.choice([4, 32, 75])
    options = {"stride": dice.randint(1, 2), "padding": dice.randint(0, 4), "groups": channels}
    weights = noise(channels, 1, dice.randint(1, 7), dice.choice([3, 5, 7]))
    operands = [
        noise(2, channels, dice.randint(7, 40), dice.randint(7, 60)),
        weights,
        noise(channels),
    ]
    check(ow.conv, F.conv2d, operands, options, "highway.depthwise", dice)


def winograd_operands(dice):
    channels, filters = dice.choice([16, 35, 128, 520]), dice.choice([16, 70, 200])
    x = noise(dice.randint(1, 2), channels, dice.randint(3, 36), dice.randint(3, 36))
    # As after a ReLU, with a mean that the transform has to cancel.
    x = x.relu() if dice.random() < 0.5 else x
    return x, noise(filters, channels, 3, 3), {"padding": [dice.randint(0, 3), dice.randint(0, 3)]}


@pytest.mark.parametrize("side", [2, 4])
@pytest.mark.parametrize("seed", range(12))
def test_winograd_keeps_its_error_bound(dice, side):
    x, weights, options = winograd_operands(dice)
    operands = [x, weights, noise(len(weights))]
    check(ow.conv, F.conv2d, operands, options, f"highway.packed/winograd{side}", dice)


@pytest.mark.parametrize("side", [2, 4])
@pytest.mark.parametrize("seed", range(6))
def test_winograd_gives_the_data_gradient(dice, side):
    x, weights, options = winograd_operands(dice)
    grad = noise(*F.conv2d(x, weights, **options).shape)
    expected = torch.nn.grad.conv2d_input(x.shape, weights.double(), grad.double(), **options)
    with ow.Context(only=[f"onednn.conv_backward/winograd{side}"]):
        actual = ow.conv_backward(grad, x, weights, **options)[0]
    assert error(actual, expected) <= WINOGRAD_BOUND * expected.abs().max()


@pytest.mark.parametrize(
    ("x", "weights", "options"),
    [
        ((1, 3, 64, 64), (16, 3, 3, 3), {"padding": 8000, "dilation": 8000}),
        ((1, 8, 100000), (8, 8, 4096), {}),
    ],
)
def test_an_odd_window_needs_little_workspace(x, weights, options):
    assert ow.explain(ow.conv, noise(*x), noise(*weights), **options).workspace < 4 << 20


def test_a_cap_on_the_instruction_set_outlasts_a_look_at_the_machine(tmp_path):
    script = f"""
        def packing():
            x, weights = np.ones((1, 8, 20, 20), np.float32), np.ones((80, 8, 3, 3), np.float32)
            is_right = bool((ow.conv(x, weights).numpy() == 72).all())
            return is_right, str(ow.explain(ow.conv, x, weights))

        before = packing()
        with ow.Context(cache_dir="{tmp_path}", tune=True):
            ow.conv(np.ones((1, 8, 21, 20), np.float32), np.ones((80, 8, 3, 3), np.float32))
        print(json.dumps([before[0], packing() == before]))
    """
    assert processes.run(script, OPWEAVE_MAX_ISA="baseline")[0] == [True, True]


def test_the_policy_turns_winograd_off_or_bounds_its_weights():
    x, weights = noise(4, 64, 32, 32), ow.freeze(noise(64, 64, 3, 3))

    def kernel(**policy):
        with ow.Context(**policy):
            return ow.explain(ow.conv, x, weights, padding=1).kernel

    assert kernel() == "highway.packed/winograd4"
    assert kernel(winograd_limit=4 * 64 * 64 * 16) == "highway.packed/winograd2"
    assert kernel(winograd_limit=0) == kernel(winograd=False) == "highway.packed/direct"


def test_an_engine_keeps_and_refits_the_weights_that_it_transformed():
    x, first, second = noise(4, 64, 16, 16), noise(64, 64, 3, 3), noise(64, 64, 3, 3)
    graph = ow.Graph(lambda a: ow.conv(a["x"], a["w"]), {"x": ("f32", x.shape)}, {"w": first})
    engine = ow.compile(graph)
    assert any("winograd" in step.kernel for step in engine.explain([x]).steps)
    assert np.array_equal(engine.weights["w"].numpy(), first.numpy())
    engine.refit({"w": second})
    expected = F.conv2d(x.double(), second.double())
    assert error(engine.run([x])[0], expected) <= WINOGRAD_BOUND * expected.abs().max()


@pytest.mark.parametrize("shape", [(2, 48, 5, 7), (1, 100, 33, 19), (9, 256, 64, 64)])
def test_transposition_moves_every_bit(shape):
    """The last is larger than a cache."""
    x = np.random.default_rng(0).integers(-(2**31), 2**31, shape, np.int32)
    last = ow.from_dlpack(x).to_layout("nhwc")
    assert np.array_equal(last.numpy(), x)
    assert np.array_equal(last.to_layout("nChw16c").to_layout("nchw").numpy(), x)


def test_freed_weights_give_their_pages_back():
    grown, _ = processes.run("""
        def resident():
            return int(open("/proc/self/statm").read().split()[1]) * 4096

        values = np.ones(1 << 18, np.float32)
        before, kept = resident(), []
        for i in range(400):
            frozen = ow.freeze(values)
            kept += [frozen] * (i % 40 == 0)
        assert all(each.numpy().all() for each in kept)
        print(resident() - before)
    """)
    assert grown < 40 << 20


def test_an_engine_transforms_its_weights_without_the_reference(tmp_path, monkeypatch):
    monkeypatch.setenv("OPWEAVE_LOG", str(tmp_path / "log"))
    processes.run("""
weights = {"w": np.ones((64, 64, 3, 3), np.float32)}
graph = ow.Graph(lambda a: ow.conv(a["x"], a["w"]), {"x": ("f32", [1, 64, 32, 32])}, weights)
ow.compile(graph).run([np.ones((1, 64, 32, 32), np.float32)])
print(json.dumps(None))
""")
    log = (tmp_path / "log").read_text()
    assert "highway.transform_weights direct" in log
    assert "reference" not in log
