"""What the program reads, and that it loses no file."""

import io
import json
import os
import re
import resource
import subprocess
import zipfile
from pathlib import Path

import numpy as np
import onnx
import pytest
from numpy.testing import assert_array_equal

import opweave as ow
from onnx_text import parse
from processes import PROGRAM, opweave

ROOT = Path(__file__).parents[2]
RELEASED = ROOT / "tests/compat/0.1"
X = np.arange(600, dtype=np.float32).reshape(2, 300)

# Each command that writes a file, without that file's name.
WRITERS = {
    "run": ["run", "m.onnx", "x.npy", "-o"],
    "compile": ["compile", "m.onnx", "x.npy", "-o"],
    "explain": ["explain", "m.onnx", "x.npy", "--runs", "0", "--graphviz"],
    "export": ["cache", "export", "--cache-dir", "plans"],
}
each_writer = pytest.mark.parametrize("writer", WRITERS.values(), ids=WRITERS.keys())


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    """Holds x.npy, a cache, and a model with two outputs and external data."""
    monkeypatch.chdir(tmp_path)
    np.save("x.npy", X)
    graph = "g (float[2, 300] x) => (float[2, 300] y, float[2, 300] z) {y = Add(x, w) z = Neg(x)}"
    onnx.save(parse(graph, w=X), "m.onnx", save_as_external_data=True, location="m.data")
    Path("plans").mkdir()
    for entry in (RELEASED / "plans").iterdir():
        Path("plans", entry.name).write_bytes(entry.read_bytes())
    return tmp_path


def contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def error_of(*arguments):
    return opweave(*arguments, status=1)["error"]


def save_identity(dtype, names=("x",), outputs=(), shape=(2,)):
    inputs = dict.fromkeys(names, (dtype, shape))
    graph = ow.Graph(lambda a: [a[name] for name in names], inputs, outputs=list(outputs))
    ow.compile(graph).save("identity")


def test_only_one_function_opens_files_for_writing():
    opening = re.compile(r'ofstream|[^i]fstream\b(?!>)|O_WRONLY|O_RDWR|mkos?temp|fopen\((?!.*"r)')
    sources = [path for part in ("src", "python/src") for path in (ROOT / part).rglob("*.?pp")]
    writers = {path.name for path in sources if opening.search(path.read_text())}
    # The logs of calls grow by a line at a time, and so cannot be written whole.
    assert writers == {"file.cpp", "call_log.cpp"}


@pytest.mark.parametrize("command", ["run", "compile", "explain"])
@pytest.mark.parametrize("victim", ["m.onnx", "m.data", "x.npy"])
def test_no_output_replaces_an_input_by_any_path(folder, command, victim):
    Path("soft").symlink_to(victim)
    Path("hard").hardlink_to(victim)
    Path("here").symlink_to(".")
    before = contents()
    for path in (victim, folder / victim, f"plans/../{victim}", f"here/{victim}", "soft", "hard"):
        assert re.search(f"same file as the input .*{victim}", error_of(*WRITERS[command], path))
    assert contents() == before


def test_neither_an_engine_nor_an_archive_nor_a_cache_entry_is_written_over():
    save_identity("f32", outputs=["x"], shape=X.shape)
    np.savez("in.npz", x=X)
    before = contents()
    for command in (
        ["compile", "identity", "-o", "identity"],
        ["run", "identity", "in.npz", "-o", "in.npz"],
        ["run", "identity", "x.npy", "--output-dir", "."],
        [*WRITERS["export"], next(Path("plans").iterdir())],
    ):
        assert "same file as the input" in error_of(*command)
    assert contents() == before


@pytest.mark.parametrize(
    "second", [["-o", "z.npy"], ["-o", "./z.npy"], ["-o", "dangling"], ["--output-dir", "."]]
)
def test_two_outputs_never_share_a_file(second):
    Path("dangling").symlink_to("z.npy")
    assert "same file as the output" in error_of(*WRITERS["run"], "z.npy", *second)
    assert not Path("z.npy").exists()


def test_any_number_of_outputs_may_be_thrown_away():
    assert len(opweave(*WRITERS["run"], os.devnull, "-o", os.devnull)["outputs"]) == 2


@each_writer
def test_a_write_that_fails_part_way_fails_the_command_and_leaves_the_old_file(writer):
    Path("good").write_text("a good file")
    before = contents()
    with subprocess.Popen(
        [PROGRAM, *writer, "good"],
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100)),
    ) as program:
        errors = program.communicate()[1]
    # Under this limit LLVM's OpenMP runtime leaves its own file empty, and a later process with the
    # same id would crash on it.
    Path(f"/dev/shm/__KMP_REGISTERED_LIB_{program.pid}_{os.getuid()}").unlink(missing_ok=True)
    assert (program.returncode, "cannot write good: File too large" in errors) == (1, True)
    assert contents() == before


