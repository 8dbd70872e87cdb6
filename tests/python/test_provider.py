"""The execution provider, in sessions of ONNX Runtime."""

import gc
import subprocess
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import opweave as ow
from onnx_text import normal, parse
from opweave.onnxruntime import NAME, library_path, register, report
from processes import PROGRAM
from providing import alone, provided, wholly_provided

LAYER = parse(
    "g (float[n, 64] x) => (float[n, 64] y) { p = MatMul(x, w) y = Relu(p) }", w=normal(64, 64)
)
#: opweave lacks Det.
MIXED = parse(
    """g (float[n, 8, 8] x) => (float[n] y, float[n, 8, 8] z) {
        p = MatMul(x, w)
        ["volume"] d = Det(p)
        z = Tanh(p)
        total = ReduceMean<axes = [1, 2], keepdims = 0>(z)
        y = Add(d, total)
    }""",
    w=normal(8, 8) / 8,
)


def assert_agrees(session, model, feed):
    for got, expected in zip(session.run(None, feed), alone(model).run(None, feed), strict=True):
        assert_allclose(got, expected, rtol=1e-4, atol=1e-5, strict=True)


def test_registering_twice_gives_the_name_both_times():
    assert register() == register() == NAME == "OpweaveExecutionProvider"
    session = onnxruntime.InferenceSession(LAYER.SerializeToString(), providers=[NAME])
    assert session.get_providers() == [NAME, "CPUExecutionProvider"]


def test_a_region_takes_any_shape():
    session = wholly_provided(LAYER)
    for rows in (3, 1, 0, 70):
        assert_agrees(session, LAYER, {"x": normal(rows, 64)})


def test_an_operator_that_we_lack_is_left_to_onnx_runtime_and_reported():
    session = provided(MIXED)
    found = report()
    assert found.regions == (3, 1)
    assert [(node.name, node.op) for node in found.left] == [("volume", "Det")]
    assert str(found).startswith("opweave runs 4 nodes in 2 regions, and leaves 1 to ONNX Runtime")
    assert "not supported: Det" in str(found)
    for count in (2, 300):
        assert_agrees(session, MIXED, {"x": normal(count, 8, 8)})


def test_an_option_that_we_lack_is_known_before_the_first_run():
    model = parse(
        """g (float[b, s, 64] x, int32[b, 1, m, m] mask) => (float[b, s, 64] y) {
            h = Relu(x)
            y = com.microsoft.Attention<num_heads = 2>(h, w, bias, mask)
        }""",
        w=normal(64, 192) / 8,
        bias=normal(192),
    )
    model.opset_import.append(onnx.helper.make_opsetid("com.microsoft", 1))
    session = provided(model)
    (node,) = report().left
    assert node.op == "Attention"
    assert "a mask of four axes" in node.reason
    assert report().regions == (1,)
    assert session.get_providers()[0] == NAME


def test_strings_stay_with_onnx_runtime():
    model = parse(
        "g (string[n] s) => (float[n] y) { x = Cast<to = 1>(s) y = Exp(x) }",
    )
    session = provided(model)
    assert (report().regions, [node.op for node in report().left]) == ((1,), ["Cast"])
    assert_agrees(session, model, {"s": np.array(["0", "1.5"], object)})


def loop_with(inner):
    return parse(
        """g (int64 trips, float[n, 8, 8] x) => (float[n, 8, 8] y) <bool always = {1}> {
            y = Loop(trips, always, x) <body = b (int64 i, bool c, float[n, 8, 8] h)
                    => (bool again, float[n, 8, 8] next) <int64[2] axes = {1, 2}> {
                again = Identity(c)
                p = MatMul(h, w)
                INNER
                factor = Unsqueeze(s, axes)
                sum = Add(p, factor)
                next = Tanh(sum)
            }>
        }""".replace("INNER", inner),
        w=normal(8, 8) / 3,
    )


def test_a_loop_is_taken_whole_if_all_of_its_body_is_supported():
    model = loop_with("s = ReduceMean<axes = [1, 2], keepdims = 0>(h)")
    session = wholly_provided(model)
    for trips in (0, 1, 5):
        assert_agrees(session, model, {"trips": np.array(trips), "x": normal(3, 8, 8)})


def test_a_loop_that_is_left_has_regions_in_its_body():
    model = loop_with("s = Det(h)")
    session = provided(model)
    reasons = {node.op: node.reason for node in report().left}
    assert reasons.keys() == {"Det", "Loop"}
    assert reasons["Loop"].startswith("in its body, Det: ")
    assert report().regions
    assert_agrees(session, model, {"trips": np.array(3), "x": normal(3, 8, 8) / 3})


@pytest.mark.parametrize("model, shape", [(LAYER, (64,)), (MIXED, (8, 8))])
def test_threads_may_run_one_session_at_once(model, shape):
    session, expected = provided(model), alone(model)

    def check(rows):
        feed = {"x": normal(rows, *shape)}
        assert_allclose(session.run(None, feed)[0], expected.run(None, feed)[0], 1e-4, 1e-5)

    with ThreadPoolExecutor(4) as threads:
        assert len(list(threads.map(check, range(1, 400, 3)))) == 133


