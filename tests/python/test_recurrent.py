"""The recurrent operators against torch.nn's layers, at sizes where panels and threads matter."""

import itertools
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

import opweave as ow
import processes

LAYERS = {"rnn": nn.RNN, "gru": nn.GRU, "lstm": nn.LSTM}
GATES = {"rnn": 1, "gru": 3, "lstm": 4}
#: Steps, batch, input size, units, layers and directions.
SIZES = {
    "one_sequence": (130, 1, 24, 200, 2, 1),
    "rows_for_each_thread": (9, 50, 17, 70, 2, 1),
    "both_directions": (11, 5, 33, 96, 3, 2),
    "wide": (4, 3, 1100, 400, 1, 2),
    "one_step": (1, 2, 8, 16, 2, 1),
}


def parameters_of(op, layer, of=lambda parameter: parameter.detach()):
    """As the operators take them, in f32."""
    directions = ["", "_reverse"][: 1 + layer.bidirectional]

    def stacked(name, layers):
        rows = [[of(getattr(layer, f"{name}_l{i}{d}")) for d in directions] for i in layers]
        return torch.stack([torch.stack(row) for row in rows]).unflatten(2, (GATES[op], -1)).float()

    every = range(layer.num_layers)
    found = {
        "weights": stacked("weight_ih", [0])[0],
        "recurrent_weights": stacked("weight_hh", every),
        "bias": stacked("bias_ih", every),
        "recurrent_bias": stacked("bias_hh", every),
    }
    return found | ({"later_weights": stacked("weight_ih", every[1:])} if every[1:] else {})


class Problem:
    """A layer of PyTorch's in float64, whose values are all f32's."""

    def __init__(self, op, sizes, ragged=False, **settings):
        torch.manual_seed(0)
        steps, batch, features, units, layers, directions = sizes
        self.op = op
        self.layer = LAYERS[op](features, units, layers, bidirectional=directions == 2, **settings)
        self.layer.double()
        self.x = torch.randn(steps, batch, features).double()
        names = ["hidden", "cell"] if op == "lstm" else ["hidden"]
        self.states = {n: torch.randn(layers * directions, batch, units).double() for n in names}
        self.lengths = torch.randint(1, steps + 1, (batch,)) if ragged else None

    def operands(self):
        data = {name: x.detach().float() for name, x in ({"x": self.x} | self.states).items()}
        return data | parameters_of(self.op, self.layer) | {"lengths": self.lengths}

    def results(self):
        x, states = self.x, tuple(self.states.values())
        if self.lengths is not None:
            x = pack_padded_sequence(x, self.lengths, enforce_sorted=False)
        y, last = self.layer(x, states if self.op == "lstm" else states[0])
        if self.lengths is not None:
            y, _ = pad_packed_sequence(y, total_length=len(self.x))
        return [y, *(last if self.op == "lstm" else [last])]

    def gradients(self, grads):
        leaves = {"x": self.x} | self.states
        for leaf in leaves.values():
            leaf.requires_grad_()
        torch.autograd.backward(self.results(), [grad.double() for grad in grads])
        of_parameters = parameters_of(self.op, self.layer, lambda parameter: parameter.grad)
        return {name: leaf.grad for name, leaf in leaves.items()} | of_parameters


def assert_close(actual, expected, name=""):
    expected = expected.detach().double()
    scale = max(expected.nan_to_num(0, 0, 0).abs().max().item(), 1)
    actual = torch.from_dlpack(actual).double()
    torch.testing.assert_close(
        actual, expected, rtol=0, atol=5e-6 * scale, equal_nan=True, msg=lambda m: f"{name}: {m}"
    )


def train(op, operands, grads, **options):
    """The results, and the gradients by their operands' names."""
    *results, trace = getattr(ow, op)(**operands, **options, saved=True)
    of_last = dict(zip(["grad_last_hidden", "grad_last_cell"], grads[1:], strict=False))
    found = getattr(ow, f"{op}_backward")(grads[0], trace, **operands, **of_last, **options)
    names = next(each.outputs for each in ow.operators() if each.name == f"{op}_backward")
    named = zip(names, found, strict=True)
    return results, {name.removeprefix("grad_"): x for name, x in named if x is not None}