@each_writer
def test_a_file_keeps_its_mode_and_goes_through_links_and_into_pipes(writer):
    Path("private").touch(0o600)
    Path("link").symlink_to("private")
    opweave(*writer, "link")
    assert Path("link").is_symlink() and Path("private").stat().st_mode & 0o777 == 0o600
    piped = subprocess.run([PROGRAM, *writer, "/dev/stdout", "--json"], capture_output=True)
    assert piped.stdout == Path("private").read_bytes() != b""
    assert "error" not in json.loads(piped.stderr)


@pytest.mark.parametrize("arguments", [["info"], ["info", "--json"], ["--version"], ["--help"]])
def test_a_report_that_cannot_be_written_fails_the_command(arguments):
    with open("/dev/full", "w") as full:
        done = subprocess.run([PROGRAM, *arguments], stdout=full, stderr=subprocess.PIPE, text=True)
    assert (done.returncode, "standard output: No space" in done.stderr) == (1, True)


def test_an_export_and_an_input_can_come_from_a_pipe():
    def piping(content, *arguments):
        return subprocess.check_output([PROGRAM, *arguments], input=content)

    exported = (RELEASED / "plans.export").read_bytes()
    assert b"imported 2" in piping(exported, "cache", "import", "/dev/stdin", "--cache-dir", "new")
    result = piping(Path("x.npy").read_bytes(), "run", "m.onnx", "/dev/stdin", "-o", "/dev/stdout")
    assert_array_equal(np.load(io.BytesIO(result)), 2 * X)


@pytest.mark.parametrize(
    "command",
    [["tune", "--cache-dir", "c"], ["cache", "import", "--cache-dir", "c"], ["run", "m.onnx"]],
)
@pytest.mark.parametrize("path, cause", [("plans", "a folder"), ("absent", "No such file")])
def test_an_input_that_is_no_file_is_an_error_that_says_so(command, path, cause):
    assert re.search(f"cannot read {path}: .*{cause}", error_of(*command, path))


def test_a_trace_goes_into_a_pipe_and_a_log_that_fails_says_so(monkeypatch):
    monkeypatch.setenv("OPWEAVE_TRACE", "/dev/stdout")
    monkeypatch.setenv("OPWEAVE_LOG", "/dev/full")
    done = subprocess.run([PROGRAM, "run", "m.onnx"], capture_output=True, text=True)
    assert '"name":"elementwise"' in done.stdout
    assert done.stderr.count("OPWEAVE_LOG: cannot write") == 1


def test_outputs_keep_their_names_in_any_script():
    files = {
        "输出": "输出",
        "概率": "概率",
        "résultat-1": "résultat-1",
        "выход/a.b": "выход_a_b",
        "выход:a b": "выход_a_b_",
        "a\u202eb\n": "a_b_",
        "长" * 100: "长" * 80,
        "长" * 101: "长" * 80 + "_2",
    }
    save_identity("f32", [f"x{i}" for i in range(len(files))], files)
    report = opweave("run", "identity", "--output-dir", "out")
    assert [item["file"] for item in report["outputs"]] == [f"out/{f}.npy" for f in files.values()]
    assert len(list(Path("out").iterdir())) == len(files)


def test_two_outputs_of_one_name_get_two_files():
    save_identity("f32", ["a", "b"], ["y", "y"])
    opweave("run", "identity", "--output-dir", "out")
    assert (np.load("out/y.npy") != np.load("out/y_.npy")).all()


NUMBERS = ["f2", "f4", "f8", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "b1", ">i2", ">u8"]


@pytest.mark.parametrize("dtype", ["f16", "f32", "f64", "i1", "u1", "i4", "i8", "b1"])
def test_every_kind_of_number_is_read_into_every_dtype(dtype):
    dtype = np.dtype({"f16": "f2", "f32": "f4", "f64": "f8"}.get(dtype, dtype))
    values = np.array([[0, 1, 1], [0, 0, 1]]).T
    names = [f"x{i}" for i in range(len(NUMBERS))]
    save_identity(dtype, names, names, values.shape)
    np.savez(
        "in.npz", **{name: values.astype(kind) for name, kind in zip(names, NUMBERS, strict=True)}
    )
    opweave("run", "identity", "in.npz", "--output-dir", "out")
    for name in names:
        assert_array_equal(np.load(f"out/{name}.npy"), values.astype(dtype), strict=True)


@pytest.mark.parametrize(
    "values, dtype",
    [
        (np.array([0.1, 1e-60]), "f4"),
        (np.array([-np.inf, np.nan]), "f2"),
        (np.array([-(2**31), 2**31 - 1], "i4"), "i8"),
        (np.array([-(2**31), 2**31 - 1]), "i4"),
        (np.array([2**24 + 1, -7]), "f4"),
        (np.array([-(2**15), 2**15 - 1], "i2"), "i4"),
        (np.array([2**63 - 1, 2**62 + 1], "u8"), "i8"),
        (np.array([2**64 - 1, 0], "u8"), "f4"),
        (np.array([-(2.0**63), 101.0]), "i8"),
    ],
)
def test_a_conversion_may_round(values, dtype):
    save_identity(np.dtype(dtype))
    np.save("in.npy", values)
    opweave("run", "identity", "in.npy", "-o", "out.npy")
    assert_array_equal(np.load("out.npy"), values.astype(dtype), strict=True)


