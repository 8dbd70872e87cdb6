"""Small models through `torch.compile` against eager PyTorch, in two streams and at two sizes."""

from collections.abc import Callable
from copy import deepcopy
from functools import partial
from typing import Any

import torch
from torch import nn

import opweave as ow
from gpu_check.checks.program import DEVICE, main, require

#: A model, and what makes its input for a batch size.
Sample = tuple[nn.Module, Callable[[int], torch.Tensor]]
#: Whether each way trains, and the backend's options.
WAYS: dict[str, tuple[bool, dict[str, Any]]] = {
    "training": (True, {}),
    "training_in_graphs": (True, {"cuda_graph": True}),
    "inference": (False, {}),
    "served": (False, {"freeze": True, "cuda_graph": True}),
}


def convolutional() -> Sample:
    layers = [nn.Conv2d(3, 16, 3), nn.BatchNorm2d(16), nn.SiLU(), nn.AvgPool2d(2), nn.Flatten()]
    return nn.Sequential(*layers, nn.Linear(16 * 7 * 7, 10)), lambda n: torch.randn(n, 3, 16, 16)


def transformer() -> Sample:
    layer = nn.TransformerEncoderLayer(64, 4, 128, 0.0, "gelu", batch_first=True)
    return nn.Sequential(nn.Embedding(50, 64), layer), lambda n: torch.randint(50, (n, 24))


def perceptron() -> Sample:
    layers = [nn.Linear(32, 64), nn.RMSNorm(64), nn.Tanh(), nn.Linear(64, 8)]
    return nn.Sequential(*layers), lambda n: torch.randn(n, 32)


def _results(model: nn.Module, x: torch.Tensor) -> torch.Tensor:
    y = model(x)
    gradients = ()
    if y.requires_grad:
        gradients = torch.autograd.grad(y.sin().sum(), list(model.parameters()))
    return torch.cat([each.flatten() for each in (y, *gradients, *model.buffers())])


def check(make: Callable[[], Sample], trains: bool, options: dict[str, Any]) -> None:
    torch.backends.cudnn.allow_tf32 = False
    # PyTorch 2.11 cannot trace the encoder's fast path for inference, whatever the backend.
    torch.backends.mha.set_fastpath_enabled(False)
    torch.compiler.reset()
    torch.manual_seed(0)
    model, inputs = make()
    twin = deepcopy(model.to(DEVICE).train(trains))
    fast = torch.compile(
        model, backend="opweave", fullgraph=True, options={"strict": True} | options
    )
    for call, batch in enumerate((4, 4, 4, 6)):
        stream = torch.cuda.Stream() if call % 2 else torch.cuda.current_stream()
        stream.wait_stream(torch.cuda.current_stream())
        ow.reset_stats()
        with torch.cuda.stream(stream), torch.set_grad_enabled(trains):
            x = inputs(batch).to(DEVICE)
            got, expected = _results(fast, x), _results(twin, x)
            error = float((got - expected).detach().norm() / expected.detach().norm())
        require(error < 1e-4, f"call {call} is off by {error}")
        require(ow.stats()["kernel_runs"] or options.get("cuda_graph"), "opweave did not run")


if __name__ == "__main__":
    main(
        {
            f"Compiled.{make.__name__}/{way}": partial(check, make, *settings)
            for make in (perceptron, convolutional, transformer)
            for way, settings in WAYS.items()
        }
    )
