"""The runner of the GPU check on programs that misbehave, and the check's own programs in small."""

import json
import os
import signal
import subprocess
import sys
import textwrap
import time
import zipapp
from argparse import Namespace
from pathlib import Path
from shutil import copytree

import pytest

from gpu_check import command, logs, steps, summary
from gpu_check.runner import Outcome, Shard
from gpu_check.steps import Step, Suite
from processes import PROGRAM

ROOT = Path(__file__).parents[2]
BUILD = PROGRAM.parents[1]

FAKE = """
    import os, signal, subprocess, sys, time, warnings
    from gpu_check.checks.program import figure, main, require

    def hangs():
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        print("before the hang", subprocess.Popen(["sleep", "1000"]).pid)
        time.sleep(1000)

    def floods():
        print("noise\\n" * 100_000 + "last words")
        require(False, "too loud")

    tests = {f"Good.{i}": lambda: print("process", os.getpid()) for i in range(6)}
    main(tests | {
        "Machine.describe": lambda: require("NO_GPU" not in os.environ, "no GPU"),
        "Bad.fails": lambda: require(False, "two is not three"),
        "Bad.crashes": lambda: os.kill(os.getpid(), signal.SIGKILL),
        "Bad.warns": lambda: warnings.warn("opweave: cudnn.conv failed", RuntimeWarning),
        "Loud.floods": floods,
        "Slow.hangs": hangs,
        "Exit.fails": lambda: __import__("atexit").register(os._exit, 3),
        "Race.won": lambda: figure(text="relu: 2x", margin=2),
        "Race.lost": lambda: figure(text="gelu: 0.5x", margin=0.5),
        "Questions.nan": lambda: print("it keeps NaN"),
    })
"""


def write_program(path, source):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!{sys.executable}\n{textwrap.dedent(source)}")
    path.chmod(0o755)


def step(name, tests, seconds=300, **settings):
    return Step(name, seconds, [[Suite("fake", tests, **{"shards": 1} | settings)]])


class Machine:
    """An unpacked archive whose program is FAKE."""

    def __init__(self, folder):
        self.root, self.out = folder / "root", folder / "out"
        write_program(self.root / "bin/fake", FAKE)
        (self.root / "version").write_text("v1")
        (self.root / "scratch").mkdir()
        (self.root / "python").symlink_to(ROOT / "scripts")

    def check(self, *chosen, **given):
        options = {"out": self.out, "jobs": 2, "rehearse": False, "only": "", "sample": 1}
        options = Namespace(**options | {"seconds": None} | given)
        first = step("machine", "Machine.*", seconds=0 if "hurried" in given else 300)
        return command.check(self.root, [first, *chosen], options, time.monotonic())

    def read(self, name):
        return (self.out / name).read_text()

    def statuses(self, name):
        rows = map(json.loads, self.read("results.jsonl").splitlines())
        return {row["test"]: row["status"] for row in rows if row["step"] == name}


@pytest.fixture
def machine(tmp_path):
    return Machine(tmp_path)


def has_ended(process):
    status = Path(f"/proc/{process}/status")
    return not status.exists() or "zombie" in status.read_text()


def test_each_round_fits_in_eight_minutes_and_together_they_have_every_step():
    rounds = [steps.chosen([name]) for name in steps.ROUNDS]
    assert [sum(step.seconds for step in each) <= 480 for each in rounds] == [True] * 3
    assert [step.name for each in rounds for step in each[1:]] == list(steps.STEPS)


def test_a_passing_run_shards_its_tests_and_ends_with_answers_and_races(machine, capsys):
    questions = step("questions", "Questions.*", is_quoted=True)
    assert machine.check(step("good", "Good.*", shards=3), questions, step("race", "Race.*"))
    lines = machine.read("output.log").splitlines()
    assert len({line for line in lines if line.split()[1] == "process"}) == 3
    printed = capsys.readouterr().out
    assert " s  6 passed\n" in printed
    assert "    Questions.nan\n      it keeps NaN\n" in printed
    assert "1 of 2 targets met. From the worst:\n    missed gelu: 0.5x\n    met    relu" in printed
    assert printed.splitlines()[-1].startswith("== passed in ")
    assert machine.read("summary.txt").rstrip() in printed
    figures = map(json.loads, machine.read("figures.jsonl").splitlines())
    assert {each["test"]: each["margin"] for each in figures} == {"Race.won": 2, "Race.lost": 0.5}


