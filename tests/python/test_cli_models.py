"""The program's commands on models: run, bench, compile and explain."""

import io
import subprocess

import numpy as np
import pytest
from numpy.lib import format as npy
from numpy.testing import assert_array_equal

import opweave as ow
from processes import PROGRAM, opweave

W = np.arange(6, dtype=np.float32).reshape(3, 2) - 2
X = np.arange(12, dtype=np.float32).reshape(4, 3) - 5
B = np.arange(8, dtype=np.float32).reshape(4, 2)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    """Holds x.npy, b.npy, and an engine for batches of 1 and 4."""
    monkeypatch.chdir(tmp_path)
    np.save("x.npy", X)
    np.save("b.npy", B)
    graph = ow.Graph(
        lambda a: [ow.add(ow.matmul(a["x"], a["w"]), a["b"]), a["x"]],
        {"x": ("f32", ["batch", 3]), "b": ("f32", ["batch", 2])},
        {"w": W},
        ["y", "../x"],
    )
    engine = ow.compile(graph)
    for batch in (1, 4):
        engine.warmup({"x": (batch, 3), "b": (batch, 2)})
    engine.save("model")
    return tmp_path


def save_identity(dtype, shape):
    ow.compile(ow.Graph(lambda a: a["x"], {"x": (dtype, shape)})).save("identity")


def error_of(*arguments):
    return opweave(*arguments, status=1)["error"]


def npy_bytes(array, version=None):
    file = io.BytesIO()
    npy.write_array(file, array, version)
    return file.getvalue()


def with_header(header):
    return b"\x93NUMPY\1\0" + len(header).to_bytes(2, "little") + header.encode() + X.tobytes()


@pytest.mark.parametrize(
    "inputs", [["x.npy", "b.npy"], ["b=b.npy", "x=x.npy"], ["b.npy", "x=x.npy"]]
)
def test_inputs_go_by_position_or_by_name(inputs):
    report = opweave("run", "model", "-o", "y.npy", *inputs)
    y = X @ W + B
    assert_array_equal(np.load("y.npy"), y, strict=True)
    summary = {"min": y.min(), "max": y.max(), "mean": y.mean()}
    assert report["outputs"][0] == dict(
        name="y", dtype="f32", shape=[4, 2], file="y.npy", **summary
    )


def test_outputs_go_by_name_or_into_a_folder_that_they_cannot_leave(folder):
    opweave("run", "model", "x.npy", "b.npy", "-o", "y=out.npy", "--output-dir", "all", "--fortran")
    assert np.load("out.npy").flags.f_contiguous
    assert_array_equal(np.load("out.npy"), X @ W + B)
    [other] = (folder / "all").iterdir()
    assert_array_equal(np.load(other), X)


@pytest.mark.parametrize(
    "array, version",
    [
        (np.arange(24, dtype=np.float32).reshape(2, 3, 4).T, (1, 0)),
        (X.astype(">f8"), (2, 0)),
        (np.asfortranarray(X.astype(">i4")), (3, 0)),
        (X.astype(np.float16), None),
        (X.astype(np.int8), None),
        (np.arange(3, dtype=np.uint8), None),
        (X > 0, None),
        (np.array(2**60 + 1), None),
        (X[:0], None),
    ],
)
def test_every_kind_of_file_comes_back_unchanged(folder, array, version):
    native = array.astype(array.dtype.newbyteorder("="))
    save_identity(native.dtype, array.shape)
    (folder / "in.npy").write_bytes(npy_bytes(array, version))
    opweave("run", "identity", "in.npy", "-o", "out.npy")
    assert_array_equal(np.load("out.npy"), native, strict=True)


def test_f32_files_stand_for_bf16():
    save_identity("bf16", X.shape)
    assert opweave("run", "identity", "x.npy", "-o", "out.npy")["outputs"][0]["dtype"] == "bf16"
    assert_array_equal(np.load("out.npy"), X, strict=True)