def check_training(problem, operands, threads, **options):
    expected = problem.results()
    grads = [torch.randn(result.shape) for result in expected]
    expected_gradients = problem.gradients(grads)
    for count in threads:
        with ow.Context(threads=count, only="highway"):
            results, gradients = train(problem.op, operands, grads, **options)
        for ours, theirs in zip(results, expected, strict=True):
            assert_close(ours, theirs, f"a result on {count} threads")
        assert gradients.keys() == expected_gradients.keys()
        for name, theirs in expected_gradients.items():
            assert_close(gradients[name], theirs, f"{name} on {count} threads")


@pytest.mark.parametrize("ragged", [False, True], ids=["full", "packed"])
@pytest.mark.parametrize("sizes", SIZES)
@pytest.mark.parametrize("op", LAYERS)
def test_results_and_gradients_match_pytorch(op, sizes, ragged):
    problem = Problem(op, SIZES[sizes], ragged)
    check_training(problem, problem.operands(), threads=[1, 2, 3, 4])


@pytest.mark.filterwarnings("ignore:LSTM with projections")
def test_a_projection_matches_pytorchs():
    torch.manual_seed(0)
    layer = torch.nn.LSTM(7, 40, num_layers=2, bidirectional=True, proj_size=19)
    x = torch.randn(6, 5, 7, requires_grad=True)
    y, last = layer(x)
    grads = [torch.randn_like(each) for each in (y, *last)]
    torch.autograd.backward([y, *last], grads)

    def stacked(name, layers, of=torch.Tensor.detach):
        rows = [[of(getattr(layer, f"{name}_l{i}{d}")) for d in ("", "_reverse")] for i in layers]
        every = torch.stack([torch.stack(row) for row in rows])
        return every if name == "weight_hr" else every.unflatten(2, (4, 40))

    names = {"recurrent_weights": "weight_hh", "bias": "bias_ih", "recurrent_bias": "bias_hh"}
    names["projection"] = "weight_hr"
    operands = {ours: stacked(theirs, [0, 1]) for ours, theirs in names.items()}
    operands |= {
        "weights": stacked("weight_ih", [0])[0],
        "later_weights": stacked("weight_ih", [1]),
    }
    *results, trace = ow.projected_lstm(x.detach(), **operands, saved=True)
    gradients = ow.projected_lstm_backward(
        grads[0], trace, x.detach(), **operands, grad_last_hidden=grads[1], grad_last_cell=grads[2]
    )
    expected = [stacked(name, [0, 1], lambda p: p.grad) for name in ("weight_hh", "weight_hr")]
    actual = [*results, gradients[0], gradients[2], gradients[-1]]
    for ours, theirs in zip(actual, [y, *last, x.grad, *expected], strict=True):
        torch.testing.assert_close(torch.from_dlpack(ours), theirs, rtol=1e-4, atol=1e-5)


def test_relu_matches_pytorch():
    problem = Problem("rnn", (6, 3, 10, 20, 2, 2), ragged=True, nonlinearity="relu")
    check_training(problem, problem.operands(), threads=[2], activation="relu")


@pytest.mark.parametrize("op", LAYERS)
def test_what_lies_past_a_sequences_end_is_ignored(op):
    problem = Problem(op, (7, 6, 5, 20, 2, 2), ragged=True)
    operands = problem.operands()
    past = torch.arange(7)[:, None] >= problem.lengths
    assert past.any()
    operands["x"][past] = torch.nan
    grads = [torch.randn(result.shape) for result in problem.results()]
    expected = problem.gradients(grads)
    grads[0][past] = torch.nan
    for name, gradient in train(op, operands, grads)[1].items():
        assert_close(gradient, expected[name], name)


@pytest.mark.parametrize("sizes", SIZES)
@pytest.mark.parametrize("op", LAYERS)
def test_onednn_matches_pytorch(op, sizes):
    problem = Problem(op, SIZES[sizes])
    with ow.Context(threads=2, only="onednn"):
        results = getattr(ow, op)(**problem.operands())
    for ours, theirs in zip(results, problem.results(), strict=True):
        assert_close(ours, theirs)


