"""Prints the table of docs/cuda-traffic.md: whole models' launches and bytes on a dry H100."""

import argparse
import importlib.util
import os
import sys
from pathlib import Path


def restart_on_the_emulation():
    """It can only be loaded as a process starts. It is in the build tree, as the package is."""
    if "opweave_emulated_cuda" in os.environ.get("LD_PRELOAD", ""):
        return
    build = Path(importlib.util.find_spec("opweave").origin).parents[2]
    emulation = {
        "LD_PRELOAD": str(build / "lib" / "libopweave_emulated_cuda.so"),
        "LD_LIBRARY_PATH": str(build / "tests" / "cuda" / "stub"),
    }
    os.execve(sys.executable, [sys.executable, *sys.argv], os.environ | emulation)


def main():
    # The first of these needs the emulation, and must come before PyTorch.
    import emulated_torch  # noqa: F401
    from traffic import DTYPES, WORKLOADS, bytes_moved_by, describe, measure

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(WORKLOADS))
    parser.add_argument("--dtype", choices=("bf16", "f16"), default="bf16")
    parser.add_argument("--shallow", action="store_true", help="leave out repeated layers")
    parser.add_argument("--steps", action="store_true", help="print every step too")
    arguments = parser.parse_args()
    print("| Model | Task | Launches | Floor | GB moved | Floor | Ratio | GB of workspace |")
    print("|---|---|--:|--:|--:|--:|--:|--:|")
    for name in arguments.names or WORKLOADS:
        traffic = measure(name, DTYPES[arguments.dtype], not arguments.shallow)
        print(
            f"| {WORKLOADS[name].model} | {WORKLOADS[name].task} | {traffic.device['enqueued']} "
            f"| {traffic.least_launches} | {traffic.bytes / 1e9:.2f} "
            f"| {traffic.least_bytes / 1e9:.2f} | {traffic.bytes / traffic.least_bytes:.2f} "
            f"| {sum(step.workspace for step in traffic.steps) / 1e9:.2f} |",
            flush=True,
        )
        for step in traffic.steps if arguments.steps else ():
            print(f"{bytes_moved_by(step) / 1e6:8.1f} MB  {describe(step)}")


if __name__ == "__main__":
    restart_on_the_emulation()
    main()