@pytest.mark.parametrize(
    "value, dtype, why",
    [
        (1e39, "f32", "out of range"),
        (1e39, "bf16", "out of range"),
        (70000, "f16", "out of range"),
        (0.5, "i64", "not a whole number"),
        (np.nan, "i32", "not a whole number"),
        (np.inf, "i64", "out of range"),
        (2.0**63, "i64", "out of range"),
        (np.uint64(2**63), "i64", "out of range"),
        (2**31, "i32", "out of range"),
        (-1, "u8", "out of range"),
        (np.uint8(128), "s8", "out of range"),
        (2, "bool", "out of range"),
    ],
)
def test_a_conversion_that_would_lose_more_names_the_element(value, dtype, why):
    save_identity(dtype)
    np.save("in.npy", np.array([0, value], np.asarray(value).dtype))
    assert re.search(
        f"in.npy to the {dtype} .*element 1 .*{why}", error_of("run", "identity", "in.npy")
    )


def savez_as_if_huge(file, *unnamed, **named):
    """With the Zip64 records that an archive of more than 2 GiB has."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(zipfile, "ZIP64_LIMIT", 0)
        np.savez_compressed(file, *unnamed, **named)


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed, savez_as_if_huge])
def test_the_arrays_of_an_archive_go_by_name_or_in_order(save):
    save_identity("f32", ["a", "输入"], shape=X.shape)
    save("named.npz", labels=np.array(["unreadable"]), **{"输入": -X, "a": X})
    save("ordered.npz", X, -X)
    save("one.npz", anything=-X)
    for inputs in (
        ["named.npz"],
        ["ordered.npz"],
        ["x.npy", "one.npz"],
        ["输入=one.npz", "x.npy"],
        ["输入=named.npz", "a=named.npz"],
    ):
        opweave("run", "identity", *inputs, "-o", "0.npy", "-o", "1.npy")
        assert_array_equal([np.load("0.npy"), np.load("1.npy")], [X, -X])


def test_arrays_that_fit_no_input_are_named():
    np.savez("in.npz", p=X, q=X)
    assert "holds the arrays p, q, expected" in error_of("run", "m.onnx", "in.npz")
    np.savez("in.npz", x=X, q=X)
    done = subprocess.run([PROGRAM, "run", "m.onnx", "in.npz"], capture_output=True, text=True)
    assert (done.returncode, "'q' in in.npz is not used" in done.stderr) == (0, True)


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed, savez_as_if_huge])
def test_a_damaged_archive_is_an_error_or_gives_the_right_values(save):
    save_identity("f32")
    save("in.npz", x=np.float32([3, 4]))
    sound = Path("in.npz").read_bytes()
    errors = 0
    for at in range(0, len(sound), 7):
        Path("in.npz").write_bytes(sound[:at] + bytes([sound[at] ^ 0xFF]) + sound[at + 1 :])
        done = subprocess.run([PROGRAM, "run", "identity", "in.npz"], capture_output=True)
        assert done.returncode in (0, 1)
        assert b"in.npz" in done.stderr if done.returncode else b"min 3, max 4" in done.stdout
        errors += done.returncode
    assert errors > 10


OPERAND = {"dtype": "f32", "shape": [1, 1, 4, 4]}


@pytest.mark.parametrize(
    "change, message",
    [
        ({"stride": 2}, "'stride' is an option of conv, expected it inside 'options'"),
        ({"option": {}}, "the line has the unknown key 'option'"),
        ({"options": {"strides": 2}}, "no option 'strides'"),
        ({"options": [2]}, "'options' is [2], expected a JSON object"),
        ({"options": {"stride": [1.5, 1]}}, "whole numbers"),
        ({"policy": {"thread": 1}}, "no option 'thread'"),
        ({"inputs": [OPERAND, OPERAND | {"freeze": True}]}, "unknown key 'freeze'"),
        ({"inputs": [OPERAND, {"shape": [1]}]}, "an operand lacks the key 'dtype'"),
        ({"inputs": [OPERAND, OPERAND | {"shape": [1, 1, 2.5, 2]}]}, "whole numbers"),
        ({"inputs": [OPERAND, OPERAND | {"block": [1, 8]}]}, "either 'layout', or 'strides'"),
        ({"outputs": [{"accumulate": True}]}, "unknown key 'accumulate'"),
        ({"epilogue": [{"function": "add", "with": OPERAND}]}, "unknown key 'with'"),
    ],
)
def test_tune_passes_over_nothing_in_a_line(change, message):
    Path("list").write_text(json.dumps({"op": "conv", "inputs": [OPERAND] * 2} | change))
    [error] = opweave("tune", "list", "--cache-dir", "new", status=1)["errors"]
    assert message in error["error"]