def test_a_failure_a_crash_or_a_warning_costs_no_other_test_of_the_shard(machine):
    assert not machine.check(step("mixed", "Good.*:Bad.*"), step("later", "Good.0"))
    statuses = machine.statuses("mixed")
    assert len(statuses) == 9
    assert statuses == {name: "passed" if "Good" in name else "failed" for name in statuses}
    assert machine.statuses("later") == {"Good.0": "passed"}
    for text in (machine.read("summary.txt"), machine.read("failures.log")):
        for cause in ("two is not three", "killed by signal 9", "opweave: cudnn.conv failed"):
            assert cause in text


@pytest.mark.parametrize(
    ("suite", "cause"),
    [
        (Suite("fake", "Exit.*"), "ended with the status 3"),
        (Suite("fake", "Renamed.*"), "it listed 0 tests"),
        (Suite("missing"), "cannot start"),
    ],
)
def test_a_program_that_fails_outside_its_tests_fails_the_step(machine, suite, cause):
    assert not machine.check(Step("odd", 300, [[suite]]))
    assert cause in machine.read("summary.txt")


def test_a_hang_ends_at_the_deadline_with_its_children_and_keeps_its_log(machine):
    hanging = Step("slow", 5, [[Suite("fake", "Slow.*")], [Suite("fake", "Good.0")]])
    assert not machine.check(hanging, step("later", "Good.0"), hurried=True)
    assert machine.statuses("slow") == {"Slow.hangs": "stopped", "the list of fake": "stopped"}
    assert machine.statuses("later") == {"Good.0": "passed"}
    assert "slow       OUT OF TIME" in machine.read("summary.txt")
    assert has_ended(machine.read("failures.log").split("before the hang ")[1].split()[0])


def test_only_an_open_ended_step_may_leave_tests_out():
    def verdict(is_open_ended, *statuses):
        shard = Shard(Suite("fake"), [], 1, [Namespace(status=each) for each in statuses])
        return summary.verdict(Outcome(Step("", 1, [], is_open_ended), [[shard]], 1), False)

    assert verdict(False, "passed", "not run") == "OUT OF TIME"
    assert verdict(True, "passed", "not run", "stopped") == "ok"
    assert verdict(True, "not run", "stopped") == "OUT OF TIME"
    assert verdict(True, "passed", "failed") == "FAILED"


def test_nothing_more_runs_without_a_gpu(machine, monkeypatch):
    monkeypatch.setenv("NO_GPU", "1")
    assert not machine.check(step("good", "Good.*"))
    assert not machine.statuses("good")


def test_a_selection_that_matches_nothing_is_no_pass(machine):
    assert not machine.check(step("good", "Good.*"), only="Typo")
    assert machine.check(step("good", "Good.*"), step("bad", "Bad.*"), only="Good.[0-3]", sample=2)
    assert len(machine.statuses("good")) == 2


def test_a_flood_of_output_keeps_its_end_and_the_files_stay_small(machine, monkeypatch):
    monkeypatch.setattr(logs, "MOST_BYTES", 2000)
    assert not machine.check(step("loud", "Loud.*"))
    assert machine.read("output.log").endswith("This file is full, and the rest is left out.\n")
    assert "too loud" in machine.read("summary.txt")
    assert [file.stat().st_size < 2100 for file in machine.out.iterdir()] == [True] * 5


