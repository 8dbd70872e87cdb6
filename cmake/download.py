"""Gets the C++ dependencies from conda-forge, and makes them fit to ship with opweave.

usage: download.py ENVIRONMENT_YML FOLDER

The packages come without conda's C++ runtime, since a process that has loaded PyTorch from PyPI
already has the system's. Each library gets a name of our own, so that it meets no other copy.
"""

import asyncio
import platform
import re
import shutil
import sys
from pathlib import Path

import lief
import rattler

LIBRARIES = ["dnnl", "hwy", "miniz"]


def pins_in(environment: Path) -> dict[str, str]:
    """The hash of each package that has one, by its `name=version=build`."""
    return dict(re.findall(r"^  - (\S+) +# sha256:(\w+)", environment.read_text(), re.M))


async def install(pins: dict[str, str], folder: Path) -> None:
    cache = folder / "packages"
    system = rattler.VirtualPackage.detect()
    specs = ["{} =={} {}".format(*pin.split("=")) for pin in pins]
    solved = await rattler.solve(["conda-forge"], specs, virtual_packages=system)
    records = {f"{r.name.normalized}={r.version}={r.build}": r for r in solved}
    wanted = [records[pin] for pin in pins]
    # The installer holds each download to its record's hash.
    for (pin, expected), record in zip(pins.items(), wanted, strict=True):
        if record.sha256.hex() != expected:
            sys.exit(f"{pin} has the hash {record.sha256.hex()}, expected {expected}")
    await rattler.install(wanted, folder / "prefix", cache_dir=cache, show_progress=False)
    for record in wanted:
        name = record.name.normalized
        licenses = cache / f"{name}-{record.version}-{record.build}/info/licenses"
        shutil.copytree(licenses, folder / "licenses" / name)
    shutil.rmtree(cache)


def lower_runtime(library: lief.ELF.Binary) -> None:
    """Points `__cxa_call_terminate`, which GCC 12's runtime lacks, at `std::terminate`.

    Both end the process when an exception leaves a `noexcept` function, and GCC 12 itself calls the
    latter there. The import has a version that names libstdc++, so no library of ours could supply
    it. The other ways cost more: oneDNN's source takes longer to compile than all of opweave, and a
    private libstdc++ would be a second C++ runtime beside PyTorch's.
    """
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
    if platform.machine() != "x86_64":
        sys.exit(
            "The downloads are for x86-64. Install the libraries, and set OPWEAVE_DOWNLOAD=OFF."
        )
    asyncio.run(install(pins_in(environment), destination))
    for each in LIBRARIES:
        adopt(each, destination / "prefix/lib")
