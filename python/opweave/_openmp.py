"""Loads PyTorch's own OpenMP runtime ahead of our library, so that the process has only one.

PyPI's PyTorch bundles a runtime, in some releases under a name of its own. If ours came first there
would be two pools that compete for the cores, and a forked child would hang in one of them.
"""

import ctypes
import importlib.util
from contextlib import suppress
from pathlib import Path


def _bundled() -> list[Path]:
    try:
        torch = importlib.util.find_spec("torch")
    except (ImportError, ValueError):
        return []
    packages = map(Path, (torch and torch.submodule_search_locations) or ())
    folders = [each for path in packages for each in (path / "lib", path.with_name("torch.libs"))]
    return [file for folder in folders for file in sorted(folder.glob("libgomp*.so*"))]


for _file in _bundled()[:1]:
    # A broken PyTorch is no reason for opweave not to load.
    with suppress(OSError):
        ctypes.CDLL(str(_file), ctypes.RTLD_GLOBAL)
