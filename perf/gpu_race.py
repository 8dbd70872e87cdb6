"""opweave against PyTorch on a GPU, and its memory-bound kernels against a copy.

The runtimes take turns on the same operands and the same stream, timed by CUDA events, once their
results agree. Both tune their products, and both sum in f32. opweave writes into given arrays,
and PyTorch into memory from its caching allocator. A wrong result or an error fails the run; a
missed target is only counted.
"""

import argparse
import statistics
import time
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

import torch

import opweave as ow
from gpu_entries import Data, Entry, memory_bound, products

# Level allows for the noise between two runs of one kernel.
LEVEL = 1.02
SHARE_OF_COPY = 0.85
# Each mode's dtype, its precision policy, and the relative L2 error allowed between the runtimes.
MODES = {
    "f32": (torch.float32, "f32", 1e-4),
    "tf32": (torch.float32, "tf32", 2e-3),
    "f16": (torch.float16, "f32", 2e-3),
    "bf16": (torch.bfloat16, "f32", 2e-2),
}
Run = Callable[[], object]


class MismatchError(Exception):
    pass


def set_up_torch(precision: str) -> None:
    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = precision == "tf32"
    torch.backends.cuda.matmul.allow_fp16_reduced_precision_reduction = False
    torch.backends.cuda.matmul.allow_bf16_reduced_precision_reduction = False


class Race:
    def __init__(self, device: str) -> None:
        self.device = device
        self.small = device == "cpu"
        self.rounds, self.repeats = (1, 1) if self.small else (7, 10)
        self.verdicts: Counter[str] = Counter()

    def seconds(self, run: Run) -> float:
        # The first run is not timed, and keeps the device busy while the host queues the rest.
        run()
        if self.device == "cpu":
            begun = time.perf_counter()
            run()
            return time.perf_counter() - begun
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        start.record()
        for _ in range(self.repeats):
            run()
        end.record()
        end.synchronize()
        return float(start.elapsed_time(end)) / 1e3 / self.repeats

    def in_turns(self, ours: Run, *others: Run) -> list[float]:
        """Our seconds, then our time over each other's: medians of the rounds."""
        turns = [[self.seconds(run) for run in (ours, *others)] for _ in range(self.rounds)]
        rows = [[first, *(first / other for other in rest)] for first, *rest in turns]
        return [statistics.median(column) for column in zip(*rows, strict=True)]

    def measure(self, entry: Entry, tolerance: float, against_copy: bool) -> tuple[bool, str]:
        """Whether the entry meets its target, and its figures."""
        expected = entry.peer(*entry.operands)
        expected = expected if isinstance(expected, tuple) else (expected,)
        results = [None if y is None else torch.full_like(y, torch.nan) for y in expected]
        out = tuple(ow.SKIP if y is None else ow.from_dlpack(y) for y in results)
        operands = [ow.from_dlpack(operand) for operand in entry.operands]
        options = entry.options | {"out": out if len(out) > 1 else out[0]}

        runs: list[Run] = [
            lambda: entry.op(*operands, **options),
            lambda: entry.peer(*entry.operands),
        ]
        runs[0]()
        check(results, expected, tolerance)
        if against_copy:
            # A copy that reads and writes as many bytes as the call has to.
            traffic = sum(x.nbytes for x in (*entry.operands, *expected))
            source, target = torch.randint(
                256, (2, traffic // 32 * 16), dtype=torch.uint8, device=self.device
            )
            runs.append(lambda: target.copy_(source))
        seconds, ratio, *to_copy = self.in_turns(*runs)
        share = f"{1 / to_copy[0]:5.0%}" if to_copy else " " * 5
        kernel = ow.explain(entry.op, *operands, **options).kernel
        met = 1 / to_copy[0] >= SHARE_OF_COPY if to_copy else ratio <= LEVEL
        return met, f"{1e6 * seconds:8.1f} {ratio:5.2f} {share} {kernel}"

    def run(self, mode: str, against_copy: bool) -> None:
        dtype, precision, tolerance = MODES[mode]
        set_up_torch(precision)
        data = Data(self.device, dtype, self.small)
        tune = not (against_copy or self.small)
        with ow.Context(precision=precision, tune=tune, tune_budget=1, cache_dir=""):
            for entry in memory_bound(data) if against_copy else products(data):
                try:
                    met, figures = self.measure(entry, tolerance, against_copy)
                    verdict = "met" if met else "missed"
                except (ow.Error, MismatchError) as error:
                    verdict, figures = "FAILED", str(error)
                self.verdicts[verdict] += 1
                print(f"{verdict:6} {mode:4} {entry.name:36} {figures}", flush=True)


def check(results: Sequence[Any], expected: Sequence[Any], tolerance: float) -> None:
    for ours, theirs in zip(results, expected, strict=True):
        if theirs is not None:
            error = float((ours.float() - theirs.float()).norm() / theirs.float().norm())
            if not error <= tolerance:
                raise MismatchError(f"differs from PyTorch by a relative L2 error of {error:.2g}")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda:0", help="cpu makes a small trial of the script")
    parser.add_argument("--modes", nargs="+", choices=MODES, default=list(MODES))
    arguments = parser.parse_args()
    race = Race(arguments.device)
    name = "the CPU"
    if not race.small:
        if not torch.cuda.is_available():
            raise SystemExit(f"PyTorch {torch.__version__} finds no GPU")
        torch.cuda.set_device(torch.device(race.device).index or 0)
        name = torch.cuda.get_device_name()
    torch.manual_seed(0)

    print(f"opweave {ow.__version__} and PyTorch {torch.__version__} on {name}")
    print("columns: our microseconds, our time over PyTorch's, our share of a copy's speed, kernel")
    print(f"\nmemory-bound calls, with the target of {SHARE_OF_COPY:.0%} of a copy")
    for mode in arguments.modes:
        if mode != "tf32":
            race.run(mode, against_copy=True)
    print(f"\nproducts, with the target of at most {LEVEL} times PyTorch's time")
    for mode in arguments.modes:
        race.run(mode, against_copy=False)
    counts = race.verdicts
    print(f"\n{counts['met']} targets met, {counts['missed']} missed, {counts['FAILED']} failed")
    return 1 if counts["FAILED"] else 0


if __name__ == "__main__":
    raise SystemExit(main())