@pytest.mark.parametrize("kernel", ["highway", "onednn"])
@pytest.mark.parametrize("name", ["weight_ih_l0", "weight_hh_l1", "bias_hh_l0"])
@pytest.mark.parametrize("op", LAYERS)
def test_a_nan_in_one_gate_spreads_as_in_pytorch(op, name, kernel):
    problem = Problem(op, (1, 2, 4, 8, 2, 1))
    getattr(problem.layer, name).data[3] = torch.nan
    expected = problem.results()
    assert expected[1].isnan().any() and not expected[1].isnan().all()
    with ow.Context(only=kernel):
        results = getattr(ow, op)(**problem.operands())
    for ours, theirs in zip(results, expected, strict=True):
        assert_close(ours, theirs)


@pytest.mark.parametrize("threads", [2, 4])
def test_a_gru_that_resets_first_matches_the_reference_on_several_threads(threads):
    problem = Problem("gru", (6, 3, 10, 300, 1, 2), ragged=True)
    grads = [torch.randn(result.shape) for result in problem.results()]
    found = []
    for kernel in ("highway", "reference"):
        with ow.Context(threads=threads, only=kernel):
            results, gradients = train("gru", problem.operands(), grads, linear_before_reset=False)
        found.append([*results, *gradients.values()])
    for ours, theirs in zip(*found, strict=True):
        assert_close(ours, torch.from_dlpack(theirs))


def test_results_do_not_depend_on_the_threads_or_on_calls_beside_them():
    operands = Problem("lstm", (20, 2, 16, 256, 1, 1), ragged=True).operands()

    def run(threads):
        with ow.Context(threads=threads):
            return ow.lstm(**operands)[0].numpy()

    with ThreadPoolExecutor(3) as pool:
        for a, b in itertools.pairwise(pool.map(run, [1, 2, 3, 4, 2, 2])):
            np.testing.assert_array_equal(a, b)


def test_a_step_is_whole_if_openmp_gives_fewer_threads_than_planned():
    stats, _ = processes.run(
        """
        random = np.random.default_rng(0)
        x, w, r = (random.uniform(-0.1, 0.1, s).astype(np.float32)
                   for s in [(9, 1, 8), (1, 4, 256, 8), (1, 1, 4, 256, 256)])
        with ow.Context(threads=4, verify=True):
            ow.lstm(x, w, r)
            print(json.dumps(ow.stats()))
        """,
        OMP_THREAD_LIMIT=3,
    )
    assert (stats["kernel_runs"], stats["reference_fallbacks"]) == (1, 0)


@pytest.mark.parametrize("kernel", ["highway", "onednn"])
def test_frozen_weights_are_packed_once_and_others_are_read_afresh(kernel):
    operands = Problem("lstm", (5, 2, 8, 16, 2, 2)).operands()
    frozen = operands | {n: ow.freeze(x) for n, x in operands.items() if n.endswith("weights")}
    with ow.Context(only=kernel, strict=True):
        first = ow.lstm(**frozen)[0].numpy()
        np.testing.assert_array_equal(ow.lstm(**frozen)[0].numpy(), first)
        assert (ow.stats()["weight_packs"], ow.stats()["reorders"]) == (3, 0)
    with ow.Context(only=kernel):
        np.testing.assert_array_equal(ow.lstm(**operands)[0].numpy(), first)
        operands["recurrent_weights"].zero_()
        assert not np.allclose(ow.lstm(**operands)[0].numpy(), first, atol=1e-3)
        assert (ow.stats()["weight_packs"], ow.stats()["reorders"]) == (0, 6)


@pytest.mark.parametrize("policy", [{}, {"deny": "highway.gru"}, {"tune": True}], ids=str)
def test_an_engine_takes_new_weights(policy):
    problem = Problem("gru", (6, 3, 8, 70, 2, 2))
    weights = parameters_of("gru", problem.layer)
    feed = {name: problem.operands()[name] for name in ("x", "hidden")}
    inputs = {name: ("f32", list(x.shape)) for name, x in feed.items()}
    engine = ow.compile(ow.Graph(lambda a: ow.gru(**a), inputs=inputs, weights=weights), **policy)
    assert_close(engine.run(feed)[0], problem.results()[0])
    problem.layer.weight_hh_l1_reverse.data.neg_()
    engine.refit({"recurrent_weights": problem.operands()["recurrent_weights"]})
    for ours, theirs in zip(engine.run(feed), problem.results(), strict=True):
        assert_close(ours, theirs)


