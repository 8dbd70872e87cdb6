"""Single operators and their gradients against eager PyTorch, on two threads.

The cases are the benchmark cases of tests/cases and those of eager_cases.yaml. Both libraries run
in one process, on the same arrays, and allocate their results. A first call includes our planning.
"""

import argparse
import re
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
import yaml

import opweave as ow
from eager_peers import DTYPES, PEERS
from race import THREADS

HERE = Path(__file__).parent
sys.path.append(str(HERE.parent / "tests" / "python"))
from cases import OPERATORS, generate  # noqa: E402

SECONDS_PER_TURN = 0.01
#: The relative L2 distance within which the results must agree. Half types round at other places.
TOLERANCE = 0.02


@dataclass
class Contest:
    name: str
    ours: Callable[[], Any]
    theirs: Callable[[], Any]
    #: Random numbers differ, and so does CTC's gradient, by a term that log_softmax cancels.
    agrees: bool


def tensor_of(spec: Any, dtype: str, random: np.random.Generator) -> Any:
    spec = spec if isinstance(spec, dict) else {"shape": spec}
    x = torch.tensor(generate(spec, dtype, random, np.float32)).to(DTYPES[spec.get("dtype", dtype)])
    order = spec.get("order", list(range(x.ndim)))
    return x.permute(order).contiguous().permute(*np.argsort(order).tolist() or [()])


def first_of(results: Any) -> Any:
    return results[0] if isinstance(results, tuple) else results


def gradients(y: Any, leaves: list[Any], grad: Any) -> tuple[Any, ...]:
    """PyTorch gives some as views of `grad`. Like ours, they are written to memory of their own."""
    found = torch.autograd.grad(y, leaves, grad, retain_graph=True)
    return tuple(x.clone() if x.data_ptr() == grad.data_ptr() else x for x in found)


def contests_of(op: str, name: str, case: dict[str, Any], dtype: str) -> Iterator[Contest]:
    forward, options, random = OPERATORS[op], case.get("options", {}), np.random.default_rng(0)
    tensors = [tensor_of(spec, dtype, random) for spec in case.get("inputs", [])]
    arrays: list[Any] = [ow.from_dlpack(x) for x in tensors]
    if forward.variadic:
        arrays[len(forward.inputs) - 1 :] = [arrays[len(forward.inputs) - 1 :]]
    ours = partial(getattr(ow, op), *arrays, **options)
    agrees = not op.startswith(("random", "dropout"))
    yield Contest(f"{op}/{name}/{dtype}", ours, partial(PEERS[op], *tensors, **options), agrees)

    backward = OPERATORS.get(f"{op}_backward")
    if backward is None or not case.get("backward", True) or not DTYPES[dtype].is_floating_point:
        return
    results = ours(saved=True) if forward.saves else [first_of(ours())]
    grad = torch.rand_like(torch.from_dlpack(results[0]))
    known = dict(zip(forward.inputs, arrays, strict=False))
    known |= {f"{key}_shape": x.shape for key, x in known.items() if isinstance(x, ow.Array)}
    known |= dict(zip(forward.outputs, results, strict=False)) | options
    known |= {"grad": ow.from_dlpack(grad), "result": results[0]}
    arguments = {key: known[key] for key in (*backward.inputs, *backward.options) if key in known}
    leaves = [
        x.detach().requires_grad_(f"grad_{key}" in backward.outputs)
        for key, x in zip([*forward.inputs, *[""] * len(tensors)], tensors, strict=False)
    ]
    y = first_of(PEERS[op](*leaves, **options))
    leaves = [x for x in leaves if x.requires_grad]
    yield Contest(
        f"{backward.name}/{name}/{dtype}",
        partial(getattr(ow, backward.name), **arguments),
        partial(gradients, y, leaves, grad),
        agrees and op != "ctc_loss",
    )


def contests(pattern: str) -> Iterator[Contest]:
    own = HERE / "eager_cases.yaml"
    for file in [*sorted((HERE.parent / "tests" / "cases").glob("*.yaml")), own]:
        for ops, group in yaml.safe_load(file.read_text()).items():
            for op in filter(PEERS.__contains__, ops.split()):
                for name, case in group.items():
                    if (file == own or case.get("benchmark")) and re.search(
                        pattern, f"{op}/{name}"
                    ):
                        for dtype in case.get("dtypes", ["f32"]):
                            yield from contests_of(op, name, case, dtype)


def timed(function: Callable[[], Any]) -> float:
    start = time.perf_counter()
    function()
    return time.perf_counter() - start


def turn(function: Callable[[], Any]) -> float:
    times = [timed(function)]
    while sum(times) < SECONDS_PER_TURN:
        times.append(timed(function))
    return statistics.median(times)


def check(contest: Contest) -> None:
    ours, theirs = (
        torch.from_dlpack(first_of(f())).double() for f in (contest.ours, contest.theirs)
    )
    if not (ours - theirs).norm() <= TOLERANCE * theirs.norm():
        raise SystemExit(f"the results of {contest.name} differ")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="of the names operator/case")
    parser.add_argument("--rounds", type=int, default=7)
    arguments = parser.parse_args()
    torch.set_num_threads(THREADS)
    speeds: dict[str, tuple[float, float]] = {}
    print(f"{'':52}ours, us  speed: warm  first call")
    with ow.Context(threads=THREADS, cache_dir=""):
        ow.neg(torch.ones(2**20).neg())  # Each library starts its threads.
        for i, contest in enumerate(contests(arguments.pattern)):
            # Whoever goes first pays for bringing the inputs into the caches, so they take turns.
            step = 1 if i % 2 else -1
            first = [timed(f) for f in (contest.ours, contest.theirs)[::step]][::step]
            if contest.agrees:
                check(contest)
            turns = np.array(
                [[turn(contest.ours), turn(contest.theirs)] for _ in range(arguments.rounds)]
            )
            warm, cold = float(np.median(turns[:, 1] / turns[:, 0])), first[1] / first[0]
            speeds[contest.name] = warm, cold
            print(f"{contest.name:50}{1e6 * np.median(turns[:, 0]):10.1f}{warm:13.2f}{cold:12.2f}")
    warm, cold = map(statistics.geometric_mean, zip(*speeds.values(), strict=True))
    print(f"{len(speeds)} cases, geometric mean {warm:.2f} warm and {cold:.2f} on a first call")
    slowest = sorted(speeds, key=speeds.__getitem__)[:10]
    print("the slowest warm:", ", ".join(f"{name} {speeds[name][0]:.2f}" for name in slowest))


if __name__ == "__main__":
    main()
