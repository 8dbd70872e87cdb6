"""Races whole models under `torch.compile` against eager PyTorch and Inductor.

Inference has bf16 weights. Training is a forward and a backward pass under autocast to bf16, with
no optimizer. "Served" is inference with frozen weights and CUDA graphs, for both compilers. The
targets are 1.3 times eager's speed, and level with Inductor. A wrong result fails, and a missed
target does not.
"""

import time
from collections.abc import Callable
from copy import deepcopy
from functools import partial
from typing import Any

import torch
from torch import nn
from torch._inductor import config as inductor_config

import opweave.torch
from gpu_check.checks import networks, race
from gpu_check.checks.program import DEVICE, IS_REHEARSAL, figure, main, require

OVER_EAGER = 1.3
_TURN_SECONDS = 0.06
#: The end of the step is kept for timing.
_PREPARED_BY = race.DEADLINE - 75
#: After this no profile is taken, since it could cost another race its timing.
_PROFILED_BY = race.DEADLINE - 35

#: A network, its inputs and its targets.
Sample = tuple[nn.Module, dict[str, torch.Tensor], torch.Tensor | None]


def resnet50() -> Sample:
    images = torch.randn(64, 3, 224, 224).contiguous(memory_format=torch.channels_last)
    return networks.ResNet50(), {"images": images}, torch.randint(1000, (64,))


def bert() -> Sample:
    tokens = torch.randint(30000, (16, 512))
    is_token = torch.arange(512) < torch.randint(256, 512, (16, 1))
    return networks.Bert(), {"tokens": tokens, "is_token": is_token}, tokens.roll(1, 1)


def llama() -> Sample:
    tokens = torch.randint(30000, (4, 1024))
    return networks.Llama(), {"tokens": tokens}, tokens.roll(1, 1)


def llama_decoding() -> Sample:
    inputs = {"tokens": torch.randint(30000, (8, 1)), "position": torch.full((1,), 1536)}
    return networks.Llama(cache=(8, 2048)), inputs, None


def _infer(model: Callable[..., Any], inputs: dict[str, Any]) -> list[torch.Tensor]:
    with torch.no_grad():
        return [model(**inputs)]


def _train(model: Any, inputs: dict[str, Any], autocasts: bool = True) -> list[torch.Tensor]:
    with torch.autocast(DEVICE, torch.bfloat16, enabled=autocasts):
        loss = model(**inputs)
    return list(torch.autograd.grad(loss, list(model.parameters())))


def _rounded(inputs: dict[str, Any], dtype: torch.dtype) -> dict[str, Any]:
    return {name: x.to(dtype) if x.is_floating_point() else x for name, x in inputs.items()}


def _prepare(make: Callable[[], Sample], way: str) -> tuple[dict[str, race.Run], dict[str, Any]]:
    """Gives the entrants, and the figures of their first runs."""
    torch.manual_seed(0)
    with torch.device(DEVICE):
        model, inputs, targets = make()
    step: Callable[..., list[torch.Tensor]]
    if way == "training":
        step, inputs = _train, inputs | {"targets": targets}
        exact = _train(model, inputs, autocasts=False)
    else:
        model.eval().bfloat16()
        step, inputs = _infer, _rounded(inputs, torch.bfloat16)
        exact = _infer(deepcopy(model).float(), _rounded(inputs, torch.float32))

    options = {"freeze": True, "cuda_graph": True} if way == "served" else {}
    ours = torch.compile(model, backend="opweave", fullgraph=True, options=options)
    runs: dict[str, race.Run] = {
        "eager": partial(step, model, inputs),
        "opweave": partial(step, ours, inputs),
    }
    errors, first_seconds = {}, {}

    def warm_up(name: str, run: race.Run) -> None:
        started = time.perf_counter()
        # A CUDA graph is recorded in the second run and replayed in the third.
        results = run()
        first_seconds[name] = time.perf_counter() - started
        for _ in range(2):
            del results
            results = run()
        errors[name] = race.relative_error(results, exact)

    for name, run in runs.items():
        warm_up(name, run)
    report = opweave.torch.report(clear=True)
    print(report)
    # Eager's own error against f32 says what bf16 and, in BERT's training, dropout's masks cost.
    require(
        errors["opweave"] <= 1.25 * errors["eager"] + 0.01,
        f"against f32 it is off by {errors['opweave']:.2g}, and eager by {errors['eager']:.2g}",
    )
    mode = "reduce-overhead" if way == "served" else None
    theirs = partial(step, torch.compile(model, fullgraph=True, mode=mode), inputs)
    with inductor_config.patch(freezing=way == "served"):
        if race.inductor_compiles(partial(warm_up, "Inductor", theirs), _PREPARED_BY):
            runs["Inductor"] = theirs
    return runs, {
        "errors": errors,
        "first_seconds": first_seconds,
        "fallbacks": len(report.fallbacks),
    }


def _profile(run: race.Run) -> None:
    """Records where opweave's time goes, which is what a missed target calls for next."""
    kinds = torch.profiler.ProfilerActivity
    with torch.profiler.profile(activities=[kinds.CPU if IS_REHEARSAL else kinds.CUDA]) as profile:
        run()
        torch.cuda.synchronize()
    rows = [(x.self_device_time_total, x.count, x.key) for x in profile.key_averages()]
    for microseconds, launches, kernel in sorted(rows, reverse=True)[:40]:
        figure(kernel=kernel[:300], launches=launches, microseconds=microseconds)


def run(make: Callable[[], Sample], way: str) -> None:
    with race.preparing(_PREPARED_BY):
        runs, first_runs = _prepare(make, way)
    with race.alone():
        seconds = race.median_seconds(runs, _TURN_SECONDS)
        ours = seconds["opweave"]
        margins = [seconds["eager"] / ours / OVER_EAGER]
        if "Inductor" in seconds:
            margins.append(race.LEVEL * seconds["Inductor"] / ours)
        absence = "" if "Inductor" in seconds else "; Inductor did not run"
        figure(
            text=f"{make.__name__} {way}: {1e3 * ours:.2f} ms, {race.in_words(seconds)}{absence}",
            margin=min(margins),
            seconds=seconds,
            timing_seconds=race.timing_seconds(len(runs), _TURN_SECONDS),
            **first_runs,
        )
        if time.time() < _PROFILED_BY:
            _profile(runs["opweave"])


if __name__ == "__main__":
    main(
        {
            f"Models.{make.__name__}/{way}": partial(run, make, way)
            for make in (resnet50, bert, llama, llama_decoding)
            for way in ("inference", "served", "training")
            if (make, way) != (llama_decoding, "training")
        }
    )
