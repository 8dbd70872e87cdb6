"""Packs the check into one archive, which Python runs and which unpacks itself.

usage: python -m gpu_check.pack BUILD NATIVE_MODULE ARCHIVE

BUILD is the folder of the dev build, and NATIVE_MODULE is opweave._native for the Python of the
GPU's machine. The archive holds:

    __main__.py, gpu_check/   the runner, which Python imports from the archive itself
    bin/, lib/                the programs, and every library but the C library's and NVIDIA's
    python/                   opweave, and the runner's package again for the checks in it
    cases/                    the cases of the conformance matrix
    emulation/                the emulated device, which only a rehearsal loads
"""

import re
import shutil
import subprocess
import sys
import tempfile
import zipapp
from pathlib import Path

ROOT = Path(__file__).parents[2]
MOST_BYTES = 50_000_000
PROGRAMS = ["opweave", "test_conformance", "test_cuda_device"]
#: The libraries that the GPU's machine must have itself.
_THE_MACHINES = re.compile(r"ld-linux|lib(c|m|dl|rt|util|pthread)\.so|lib(cu|nv)")


def _output(*command: str | Path) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def _libraries_of(binaries: list[Path]) -> dict[str, Path]:
    """Each library to pack, by the name under which it is asked for."""
    found = dict(re.findall(r"^\t(\S+) => (\S+)", _output("ldd", *binaries), re.M))
    return {name: Path(path) for name, path in found.items() if not _THE_MACHINES.match(name)}


def _add_binary(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    _output("strip", "-o", target, source)
    # Its search path names this machine's folders, which would hide from a rehearsal a library
    # that the archive lacks.
    _output("patchelf", "--remove-rpath", target)


def _add_sources(source: Path, target: Path) -> None:
    ignored = shutil.ignore_patterns("__pycache__", "native", "pack.py")
    shutil.copytree(source, target, ignore=ignored, dirs_exist_ok=True)


def _lay_out(build: Path, native_module: Path, tree: Path) -> None:
    binaries = {f"bin/{name}": build / "bin" / name for name in PROGRAMS} | {
        "lib/libopweave_cuda.so": build / "lib/libopweave_cuda.so",
        "emulation/libopweave_emulated_cuda.so": build / "lib/libopweave_emulated_cuda.so",
        f"python/opweave/{native_module.name}": native_module,
    }
    libraries = _libraries_of(list(binaries.values()))
    for name, source in (binaries | {f"lib/{k}": path for k, path in libraries.items()}).items():
        _add_binary(source, tree / name)
    shutil.copy(build / "tests/cuda/stub/libcuda.so.1", tree / "emulation")
    _add_sources(ROOT / "tests/cuda/python/emulated_torch", tree / "emulation/emulated_torch")

    _add_sources(ROOT / "python/opweave", tree / "python/opweave")
    _add_sources(build / "python/opweave.dist-info", tree / "python/opweave.dist-info")
    _add_sources(ROOT / "tests/cases", tree / "cases")
    for folder in (tree, tree / "python"):
        _add_sources(Path(__file__).parent, folder / "gpu_check")
    (tree / "version").write_text(_output("git", "-C", ROOT, "describe", "--always", "--dirty"))


def pack(build: Path, native_module: Path, archive: Path) -> None:
    archive.unlink(missing_ok=True)
    archive.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as tree:
        _lay_out(build, native_module, Path(tree))
        zipapp.create_archive(
            tree, archive, "/usr/bin/env python3", "gpu_check.command:main", compressed=True
        )
    size = archive.stat().st_size
    if size >= MOST_BYTES:
        sys.exit(f"{archive} has {size / 1e6:.1f} MB, and must stay under {MOST_BYTES / 1e6:.0f}")
    print(f"{archive}: {size / 1e6:.1f} MB")


if __name__ == "__main__":
    pack(*map(Path, sys.argv[1:]))