def test_a_stream_updates_its_states_in_place():
    problem = Problem("lstm", (6, 2, 8, 160, 2, 1))
    operands = problem.operands()
    states = [operands["hidden"], operands["cell"]]
    with ow.Context(threads=2):
        parts = [
            ow.lstm(**operands | {"x": x}, out=(None, *states))[0] for x in operands["x"].split(2)
        ]
        assert ow.stats()["in_place"] == 6
    for ours, theirs in zip([ow.concat(parts), *states], problem.results(), strict=True):
        assert_close(ours, theirs)


def test_sequences_that_come_batch_first_stay_so_without_a_copy():
    problem = Problem("gru", (6, 3, 8, 16, 2, 2))
    operands = problem.operands()
    operands |= {n: ow.freeze(x) for n, x in operands.items() if n.endswith("weights")}
    operands["x"] = operands["x"].transpose(0, 1).contiguous().transpose(0, 1)
    with ow.Context(strict=True):
        y, _ = ow.gru(**operands)
    assert torch.from_dlpack(y).transpose(0, 1).is_contiguous()
    assert_close(y, problem.results()[0])


@pytest.mark.parametrize("kernel", ["highway", "reference"])
@pytest.mark.parametrize("length", [-1, 6, 2**40])
def test_a_bad_length_is_an_error_before_anything_is_written(kernel, length):
    operands = Problem("rnn", (5, 3, 2, 4, 1, 1)).operands()
    trace = ow.rnn(**operands, saved=True)[-1]
    operands["lengths"] = torch.tensor([5, length, -2])
    y, grad_x = torch.full((5, 3, 4), 7.0), torch.full((5, 3, 2), 7.0)
    message = f"lengths has {length} at position 1, expected 0 to 5"
    with ow.Context(only=kernel):
        with pytest.raises(ow.Error, match=f"rnn: {message}"):
            ow.rnn(**operands, out=(y, None))
        with pytest.raises(ow.Error, match=f"rnn_backward: {message}"):
            ow.rnn_backward(y, trace, **operands, out=(grad_x, *[None] * 6))
    assert (y == 7).all() and (grad_x == 7).all()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"x": torch.ones(5, 3)}, r"x has shape \[5, 3\], expected 3 axes"),
        ({"x": torch.ones(5, 3, 0)}, "x has shape .*, expected at least one element"),
        ({"x": torch.ones(5, 3, 7)}, r"weights has shape .*, expected \[2, 4, 6, 7\]"),
        ({"x": torch.ones(5, 3, 2).double()}, "recurrent_weights has dtype f32, expected f64"),
        ({"recurrent_weights": torch.ones(2, 2, 24, 6)}, r"recurrent_weights .* directions, 4,"),
        ({"recurrent_weights": torch.ones(2, 3, 4, 6, 6)}, "recurrent_weights .* 1 or 2 dir"),
        ({"later_weights": None}, r"later_weights is missing, expected \[1, 2, 4, 6, 12\]"),
        ({"bias": torch.ones(2, 2, 24)}, r"bias has shape .*, expected \[2, 2, 4, 6\]"),
        ({"cell": torch.ones(2, 3, 6)}, r"cell has shape .*, expected \[4, 3, 6\]"),
        ({"peepholes": torch.ones(2, 2, 4, 6)}, r"peepholes has shape .*, expected \[2, 2, 3, 6\]"),
        ({"lengths": torch.ones(3)}, "lengths has dtype f32, expected one of i32, i64"),
        ({"lengths": torch.ones(4).long()}, r"lengths has shape \[4\], expected \[3\]"),
        ({"reverse": True}, "reverse is true, expected false for weights of two directions"),
        ({"clip": 0.0}, "clip is 0, expected a positive number"),
    ],
)
def test_bad_operands_are_named(change, message):
    with pytest.raises(ow.Error, match=f"lstm: {message}"):
        ow.lstm(**Problem("lstm", (5, 3, 2, 6, 2, 2)).operands() | change)
