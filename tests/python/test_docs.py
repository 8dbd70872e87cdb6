"""Every sample in the manual is compiled or run, and every link leads somewhere."""

import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
import torch

import opweave as ow
from onnx_text import parse
from processes import PROGRAM, opweave

ROOT = Path(__file__).parents[2]
LIBRARIES = PROGRAM.parents[1] / "lib"
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page):
    return re.findall(r"^```(\w*)\n(.*?)^```", page.read_text(), re.S | re.M)


def each_page(language):
    """With its samples in that language, in order."""
    found = {page.name: [text for kind, text in blocks(page) if kind == language] for page in PAGES}
    pages = {name: samples for name, samples in found.items() if samples}
    assert pages
    return pytest.mark.parametrize("samples", pages.values(), ids=pages.keys())


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_each_kind_of_sample_has_a_test():
    kinds = {kind for page in PAGES for kind, _ in blocks(page)}
    assert kinds == {"cmake", "cpp", "json", "python", "sh", "text", "yaml"}


@each_page("python")
def test_python_runs(samples):
    # The pages would otherwise share Dynamo's limit on compilations.
    torch.compiler.reset()
    exec("\n".join(samples), {"np": np, "ow": ow})


@each_page("cpp")
def test_cpp_runs(samples, monkeypatch):
    for sample in samples:
        start = "#include <opweave/invoke.hpp>\n#include <opweave/opweave.hpp>\n"
        start += "namespace ow = opweave;\nint main() {\n"
        Path("sample.cpp").write_text(sample if "main()" in sample else start + sample + "}")
        flags = ["-std=c++20", "-Wall", "-Werror", f"-I{ROOT}/include", f"-L{LIBRARIES}"]
        link = ["-lopweave", f"-Wl,-rpath,{LIBRARIES}", *os.environ.get("LDFLAGS", "").split()]
        subprocess.run([os.environ.get("CXX", "c++"), *flags, "sample.cpp", *link], check=True)
        if "cuda" in sample:
            if not (emulation := LIBRARIES / "libopweave_emulated_cuda.so").exists():
                pytest.skip("it compiles, and this build has no CUDA to run it")
            monkeypatch.setenv("LD_PRELOAD", str(emulation))
        subprocess.run("./a.out", check=True)


def make_the_files_that_commands_name():
    image = "g (float[n, 3, 224, 224] x) => (float[n, 3, 1, 1] y) { y = GlobalAveragePool(x) }"
    onnx.save(parse(image), "resnet50.onnx")
    inputs = "int64[batch, length] input_ids, int64[batch, length] attention_mask"
    text = f"g ({inputs}) => (int64[batch, length] y) {{ y = Mul(input_ids, attention_mask) }}"
    onnx.save(parse(text), "bert.onnx")
    np.save("image.npy", np.ones((1, 3, 224, 224), np.float32))
    for name in ("ids.npy", "mask.npy"):
        np.save(name, np.ones((1, 8), np.int64))
    call = "import opweave as ow; ow.matmul(ow.zeros((64, 64)), ow.zeros((64, 64)))"
    Path("my_server").write_text(f"#!{sys.executable}\n{call}")
    Path("my_server").chmod(0o755)
    Path("tests").symlink_to(ROOT / "tests")
    Path("pyproject.toml").symlink_to(ROOT / "pyproject.toml")


@each_page("sh")
def test_commands_run(samples, monkeypatch):
    make_the_files_that_commands_name()
    folders = [PROGRAM.parent, Path(sys.executable).parent, os.environ["PATH"]]
    monkeypatch.setenv("PATH", os.pathsep.join(map(str, folders)))
    usage = subprocess.run([ROOT / "dev", "help"], capture_output=True, text=True).stdout
    for line in "".join(samples).splitlines():
        # The other verbs would run these tests again, or need a GPU.
        if verb := re.match(r"\./dev (?!run )(\S+)", line):
            assert re.search(f"^  {verb[1]} ", usage, re.M)
        else:
            subprocess.run(line.removeprefix("./dev run "), shell=True, check=True)


@each_page("json")
def test_a_list_of_problems_is_tuned(samples):
    Path("problems.jsonl").write_text("".join(samples))
    assert len(opweave("tune", "problems.jsonl", "--cache-dir", "plans")["problems"]) == 1


def lines_of(text):
    return {line.partition("#")[0].strip() for line in text.splitlines()}


@each_page("yaml")
def test_cases_are_among_those_of_the_matrix(samples):
    assert lines_of("".join(samples)) <= lines_of((ROOT / "tests/cases/pool.yaml").read_text())


@each_page("cmake")
def test_cmake_is_that_of_the_installed_project(samples):
    project = (ROOT / "tests/install/CMakeLists.txt").read_text()
    assert lines_of("".join(samples)) <= lines_of(project)


@pytest.mark.parametrize("page", PAGES, ids=lambda p: p.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings]
