"""The opweave program, and the environment variables that log, trace and record calls."""

import json
import os
import pty
import re
import subprocess
from pathlib import Path

import pytest

import opweave as ow
from processes import PROGRAM, opweave, run

ROOT = Path(__file__).parents[2]
EMULATION = PROGRAM.parents[1] / "lib/libopweave_emulated_cuda.so"

# Layouts, views, frozen weights, an epilogue, accumulation and skipped outputs all shape the key.
MODEL = """
    def ones(*shape):
        return ow.from_dlpack(np.ones(shape, np.float32))

    weights = ow.freeze(ones(33, 32, 3, 3))[1:]
    x = ones(1, 35, 12, 12).to_layout("nhwc")[:, 1:33]
    y = ow.zeros((1, 32, 12, 12), layout="nChw8c")
    with ow.Context(threads=1, tune={tune}):
        for _ in range(2):
            ow.conv(x, weights, padding=1, out=y, accumulate=True, epilogue=[("add", x), "relu"])
        ow.conv_backward(y, x[..., ::-1], weights, padding=1, out=(None, ow.SKIP, None))
        print(json.dumps(ow.stats()))
"""


@pytest.fixture
def plans(tmp_path):
    folder = tmp_path / "tuned plans é"
    run("convolve(range(3), tune=True)", OPWEAVE_CACHE_DIR=folder)
    return folder


@pytest.fixture
def emulated_gpus(monkeypatch):
    if not EMULATION.exists():
        pytest.skip("built without CUDA")
    monkeypatch.setenv("LD_PRELOAD", str(EMULATION))


def cache(verb, folder, *arguments, status=0):
    return opweave("cache", verb, "--cache-dir", folder, *arguments, status=status)


