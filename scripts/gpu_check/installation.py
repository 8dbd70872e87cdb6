"""An unpacked archive, and how its programs are started."""

import importlib.util
import os
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path

from gpu_check.steps import Suite

#: Where the toolkit keeps its tools, if they are not on the PATH.
_TOOLKIT = Path(os.environ.get("CUDA_HOME", "/usr/local/cuda"))


def _in_nvidia_wheels(*folders: str) -> list[Path]:
    package = importlib.util.find_spec("nvidia")
    roots = (package and package.submodule_search_locations) or ()
    return [path for root in roots for name in folders if (path := Path(root, name)).is_dir()]


def _before(variable: str, *folders: Path) -> str:
    """A search path with these folders ahead of the ones that it has."""
    return os.pathsep.join(filter(None, [*map(str, folders), os.environ.get(variable)]))


def sanitizer_command(tool: str) -> list[str]:
    folders = [*os.get_exec_path(), _TOOLKIT / "bin", *_in_nvidia_wheels("cu13/bin")]
    found = shutil.which("compute-sanitizer", path=os.pathsep.join(map(str, folders)))
    # The backend and cuDNN ask the runtime things that may fail, and handle the failure.
    options = ["--error-exitcode=1", "--report-api-errors=no", "--print-limit=10"]
    # A bad access of a vendor's kernel may come from our arguments, but a race cannot.
    if tool != "memcheck":
        options.append("--kernel-name=kns=opweave")
    return [found or "compute-sanitizer", f"--tool={tool}", *options]


@dataclass(frozen=True)
class Installation:
    root: Path
    #: The programs run on the emulated device.
    is_rehearsal: bool

    def command(self, suite: Suite) -> list[str]:
        """The suite's program, without the sanitizer."""
        if (self.root / "python/gpu_check/checks" / f"{suite.program}.py").exists():
            first = ["emulated"] if self.is_rehearsal and suite.uses_pytorch else []
            modules = [f"gpu_check.checks.{name}" for name in (*first, suite.program)]
            return [sys.executable, "-m", *modules]
        return [str(self.root / "bin" / suite.program)]

    def sanitizer(self, suite: Suite) -> list[str]:
        """What goes before the suite's command. The sanitizer starts no program without a GPU."""
        if suite.sanitizer is None or self.is_rehearsal:
            return []
        return sanitizer_command(suite.sanitizer)

    def environment(self, suite: Suite) -> dict[str, str]:
        # A process has one cuDNN and one cuBLAS, so where PyTorch's come from NVIDIA's wheels,
        # ours do too.
        libraries = [self.root / "lib", *_in_nvidia_wheels("cudnn/lib", "cu13/lib")]
        scratch = self.root / "scratch"
        settings = {
            "PATH": _before("PATH", self.root / "bin"),
            "PYTHONPATH": _before("PYTHONPATH", self.root / "python"),
            "PYTHONUNBUFFERED": "1",
            "GTEST_COLOR": "no",
            # A fault on the GPU spoils its process, so the tests after a failure get a new one.
            "GTEST_FAIL_FAST": "1",
            # Each core has a process of its own.
            "OMP_NUM_THREADS": "1",
            "OMP_WAIT_POLICY": "passive",
            "OPWEAVE_CASES": str(self.root / "cases"),
            "OPWEAVE_CHECK_SCRATCH": str(scratch),
            "OPWEAVE_TEST_DEVICE": "cuda",
            "TORCHINDUCTOR_CACHE_DIR": str(scratch / "inductor"),
            "TORCHINDUCTOR_COMPILE_THREADS": "3",
        }
        if self.is_rehearsal:
            emulation = self.root / "emulation"
            libraries.append(emulation)
            settings |= {
                "LD_PRELOAD": str((emulation / "libopweave_emulated_cuda.so").resolve()),
                "PYTHONPATH": _before("PYTHONPATH", self.root / "python", emulation),
                "OPWEAVE_CHECK_REHEARSAL": "1",
                "OPWEAVE_EMULATION_COMPILES": "1",
            }
        else:
            # The disabled tests are those that only the emulation is too slow for.
            settings["GTEST_ALSO_RUN_DISABLED_TESTS"] = "1"
        settings["LD_LIBRARY_PATH"] = _before("LD_LIBRARY_PATH", *libraries)
        return os.environ | settings | dict(suite.environment)
