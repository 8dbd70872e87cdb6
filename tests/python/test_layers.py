"""Includes run one way, and vendors' headers stay where they belong."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[2]
BACKEND = ["core/", "ops/", "plan/", "opweave/"]
OWN_KERNELS = [*BACKEND, "backends/common/", "kernels/common/"]

# The prefixes of our headers that each folder may include. The first match counts.
ALLOWED = {
    "include/": ["opweave/"],
    "kernels/": ["kernels/", "opweave/thread_pool.hpp"],
    "src/core/": ["core/", "opweave/"],
    "src/ops/": ["core/", "ops/", "opweave/"],
    "src/plan/": ["core/", "ops/", "plan/", "opweave/"],
    "src/runtime/": ["core/", "ops/", "plan/", "runtime/", "opweave/"],
    "src/graph/": ["core/", "ops/", "plan/", "runtime/", "graph/", "opweave/"],
    "src/engine/": ["core/", "ops/", "plan/", "runtime/", "graph/", "engine/", "opweave/"],
    "src/backends/common/": OWN_KERNELS,
    "src/backends/cpu/": [*OWN_KERNELS, "backends/cpu/", "kernels/cpu/"],
    "src/backends/cuda/": [*OWN_KERNELS, "backends/cuda/", "kernels/cuda/"],
    "src/backends/reference/": [*BACKEND, "backends/reference/"],
    "src/backends/": ["core/", "plan/", "backends/"],
    # Front ends are built on the public headers and their own.
    "src/onnx/": ["operators/", "opweave/"],
    "": ["opweave/"],
}
VENDORS = {
    "oneapi/": ("src/backends/cpu/onednn/", "include/opweave/interop/"),
    "Eigen/": ("src/backends/reference/", "include/opweave/interop/"),
    "unsupported/Eigen/": ("src/backends/cpu/fft/", "include/opweave/interop/"),
    "cufft": ("src/backends/cuda/fft/",),
    "hwy/": ("kernels/cpu/",),
    "cuda_": ("src/backends/cuda/", "kernels/cuda/"),
    "cudnn": ("src/backends/cuda/cudnn/",),
    "cublas": ("src/backends/cuda/cublaslt/",),
    "omp.h": ("kernels/cpu/threads/parallel.cpp",),
}


def includes(opening):
    for folder in ("include", "kernels", "src", "python", "examples"):
        for path in (ROOT / folder).rglob("*.[chi]*"):
            if path.suffix in {".cpp", ".hpp", ".h", ".c", ".inc", ".cu", ".cuh"}:
                for header in re.findall(f'^#include {opening}(.+?)[">]', path.read_text(), re.M):
                    yield path.relative_to(ROOT).as_posix(), header


def test_includes_run_one_way():
    def is_allowed(path, header):
        prefixes = next(value for folder, value in ALLOWED.items() if path.startswith(folder))
        return header.startswith(tuple(prefixes)) or "/" not in header

    found = list(includes('"'))
    assert len(found) > 100
    assert [pair for pair in found if not is_allowed(*pair)] == []


def test_vendor_headers_stay_in_their_backends():
    misplaced = [
        (path, header)
        for path, header in includes("<")
        for vendor, places in VENDORS.items()
        if header.startswith(vendor) and not path.startswith(places)
    ]
    assert misplaced == []


def test_a_family_has_the_same_folder_on_every_side():
    def folders(path):
        return {each.name for each in (ROOT / path).iterdir() if each.is_dir()}

    families = folders("src/ops")
    support = {"simd", "threads", "device", "onednn", "cudnn", "cublaslt"}
    assert {"gemm", "conv", "int8"} <= families
    for side in ("cpu", "cuda"):
        assert folders(f"kernels/{side}") <= families | support
    for backend in ("common", "cpu", "cuda", "reference"):
        assert folders(f"src/backends/{backend}") <= families | support