@pytest.mark.parametrize("shift", [0, 1, -1])
def test_a_bound_output_may_overlap_its_input(shift):
    session, rows = wholly_provided(LAYER), 200
    memory = normal(rows + 2, 64)
    x, y = memory[1 : rows + 1], memory[1 + shift : rows + 1 + shift]
    (expected,) = alone(LAYER).run(None, {"x": x})
    binding = session.io_binding()
    binding.bind_input("x", "cpu", 0, np.float32, x.shape, x.ctypes.data)
    binding.bind_output("y", "cpu", 0, np.float32, y.shape, y.ctypes.data)
    session.run_with_iobinding(binding)
    assert_allclose(y, expected, rtol=1e-4, atol=1e-5)


def test_an_initializer_that_is_an_input_can_be_overridden():
    model = parse("g (float[n] x, float[1] w) => (float[n] y) { y = Mul(x, w) }", w=normal(1))
    session, x = wholly_provided(model), normal(4)
    assert_array_equal(session.run(None, {"x": x})[0], x * normal(1))
    assert_array_equal(session.run(None, {"x": x, "w": np.float32([2])})[0], x * 2)


def test_bad_data_is_an_error_of_the_run_and_the_session_goes_on():
    model = parse("g (int64[n] i) => (float[n, 8] y) { y = Gather(w, i) }", w=normal(8, 8))
    session = wholly_provided(model)
    with pytest.raises(Exception, match="99"):
        session.run(None, {"i": np.array([99])})
    assert_agrees(session, model, {"i": np.array([7, 0])})


def test_the_policys_settings_are_options():
    feed = {"x": normal(5, 64)}
    (exact,) = provided(LAYER, threads=1, strict=True, max_programs=2).run(None, feed)
    (narrow,) = provided(LAYER, weight_bits=4).run(None, feed)
    (direct,) = ow.compile(LAYER, weight_bits=4).run(feed)
    assert_array_equal(narrow, direct)
    assert not np.allclose(narrow, exact, atol=1e-2)


@pytest.mark.parametrize(
    "options, message",
    [
        ({"thread": 2}, "thread"),
        ({"threads": "many"}, "the option threads is 'many', expected a number"),
        ({"strict": "maybe"}, "the option strict is 'maybe', expected true or false"),
        ({"precision": "f8"}, "f8"),
    ],
)
def test_a_bad_option_is_named(options, message):
    with pytest.raises(Exception, match=message):
        provided(LAYER, **options)


def test_a_report_is_found_by_its_file_while_its_session_exists(tmp_path):
    files = {tmp_path / "layer é.onnx": LAYER, tmp_path / "mixed.onnx": MIXED}
    for file, model in files.items():
        onnx.save(model, file)
    sessions = [provided(file) for file in files]
    assert [len(report(file).left) for file in files] == [0, 1]
    del sessions
    gc.collect()
    with pytest.raises(ow.Error, match=r"no session of .*mixed\.onnx"):
        report(tmp_path / "mixed.onnx")


def test_the_weights_are_held_once(tmp_path):
    count, width = 12, 1536
    nodes = " ".join(f"h{i + 1} = MatMul(h{i}, w{i})" for i in range(count))
    model = parse(
        f"g (float[n, {width}] h0) => (float[n, {width}] h{count}) {{ {nodes} }}",
        **{f"w{i}": normal(width, width) / (width + i) for i in range(count)},
    )
    onnx.save(model, tmp_path / "model.onnx")
    script = f"""
        import sys, numpy, opweave
        from concurrent.futures import ThreadPoolExecutor
        from providing import provided

        def resident():
            return int(open("/proc/self/statm").read().split()[1]) * 4096

        before = resident()
        session = provided(sys.argv[1])
        with ThreadPoolExecutor(3) as threads:
            feeds = [{{"h0": numpy.ones((n, {width}), "f")}} for n in range(1, 30)]
            list(threads.map(session.run, [None] * 29, feeds))
        print(resident() - before)
    """
    command = [sys.executable, "-c", textwrap.dedent(script), tmp_path / "model.onnx"]
    added = int(subprocess.check_output(command, cwd=Path(__file__).parent))
    assert 1 < added / (count * width * width * 4) < 1.5


def test_a_cpp_host_registers_the_library(tmp_path):
    """Its ONNX Runtime is also an older release than Python's."""
    model = parse("g (float[2, 64] x) => (float[2, 3] y) { y = MatMul(x, w) }", w=normal(64, 3))
    onnx.save(model, tmp_path / "model.onnx")
    command = [PROGRAM.with_name("onnxruntime_host"), library_path(), tmp_path / "model.onnx"]
    assert float(subprocess.check_output(command)) == pytest.approx(normal(64, 3)[:, 0].sum(), 1e-4)


def test_fastembed_runs_on_the_provider_unpatched():
    from embed import embedder
    from hub import downloaded
    from speech import SENTENCES

    ours = downloaded(embedder, register())
    assert (len(report().regions), report().left) == (1, ())
    theirs = embedder("CPUExecutionProvider")
    assert_allclose(
        list(ours.embed(list(SENTENCES))), list(theirs.embed(list(SENTENCES))), atol=1e-5
    )