def test_a_sanitizers_finding_fails_its_test_whatever_the_exit_status(machine, monkeypatch):
    wrapper = """
        import subprocess, sys
        command = [each for each in sys.argv[1:] if not each.startswith("--")]
        for line in subprocess.check_output(command, text=True).splitlines():
            print(line + "\\n========= Invalid __global__ read" * ("N      ] Good.1" in line))
    """
    write_program(machine.root / "tools/compute-sanitizer", wrapper)
    monkeypatch.setenv("PATH", str(machine.root / "tools"), prepend=os.pathsep)
    assert not machine.check(step("sanitizer", "Good.[01]", sanitizer="memcheck"))
    assert machine.statuses("sanitizer") == {
        "memcheck:Good.0": "passed",
        "memcheck:Good.1": "failed",
    }


def test_the_estimate_spreads_shards_over_the_cores_but_cannot_split_one():
    def outcome(shards, weight, *seconds):
        stage = [Shard(Suite("", shards=shards), [], weight, [], each) for each in seconds]
        return Outcome(Step("", 50, []), [stage], 0)

    assert summary.estimated_seconds(outcome(32, 1, *[7] * 32)) == 20
    assert summary.estimated_seconds(outcome(32, 16, 7, 7)) == 20
    assert summary.estimated_seconds(outcome(32, 64, 3.5)) == 20
    assert summary.estimated_seconds(outcome(None, 1, 97, 1)) == 100
    assert summary.verdict(outcome(None, 1, 97, 1), is_rehearsal=True) == "OVER BUDGET"


def test_the_archive_unpacks_itself_and_still_prints_its_summary_when_terminated(tmp_path):
    tree, out = tmp_path / "tree", tmp_path / "out"
    copytree(ROOT / "scripts/gpu_check", tree / "gpu_check")
    (tree / "version").write_text("v1")
    hang = """
        import sys, time
        print("Machine.\\n  a" if sys.argv[1:] else "[ RUN      ] Machine.a")
        time.sleep(0 if sys.argv[1:] else 1000)
    """
    write_program(tree / "bin/machine", hang)
    zipapp.create_archive(tree, tmp_path / "check.pyz", main="gpu_check.command:main")
    arguments = [sys.executable, "-I", tmp_path / "check.pyz", "--out", out, "speed"]
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, text=True) as process:
        log = out / "output.log"
        while process.poll() is None and not (log.exists() and "RUN" in log.read_text()):
            time.sleep(0.05)
        process.send_signal(signal.SIGTERM)
        *_, stopped, last = process.stdout.read().splitlines()
    assert stopped.endswith("s: Machine.a")
    assert (process.returncode, last[:12]) == (1, "== FAILED in")


@pytest.fixture
def emulated(machine, monkeypatch):
    """The build's own programs, as a rehearsal runs them."""
    emulation = BUILD / "lib/libopweave_emulated_cuda.so"
    if not emulation.exists():
        pytest.skip("this build has no CUDA")
    (machine.root / "emulation").mkdir()
    for path in (
        emulation,
        BUILD / "tests/cuda/stub/libcuda.so.1",
        ROOT / "tests/cuda/python/emulated_torch",
    ):
        (machine.root / "emulation" / path.name).symlink_to(path)
    for name in ("opweave", "test_conformance"):
        (machine.root / "bin" / name).symlink_to(BUILD / "bin" / name)
    (machine.root / "cases").symlink_to(ROOT / "tests/cases")
    return machine


@pytest.mark.parametrize(
    ("name", "only", "count"),
    [
        ("short", r"Short\.relu/", 1),
        ("vendors", "cover_every|conv/relu_bf16|linear/gelu_bf16|attention/causal_bf16", 7),
        ("torch", "transformer/inference", 1),
        ("operators", "(attention|norms)/bf16", 2),
    ],
)
def test_some_of_each_step_passes_on_the_emulated_device(emulated, name, only, count):
    stages = [
        [each for each in stage if each.program != "test_cuda_device"]
        for stage in steps.STEPS[name].stages
    ]
    passed = emulated.check(Step(name, 10_000, stages), only=only, rehearse=True)
    assert passed, emulated.read("summary.txt") + emulated.read("failures.log")
    assert len(emulated.statuses(name)) >= count