def test_info_names_the_libraries_and_why_a_backend_is_absent(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    info = opweave("info")
    assert info["version"] == ow.__version__
    assert info["backends"]["cpu"]["oneDNN"].startswith("3.")
    assert info["backends"]["cuda"]["reason"]
    assert "instruction set: " in subprocess.check_output([PROGRAM, "info"], text=True)


def test_info_lists_each_gpu(emulated_gpus):
    cuda = opweave("info")["backends"]["cuda"]
    assert cuda["available"]
    assert "sm_90" in cuda["cuda:1"]
    assert {"cudnn.conv", "cuda.conv", "onednn.conv"} <= set(opweave("info")["kernels"]["conv"])


def test_selftest_passes_on_the_cpu_and_says_why_it_found_no_gpu(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    report = opweave("selftest")
    assert (list(report["devices"]), report["failed"]) == (["cpu"], 0)
    assert report["absent"]["cuda"]
    groups = report["devices"]["cpu"]
    assert all(group["calls"] > 0 for group in groups.values())
    assert groups["convolutions"]["kernels"] == ["highway", "onednn"]


def test_selftest_varies_the_dtype_the_layout_and_the_destination(monkeypatch, tmp_path):
    monkeypatch.setenv("OPWEAVE_LOG", str(tmp_path / "log"))
    opweave("selftest", "--device", "cpu")
    calls = re.findall(
        r"highway.gelu (\w+) .* gelu\(x: (\w+)\[.*?\] (\w+)", (tmp_path / "log").read_text()
    )
    assert len(calls) == 3 * 2 * 3
    assert [set(column) for column in zip(*calls, strict=True)] == [
        {"direct", "in_place"},
        {"f32", "f16", "bf16"},
        {"nchw", "nhwc"},
    ]


def test_selftest_fails_on_a_device_that_cannot_be_used():
    assert (
        "cuda:99"
        in opweave("selftest", "--device", "cuda:99", status=1)["devices"]["cuda:99"]["error"]
    )
    assert "tpu" in opweave("selftest", "--device", "tpu", status=1)["error"]


def test_list_stats_verify_and_prune_agree_about_damage(plans):
    entries = cache("list", plans)
    assert [len(entry["timings"]) > 0 for entry in entries] == [True] * 3
    assert entries[0]["problem"].startswith("conv(x: f32[1, 32, 12, 12]")
    assert cache("list", plans) == entries, "looking is not a use"

    (plans / f"{entries[1]['name']}.opweave").write_bytes(b"opweave\n")
    assert cache("verify", plans, status=1)["damaged"] == {entries[1]["name"]: "it is cut short"}
    assert cache("stats", plans)["for_this_machine"] == 2
    assert cache("prune", plans) == {"removed": 1}
    assert cache("prune", plans, "--limit", str(entries[2]["bytes"])) == {"removed": 1}
    assert cache("list", plans) == entries[2:]


def test_prune_can_remove_other_machines_entries(plans):
    run("convolve([0], tune=True)", OPWEAVE_CACHE_DIR=plans, OPWEAVE_MAX_ISA="baseline")
    assert cache("prune", plans, "--limit", "1mb") == {"removed": 0}
    assert cache("prune", plans, "--foreign") == {"removed": 1}


def test_clear_leaves_other_files(plans):
    (plans / "notes.txt").write_text("mine")
    assert cache("clear", plans) == {"removed": 3}
    assert [path.name for path in plans.iterdir()] == ["notes.txt"]


def test_export_and_import_move_a_cache_whole_or_not_at_all(plans, tmp_path):
    file, target = tmp_path / "plans.bin", tmp_path / "target"
    assert cache("export", plans, file) == {"exported": 3}
    sound = file.read_bytes()
    for damaged in (sound[:-30], sound[:-4], sound[:-20] + b"?" + sound[-19:], b"text"):
        file.write_bytes(damaged)
        assert "plans.bin" in cache("import", target, file, status=1)["error"]
        assert not target.exists()
    file.write_bytes(sound)
    assert cache("import", target, file) == {"imported": 3}
    assert run("convolve(range(3))", OPWEAVE_CACHE_DIR=target)[0]["disk_hits"] == 3


def test_a_missing_folder_is_an_error(tmp_path):
    assert "no folder" in cache("list", tmp_path / "typo", status=1)["error"]
    environment = {name: value for name, value in os.environ.items() if name != "OPWEAVE_CACHE_DIR"}
    done = subprocess.run(
        [PROGRAM, "cache", "list"], env=environment, capture_output=True, text=True
    )
    assert (done.returncode, "--cache-dir" in done.stderr) == (2, True)


def test_recorded_problems_are_tuned_ahead_under_the_same_keys(tmp_path):
    problems, folder = tmp_path / "problems.jsonl", tmp_path / "plans"
    run(MODEL.format(tune=False), OPWEAVE_RECORD=problems)
    # As an editor on Windows might save it.
    problems.write_bytes(b"\xef\xbb\xbf" + problems.read_bytes().replace(b"\n", b"\r\n\r\n"))
    tune = ("tune", problems, "--cache-dir", folder, "--tune-budget", "0.5")
    assert opweave(*tune)["tuned"] == 2
    assert opweave(*tune)["already_stored"] == 2
    counters, _ = run(MODEL.format(tune=True), OPWEAVE_CACHE_DIR=folder)
    assert (counters["disk_hits"], counters["tunings"]) == (2, 0)
    assert (
        "cannot" in opweave("tune", problems, "--cache-dir", problems / "below", status=1)["error"]
    )


PROGRAMS = """
    x, w = np.ones((8, 16), np.float32), np.ones((16, 16), np.float32)
    ow.linear(x, w, epilogue=lambda y: ow.mul(y, ow.leaky_relu(ow.sub(y, x), slope=0.3)))
    ow.elementwise(lambda a, b: (ow.minimum(a, -np.inf), ow.cast(ow.mul(a, b), "bf16")), x, 2.0)
    print(json.dumps(ow.stats()))
"""


def test_elementwise_programs_keep_their_form_through_the_list(monkeypatch, tmp_path):
    problems, again = tmp_path / "problems.jsonl", tmp_path / "again.jsonl"
    run(PROGRAMS, OPWEAVE_RECORD=problems)
    monkeypatch.setenv("OPWEAVE_RECORD", str(again))
    opweave("tune", problems, "--cache-dir", tmp_path / "plans", "--tune-budget", "0.05")

    def programs(path):
        lines = [json.loads(line) for line in path.read_text().splitlines()]
        return [{**line, "policy": None} for line in lines if "operands" in line]

    assert [line["op"] for line in programs(problems)] == ["linear", "elementwise"]
    assert programs(again) == programs(problems)


def test_a_problem_keeps_its_device_through_the_list(emulated_gpus, monkeypatch, tmp_path):
    x = {"dtype": "f16", "shape": [8, 8], "layout": "ab", "alignment": 2, "frozen": True}
    problems, again = tmp_path / "problems.jsonl", tmp_path / "again.jsonl"
    problems.write_text(json.dumps({"op": "relu", "device": "cuda:1", "inputs": [x]}))
    monkeypatch.setenv("OPWEAVE_RECORD", str(again))
    (problem,) = opweave("tune", problems, "--cache-dir", tmp_path / "plans")["problems"]
    assert problem["kernel"] == "cuda.relu"
    lines = [json.loads(line) for line in again.read_text().splitlines()]
    assert [(c["device"], c["inputs"]) for c in lines if c["op"] == "relu"] == [("cuda:1", [x])]


def test_tune_shows_progress_and_reports_bad_lines_by_number(tmp_path):
    operand = {"dtype": "f32", "shape": [64, 64]}
    problems = tmp_path / "problems.jsonl"
    problems.write_text(
        f'{{"op": "reul"}}\n{json.dumps({"op": "matmul", "inputs": [operand] * 2})}\n[\n'
    )
    terminal, other_end = pty.openpty()
    command = [PROGRAM, "tune", problems, "--cache-dir", tmp_path]
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=other_end, text=True)
    assert b"#] 3/3" in os.read(terminal, 4096)
    assert done.returncode == 1
    assert re.search(r":1: there is no operator 'reul'\n.*:3: .*\n3 problems: 1 tuned", done.stdout)


def test_a_list_of_problems_may_have_a_bom_crlf_and_blank_lines(tmp_path):
    lines = [
        json.dumps({"op": "relu", "inputs": [{"dtype": "F32", "shape": [size]}]}) for size in (2, 3)
    ]
    problems = tmp_path / "problems.jsonl"
    problems.write_bytes(f"\ufeff{lines[0]}\r\n\r\n \r\n{lines[1]}\r\n\r\n".encode())
    assert len(opweave("tune", problems, "--cache-dir", tmp_path)["problems"]) == 2


def test_calls_are_logged_and_traced(tmp_path):
    trace = tmp_path / "trace.json"
    _, log = run("convolve(range(2))", OPWEAVE_LOG=1, OPWEAVE_TRACE=trace)
    assert (
        len(re.findall(r"^opweave: highway.packed/\w+ direct [\d.]+ us conv\(x: ", log, re.M)) == 2
    )
    events = [event for event in json.loads(trace.read_text()) if event["name"] == "conv"]
    assert [(event["ph"], event["args"]["action"]) for event in events] == [("X", "direct")] * 2


def test_an_engines_steps_are_logged_and_tuned_ahead(tmp_path):
    script = """
        def body(a):
            return ow.conv(ow.relu(ow.conv(a["x"], a["w"], stride=2)), a["w"], stride=2)

        weights = {{"w": np.ones((32, 32, 3, 3), np.float32)}}
        engine = ow.compile(ow.Graph(body, {{"x": ("f32", None)}}, weights), threads=1, tune={})
        engine.run(np.ones((1, 32, 24, 24), np.float32))
        print(json.dumps(ow.stats()))
    """
    problems, folder = tmp_path / "problems.jsonl", tmp_path / "plans"
    _, log = run(script.format(False), OPWEAVE_LOG=1, OPWEAVE_RECORD=problems)
    assert log.count(" us conv(x: ") == 2
    assert opweave("tune", problems, "--cache-dir", folder, "--tune-budget", "9")["tuned"] >= 2
    counted, _ = run(script.format(True), OPWEAVE_CACHE_DIR=folder)
    assert counted["tunings"] == 0
    assert counted["disk_hits"] >= 2


def test_a_forked_child_has_its_own_trace(tmp_path):
    script = """
        import os
        ow.relu(np.ones(1))
        child = os.fork()
        ow.relu(np.ones(1))
        if child == 0:
            os._exit(0)
        print(os.wait()[1])
    """
    assert run(script, OPWEAVE_TRACE=tmp_path / "%p.json")[0] == 0
    assert sorted(len(json.loads(path.read_text())) for path in tmp_path.iterdir()) == [1, 2]


def test_the_environment_turns_verify_mode_on():
    assert run("print(json.dumps(ow.Context().policy['verify']))", OPWEAVE_VERIFY="On")[0]
