"""PyTorch as an entrant of a race: eager, or compiled by some backend."""

import os
import tempfile
from collections.abc import Callable
from functools import partial
from typing import Any

from race import THREADS, Entrant, Run


def _compiled(model: Any, backend: str, frozen: bool) -> Any:
    import torch

    if backend == "opweave":
        return torch.compile(model, backend=backend, options={"freeze": frozen, "strict": True})
    torch._inductor.config.freezing = frozen
    return torch.compile(model, backend=backend)


def _enter(
    entry: str, backend: str | None, channels_last: bool, trains: bool, caches: str
) -> Callable[[], Run]:
    # Each start is a cold one.
    os.environ["TORCHINDUCTOR_CACHE_DIR"] = tempfile.mkdtemp(dir=caches)
    import torch
    import torch._inductor.config

    from models import build

    if backend == "zentorch":
        import zentorch  # noqa: F401

    torch.set_num_threads(THREADS)
    torch.set_grad_enabled(trains)
    model, inputs = build(entry)
    if channels_last:
        model = model.to(memory_format=torch.channels_last)
        inputs = tuple(x.contiguous(memory_format=torch.channels_last) for x in inputs)

    def prepare() -> Run:
        call = _compiled(model, backend, not trains) if backend else model
        if not trains:
            return lambda: call(*inputs).numpy()
        optimizer = torch.optim.AdamW(model.train().parameters(), lr=1e-5, fused=True)

        def step() -> Any:
            optimizer.zero_grad()
            loss = call(*inputs).square().mean()
            loss.backward()
            optimizer.step()
            return loss.detach().numpy()

        return step

    return prepare


def torch_entrants(
    entry: str, backends: list[str], trains: bool, caches: str
) -> dict[str, Entrant]:
    """The backends and then eager. All but opweave also get images as channels-last."""
    has_images = not entry.startswith("bert")
    enter = partial(_enter, entry, trains=trains, caches=caches)
    entrants: dict[str, Entrant] = {
        name: partial(enter, name, has_images and name != "opweave") for name in backends
    }
    entrants["eager"] = partial(enter, None, False)
    return entrants | ({"eager, channels-last": partial(enter, None, True)} if has_images else {})
