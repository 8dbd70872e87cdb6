"""The files of the output folder. Each line is written at once, so a killed run loses nothing."""

import json
import threading
from pathlib import Path

from gpu_check.results import Figure, Result

#: No file grows beyond this, so that the folder is always easy to bring home.
MOST_BYTES = 15 << 20
_MOST_COLUMNS = 4000
_FULL = b"This file is full, and the rest is left out.\n"


class _File:
    """Appends, so that several commands can share a folder."""

    def __init__(self, path: Path) -> None:
        self._file = path.open("ab", buffering=0)
        self._lock = threading.Lock()
        self._is_full = False

    def write(self, *lines: str) -> None:
        data = "".join(f"{line[:_MOST_COLUMNS]}\n" for line in lines).encode()
        with self._lock:
            if not self._is_full:
                self._is_full = self._file.tell() + len(data) > MOST_BYTES
                self._file.write(_FULL if self._is_full else data)


class Logs:
    def __init__(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.summary = _File(folder / "summary.txt")
        self.output = _File(folder / "output.log")
        self._failures = _File(folder / "failures.log")
        self._results = _File(folder / "results.jsonl")
        self._figures = _File(folder / "figures.jsonl")

    def add_figure(self, step: str, test: str, figure: Figure) -> None:
        self._figures.write(json.dumps({"step": step, "test": test} | figure))

    def add_result(self, step: str, result: Result) -> None:
        row = {"step": step, "test": result.name, "status": result.status}
        self._results.write(json.dumps(row | {"seconds": round(result.seconds, 2)}))
        if result.status in ("failed", "stopped"):
            self._failures.write(f"== {step}: {result.name} {result.status}", *result.output, "")
