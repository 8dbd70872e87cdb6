"""Gets the C++ dependencies from conda-forge, and makes them fit to ship with opweave.

usage: download.py ENVIRONMENT_YML FOLDER

The packages come without conda's C++ runtime, since a process that has loaded PyTorch from PyPI
already has the system's. Each library gets a name of our own, so that it meets no other copy.
"""

import asyncio
import re
import shutil
import sys
from pathlib import Path

import lief
import rattler

HEADERS = ["cli11", "dlpack", "eigen", "nlohmann_json", "onnxruntime-cpp", "xxhash"]
LIBRARIES = {"libhwy": "hwy", "libprotobuf": "protobuf-lite", "miniz": "miniz", "onednn": "dnnl"}
# The last release that does not bring dozens of Abseil's libraries. We use only its coded streams.
PROTOBUF = "==3.21.12"


def specs_in(environment: Path) -> list[str]:
    found = re.findall(r"^  - ([\w-]+)=([\d.]+)=?(\S*)", environment.read_text(), re.M)
    pins = {name: f"{version}.* {build or '*'}" for name, version, build in found}
    pins["libprotobuf"] = PROTOBUF
    return [f"{name} {pins[name]}" for name in [*HEADERS, *LIBRARIES]]


async def install(specs: list[str], folder: Path) -> None:
    cache = folder / "packages"
    system = rattler.VirtualPackage.detect()
    solved = await rattler.solve(["conda-forge"], specs, virtual_packages=system)
    wanted = [record for record in solved if record.name.normalized in [*HEADERS, *LIBRARIES]]
    await rattler.install(wanted, folder / "prefix", cache_dir=cache, show_progress=False)
    for record in wanted:
        name = record.name.normalized
        licenses = cache / f"{name}-{record.version}-{record.build}/info/licenses"
        shutil.copytree(licenses, folder / "licenses" / name)
    shutil.rmtree(cache)


def lower_runtime(library: lief.ELF.Binary) -> None:
    """GCC 12's runtime lacks `__cxa_call_terminate`. That compiler called `terminate` there."""
    for symbol in library.imported_symbols:
        if symbol.name == "__cxa_call_terminate":
            symbol.name = "_ZSt9terminatev"
            symbol.symbol_version.as_global()
    for requirement in library.symbols_version_requirement:
        requirement.remove_aux_requirement("CXXABI_1.3.15")


def adopt(name: str, folder: Path) -> None:
    file = (folder / f"lib{name}.so").resolve()
    library = lief.ELF.parse(file)
    ours = f"libopweave-{name}.so"
    library[lief.ELF.DynamicEntry.TAG.SONAME].name = ours
    lower_runtime(library)
    library.write(folder / ours)
    # The package's own CMake files still lead to it.
    file.unlink()
    file.symlink_to(ours)


if __name__ == "__main__":
    environment, destination = map(Path, sys.argv[1:])
    asyncio.run(install(specs_in(environment), destination))
    for each in LIBRARIES.values():
        adopt(each, destination / "prefix/lib")
