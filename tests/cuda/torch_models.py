"""Small models through `torch.compile` against eager PyTorch, on the GPU or the device given.

It needs only PyTorch, since a machine that lends its GPU may have neither pytest nor transformers.
"""

import sys
import traceback
from contextlib import nullcontext
from copy import deepcopy

import torch
from torch import nn

import opweave as ow
from opweave.torch import backend


def convolutional():
    layers = [nn.Conv2d(3, 16, 3), nn.BatchNorm2d(16), nn.SiLU(), nn.AvgPool2d(2), nn.Flatten()]
    return nn.Sequential(*layers, nn.Linear(16 * 7 * 7, 10)), lambda n: torch.randn(n, 3, 16, 16)


def transformer():
    layer = nn.TransformerEncoderLayer(64, 4, 128, 0.0, "gelu", batch_first=True)
    return nn.Sequential(nn.Embedding(50, 64), layer), lambda n: torch.randint(50, (n, 24))


def perceptron():
    layers = [nn.Linear(32, 64), nn.RMSNorm(64), nn.Tanh(), nn.Linear(64, 8)]
    return nn.Sequential(*layers), lambda n: torch.randn(n, 32)


def results(model, x):
    y = model(x)
    gradients = ()
    if y.requires_grad:
        gradients = torch.autograd.grad(y.sin().sum(), list(model.parameters()))
    return torch.cat([each.flatten() for each in (y, *gradients, *model.buffers())])


def check(make, device, trains, options):
    torch.compiler.reset()
    torch.manual_seed(0)
    model, inputs = make()
    twin = deepcopy(model.to(device).train(trains))
    fast = torch.compile(model, backend=backend, fullgraph=True, options={"strict": True} | options)
    for call, batch in enumerate((4, 4, 4, 6)):
        aside = torch.cuda.stream(torch.cuda.Stream()) if call % 2 and device != "cpu" else None
        ow.reset_stats()
        with aside or nullcontext(), torch.set_grad_enabled(trains):
            x = inputs(batch).to(device)
            got, expected = results(fast, x), results(twin, x)
            error = float((got - expected).detach().norm() / expected.detach().norm())
        assert error < 1e-4, f"call {call} is off by {error}"
        assert ow.stats()["kernel_runs"] > 0 or options.get("cuda_graph"), "opweave did not run"


def main(device="cuda"):
    torch.backends.cudnn.allow_tf32 = False
    ways = [(True, {}), (False, {}), (False, {"freeze": True, "cuda_graph": True})]
    cases = [(make, *way) for make in (perceptron, convolutional, transformer) for way in ways]
    passed = 0
    for make, trains, options in cases:
        try:
            check(make, device, trains, options)
            passed += 1
        except Exception:
            print(f"FAILED: {make.__name__}, training: {trains}, {options}", flush=True)
            traceback.print_exc()
    print(f"{passed} of {len(cases)} models passed")
    return passed < len(cases)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
