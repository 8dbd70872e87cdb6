"""Describes the machine, and tries its programs: `opweave selftest` and compute-sanitizer."""

import importlib.metadata
import json
import os
import platform
import shutil
import subprocess
from pathlib import Path
from typing import Any

from gpu_check.checks.program import DEVICE, figure, main, require
from gpu_check.installation import sanitizer_command
from gpu_check.steps import SANITIZER_TOOLS

_VENDORS_LIBRARIES = ("libcudnn.so", "libcublasLt.so", "libcufft.so", "libnvrtc.so")


def info() -> Any:
    """What `opweave info` reports."""
    return json.loads(subprocess.check_output(["opweave", "info", "--json"]))


def _version_of(package: str) -> str:
    try:
        return importlib.metadata.version(package)
    except importlib.metadata.PackageNotFoundError:
        return "missing"


def describe() -> None:
    cuda = info()["backends"]["cuda"]
    require(cuda.pop("available"), f"opweave finds no GPU: {cuda.get('reason')}")
    facts = cuda | {
        "cores": len(os.sched_getaffinity(0)),
        "Python": platform.python_version(),
        "PyTorch": _version_of("torch"),
    }
    print("; ".join(f"{name}: {value}" for name, value in facts.items() if ":" in name))
    print("; ".join(f"{name} {value}" for name, value in facts.items() if ":" not in name))
    if shutil.which("nvidia-smi"):
        facts["nvidia-smi"] = subprocess.run(
            [
                "nvidia-smi",
                "--format=csv",
                "--query-gpu=name,driver_version,memory.used,power.limit",
            ],
            capture_output=True,
            text=True,
        ).stdout
    figure(**facts)


def round_trip() -> None:
    """The Python module loads and computes on the GPU, with the libraries that it names."""
    import numpy as np

    import opweave as ow

    x = ow.from_dlpack(np.array([-1, 2], np.float32)).to(DEVICE)
    result = ow.relu(x).numpy().tolist()
    require(result == [0, 2], f"relu gave {result}")
    mapped = {Path(line.split()[-1]) for line in Path("/proc/self/maps").read_text().splitlines()}
    folders = {path.parent for path in mapped if path.name.startswith(_VENDORS_LIBRARIES)}
    print(*(f"NVIDIA's libraries are from {folder}" for folder in sorted(folders)), sep="\n")


def selftest() -> None:
    status = subprocess.run(["opweave", "selftest", "--device", DEVICE]).returncode
    require(status == 0, f"opweave selftest ended with the status {status}")


def sanitizer_takes_its_options() -> None:
    """It prints its banner only once it has accepted them, and does so even without a GPU."""
    for tool in SANITIZER_TOOLS:
        done = subprocess.run(
            [*sanitizer_command(tool), "/bin/true"], capture_output=True, text=True
        )
        output = done.stdout + done.stderr
        require("= COMPUTE-SANITIZER" in output, output)


if __name__ == "__main__":
    main(
        {
            "Machine.describe": describe,
            "Machine.python": round_trip,
            "Selftest.all": selftest,
            "Sanitizer.takes_its_options": sanitizer_takes_its_options,
        }
    )
