"""Builds and loads hooks.cpp. That must happen before PyTorch is imported."""

import ctypes
import hashlib
import importlib.metadata
import importlib.util
import os
import subprocess
import sys
from pathlib import Path


def _build():
    """Gives the library, which is kept beside the emulation's for each version of PyTorch."""
    source = Path(__file__).with_suffix(".cpp")
    torch = Path(importlib.util.find_spec("torch").origin).parent
    key = f"{source.read_text()}{torch}{importlib.metadata.version('torch')}"
    name = f"torch_hooks_{hashlib.sha256(key.encode()).hexdigest()[:16]}.so"
    library = Path(os.environ["LD_PRELOAD"]).with_name(name)
    if not library.exists():
        # A wheel has its headers in the package, and conda in the environment.
        includes = [f"-I{folder}/include" for folder in (torch, sys.prefix)]
        links = [f"-L{torch}/lib", f"-Wl,-rpath,{torch}/lib", "-ltorch_cpu", "-lc10"]
        unfinished = library.with_suffix(f".{os.getpid()}")
        compiler = [os.environ.get("CXX", "c++"), "-std=c++20", "-shared", "-fPIC"]
        plain = {name: value for name, value in os.environ.items() if name != "LD_PRELOAD"}
        command = [*compiler, *includes, source, *links, "-o", unfinished]
        subprocess.run(command, check=True, env=plain)
        unfinished.replace(library)
    return library


assert "torch" not in sys.modules, "import emulated_torch before torch"
HOOKS = ctypes.CDLL(str(_build()))
HOOKS.emulated_torch_stream.restype = ctypes.c_int64
HOOKS.emulated_torch_set_stream.argtypes = [ctypes.c_int, ctypes.c_int64]