@pytest.mark.parametrize(
    "content, message",
    [
        (b"", "not a .npy file"),
        (b"PK\3\4", "zip archive"),
        (b"\x93NUMPY\x09\0", "version 9"),
        (b"\x93NUMPY\2\0\xff\xff\xff\xff", "claims 4294967295 bytes"),
        (npy_bytes(X)[:40], "ends inside its header"),
        (npy_bytes(X)[:-1], "47 bytes of elements, expected 48"),
        (npy_bytes(X.astype(np.complex64)), "dtype is '<c8'"),
        (npy_bytes(np.zeros(2, "f4,i4")), "records"),
        (with_header("{'descr': '<f4', 'shape': (4, 3)}"), "header is damaged"),
        (with_header("{'descr': '<f4"), "header is damaged"),
        (with_header("{'descr':'<f4','fortran_order':False,'shape':(-4,-3)}"), "expected a size"),
        (with_header(f"{{'descr':'<f4','fortran_order':True,'shape':({2**40},)}}"), "48 bytes"),
        (with_header(f"{{'descr':'<f4','fortran_order':True,'shape':({2**62},4)}}"), "too large"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_damaged_file_gets_an_error_that_names_it(folder, content, message):
    (folder / "bad.npy").write_bytes(content)
    error = error_of("run", "model", "bad.npy", "b.npy")
    assert "bad.npy" in error and message in error


@pytest.mark.parametrize(
    "arguments, batch",
    [([], 1), (["--shape", "b=4x2"], 4), (["--shape", "4,3"], 4), (["x.npy", "--seed", "1"], 4)],
)
def test_random_inputs_share_the_sizes_of_named_axes(arguments, batch):
    inputs = opweave("run", "model", *arguments)["inputs"]
    assert [item["shape"] for item in inputs] == [[batch, 3], [batch, 2]]


def test_a_seed_decides_the_random_values():
    first, again, other = (opweave("run", "model", "--seed", seed)["outputs"] for seed in "112")
    assert first == again != other
    assert -1 <= first[1]["min"] < first[1]["max"] <= 1


@pytest.mark.parametrize(
    "arguments, message",
    [
        (["x.npy"], "'b' has no file"),
        (["z=x.npy"], "no input 'z', expected one of x, b"),
        (["x=x.npy", "x=x.npy"], "'x' twice"),
        (["x.npy", "b.npy", "x.npy"], "no input is left"),
        (["b.npy", "x.npy"], "expected [batch, 3]"),
        (["nowhere.npy", "b.npy"], "cannot read nowhere.npy"),
        (["--shape", "x=4x"], "such as 1x3x224x224"),
        (["x.npy", "b.npy", "--shape", "x=1x3"], "of --shape"),
        (["-o", "nowhere/y.npy"], "cannot write nowhere/y.npy"),
        (["--only", "reference", "--strict"], "reference"),
        (["--device", "abacus"], "abacus"),
    ],
)
def test_bad_arguments_get_a_clear_error(arguments, message):
    assert message in error_of("run", "model", *arguments)


def test_bench_makes_as_many_runs_as_it_is_told():
    one, five = (opweave("bench", "model", "--runs", runs) for runs in "15")
    assert five["runs"] == 5
    assert five["counters"]["kernel_runs"] == 3 * one["counters"]["kernel_runs"]
    assert list(five["seconds"]) == ["first_result", "min", "median", "p90", "p99"]


def test_compile_fills_the_cache_and_writes_an_engine():
    flags = ["--shape", "4x3", "--cache-dir", "cache"]
    built = opweave("compile", "model", *flags, "--precision", "tf32", "-o", "again")
    assert built["counters"]["engine_builds"] == 1
    assert ow.compile("again").policy["precision"] == "tf32"
    counters = opweave("run", "again", *flags)["counters"]
    assert (counters["engine_builds"], counters["engine_hits"]) == (0, 1)
    entries = opweave("cache", "list", "--cache-dir", "cache")
    assert entries
    for entry in entries:
        assert "graph" in entry["problem"] and "f32[4, 3]" in entry["problem"]
        assert entry["applies_here"] and entry["timings"] == []


def test_compile_fails_if_it_would_keep_nothing():
    assert "--output or --cache-dir" in error_of("compile", "model")
    assert "--shape" in error_of("compile", "model", "--cache-dir", "cache")
    assert "x.npy" in error_of("compile", "model", "--shape", "4x3", "--cache-dir", "x.npy/cache")


def test_explain_gives_the_steps_a_table_and_a_picture(folder):
    step = opweave("explain", "model", "--only", "reference", "--runs", "0")["steps"][0]
    assert step["kernel"].startswith("reference") and step["seconds"] is None
    table = subprocess.check_output([PROGRAM, "explain", "model", "--graphviz", "g.dot"], text=True)
    assert "GFLOP/s" in table and "matmul" in table
    assert (folder / "g.dot").read_text().startswith("digraph")
    untimed = subprocess.check_output([PROGRAM, "explain", "model", "--runs", "0"], text=True)
    assert "GFLOP/s" not in untimed and "matmul" in untimed


@pytest.mark.parametrize("shape", ["4x3", "4X3", "4,3", "4, 3", "[4, 3]", "(4, 3)"])
def test_a_shape_is_taken_as_people_write_it(shape):
    assert opweave("run", "model", "--shape", shape)["outputs"][0]["shape"] == [4, 2]


def test_values_are_taken_in_any_case_and_paths_with_spaces_and_accents(folder):
    place = folder / "mes modèles"
    place.mkdir()
    (folder / "model").rename(place / "le réseau")
    (folder / "x.npy").rename(place / "entrée 1.npy")
    settings = ["--precision", "F32", "--device", "CPU", "--only", "Reference"]
    files = [place / "le réseau", place / "entrée 1.npy", "b.npy", "-o", place / "résultat 1.npy"]
    opweave("run", *files, *settings, "--cache-dir", place / "déjà vu")
    assert_array_equal(np.load(place / "résultat 1.npy"), X @ W + B)
    assert list((place / "déjà vu").iterdir())


@pytest.mark.parametrize("name", ["\x1b[2J", "\x9b2J", "a\u202eb", 'a"];\nb [c="', "a\rb\x07"])
def test_a_name_from_a_model_stays_text(folder, name):
    def body(a):
        with ow.NodeName(name):
            return ow.relu(a[name])

    ow.compile(ow.Graph(body, {name: ("f32", [2])}, outputs=[name])).save("named")
    assert opweave("run", "named")["outputs"][0]["name"] == name
    shown = ""
    for command in (
        ["run"],
        ["run", "--json"],
        ["run", "--shape", "3"],
        ["explain", "--graphviz", "g"],
    ):
        done = subprocess.run([PROGRAM, command[0], "named", *command[1:]], capture_output=True)
        shown += (done.stdout + done.stderr).decode()
    picture = (folder / "g").read_text()
    assert (shown + picture).replace("\n", "").isprintable()
    assert all(
        line.startswith(("  step", "  input", "  output")) for line in picture.splitlines()[3:-1]
    )


@pytest.fixture
def any_shape():
    """Saves an engine for any batch and length, whose first output can update `total`."""

    def body(a):
        return ow.add(a["total"], ow.sum(ow.sum(a["x"], 0), 0)), ow.relu(a["x"])

    inputs = {"x": ("f32", ["batch", "length", 2]), "total": ("f32", [2])}
    engine = ow.compile(ow.Graph(body, inputs, outputs=["new", "y"], symbolic_sizes=True))
    engine.warmup({"x": (2, 3, 2)})
    engine.save("any")


@pytest.mark.usefixtures("any_shape")
def test_bench_draws_each_shape_of_a_range_before_any_comes_twice():
    result = opweave(
        "bench", "any", "--shape", "batch=1..2", "--shape", "length=5..9", "--runs", "9"
    )
    assert result["shapes"] == 10
    assert (result["counters"]["engine_builds"], result["counters"]["reshapes"]) == (1, 9)
    assert result["kept_for_shapes"] > 0


@pytest.mark.usefixtures("any_shape")
def test_an_axis_takes_a_size_by_its_name():
    assert opweave("run", "any", "--shape", "length=7")["outputs"][1]["shape"] == [1, 7, 2]


@pytest.mark.usefixtures("any_shape")
@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["run", "--shape", "length=5..9"], "only bench takes"),
        (["bench", "--shape", "length=9..5"], "a range such as 5..256"),
        (["bench", "--shape", "length=5.."], "a range such as 5..256"),
        (["bench", "--shape", "width=5..9"], "the model names batch, length"),
        (["bench", "--shape", "length=5", "--shape", "length=6"], "'length' twice"),
        (["run", "--state", "new=sum"], "no input 'sum'"),
        (["run", "--state", "old=total"], "old"),
    ],
)
def test_bad_axes_and_state_get_a_clear_error(arguments, message):
    assert message in error_of(arguments[0], "any", *arguments[1:])


@pytest.mark.usefixtures("any_shape")
def test_a_saved_engine_keeps_its_state():
    opweave("compile", "any", "--state", "new=total", "--shape", "length=4", "-o", "stateful")
    total = np.float32([10, 20])
    ow.compile("stateful").run([np.ones((1, 3, 2), np.float32), total])
    assert total.tolist() == [13, 23]
