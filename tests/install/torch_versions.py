"""Checks the PyTorch backend against eager PyTorch, in whichever version is installed.

It needs only opweave, torch and numpy, and takes no arguments.
"""

from collections.abc import Callable
from copy import deepcopy
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.testing import assert_close

import opweave as ow
from opweave.torch import refresh, report


class Decoder(nn.Module):
    """Has the layers that PyTorch would decompose if opweave did not keep them whole."""

    def __init__(self) -> None:
        super().__init__()
        self.embedding = nn.Embedding(50, 32)
        self.norm = nn.RMSNorm(32, eps=1e-6)
        self.projection = nn.Linear(32, 96)
        self.head = nn.Sequential(nn.LayerNorm(32), nn.GELU(), nn.Linear(32, 50))

    def forward(self, tokens: Tensor) -> Any:
        x = self.embedding(tokens)
        q, k, v = self.projection(self.norm(x)).unflatten(2, (3, 4, 8)).permute(2, 0, 3, 1, 4)
        mixed = functional.scaled_dot_product_attention(q, k, v, is_causal=True)
        return self.head(x + mixed.transpose(1, 2).flatten(2))


def convolutional() -> nn.Sequential:
    return nn.Sequential(
        nn.Conv2d(3, 16, 3),
        nn.BatchNorm2d(16),
        nn.ReLU(),
        nn.Upsample(scale_factor=2, mode="bilinear"),
        nn.AdaptiveAvgPool2d(2),
        nn.Flatten(),
        nn.Linear(64, 10),
    )


def examples() -> list[tuple[nn.Module, Tensor]]:
    return [(convolutional(), torch.randn(4, 3, 10, 10)), (Decoder(), torch.randint(50, (3, 7)))]


def compiled(model: Callable[..., Any], **options: Any) -> Any:
    return torch.compile(
        model, backend="opweave", fullgraph=True, options={"strict": True} | options
    )


def in_opweave(function: Callable[..., Any], *arguments: Any) -> Any:
    before = ow.stats()["kernel_runs"]
    result = function(*arguments)
    assert ow.stats()["kernel_runs"] > before, "opweave ran no kernel"
    return result


def assert_kept_whole(*names: str) -> None:
    calls = {call for graph in report().graphs for region in graph.regions for call in region}
    assert {f"opweave.{name}.default" for name in names} <= calls, calls


@torch.no_grad()
def check_inference() -> None:
    for model, x in examples():
        assert_close(in_opweave(compiled(model.eval()), x), model(x))
    assert [graph.kind for graph in report().graphs] == ["inference"] * 2, report()
    assert_kept_whole("resize", "rms_norm", "attention")


@torch.no_grad()
def check_freeze() -> None:
    model, x = convolutional().eval(), torch.randn(4, 3, 10, 10)
    frozen = compiled(model, freeze=True)
    assert_close(in_opweave(frozen, x), model(x))
    for changed in (model[0].weight, model[1].running_var):
        changed.mul_(2)
        assert_close(in_opweave(frozen, x), model(x))
    # Neither the version counter nor the sampled bytes show this write, so weights that are really
    # frozen keep their old values until they are refreshed.
    stale = model(x)
    model[0].weight.data[0, 0, 0, 0] += 1
    assert not torch.allclose(model(x), stale, atol=1e-3)
    assert_close(in_opweave(frozen, x), stale)
    refresh(model)
    assert_close(in_opweave(frozen, x), model(x))


def check_training() -> None:
    for model, x in examples():
        eager = deepcopy(model)
        fast = compiled(model)
        optimizer = torch.optim.SGD([*model.parameters(), *eager.parameters()], lr=0.1)
        for _ in range(2):
            optimizer.zero_grad()
            got, expected = in_opweave(fast, x), eager(x)
            assert_close(got, expected)
            in_opweave(got.square().mean().backward)
            expected.square().mean().backward()
            for ours, theirs in zip(model.parameters(), eager.parameters(), strict=True):
                assert_close(ours.grad, theirs.grad)
            optimizer.step()
        assert_close(model.state_dict(), eager.state_dict())
    assert [graph.kind for graph in report().graphs] == ["forward", "backward"] * 2, report()
    assert_kept_whole("resize_backward", "rms_norm_backward", "attention_backward")


@torch.no_grad()
def check_dynamic_shapes() -> None:
    model = Decoder()
    fast = compiled(model)
    for shape in ((2, 5), (3, 7), (4, 11), (6, 9)):
        tokens = torch.randint(50, shape)
        assert_close(in_opweave(fast, tokens), model(tokens))
    # The first graph has fixed sizes, and the second serves all others.
    assert len(report().graphs) == 2, report()


def check_constants_and_changing_floats() -> None:
    def function(x: Tensor, temperature: float) -> Tensor:
        return (x / temperature + torch.tensor([1.0, 2.0, 3.0])).softmax(-1)

    fast, x = compiled(function), torch.randn(4, 3, requires_grad=True)
    for temperature in (0.5, 0.7, 0.9):
        got, expected = in_opweave(fast, x, temperature), function(x, temperature)
        assert_close(got, expected)
        gradient = in_opweave(torch.autograd.grad, got[:, 0].sum(), x)
        assert_close(gradient, torch.autograd.grad(expected[:, 0].sum(), x))
        with torch.no_grad():
            assert_close(in_opweave(fast, x, temperature), expected)


def check_fallback() -> None:
    def function(x: Tensor) -> Tensor:
        return x.exp().lgamma() + 1

    x = torch.randn(5, 6)
    assert_close(in_opweave(compiled(function, strict=False), x), function(x))
    assert [each.operator for each in report().fallbacks] == ["aten.lgamma.default"], report()
    assert [len(graph.regions) for graph in report().graphs] == [2], report()


def main() -> None:
    for check in (
        check_inference,
        check_freeze,
        check_training,
        check_dynamic_shapes,
        check_constants_and_changing_floats,
        check_fallback,
    ):
        torch.compiler.reset()
        torch.manual_seed(0)
        report(clear=True)
        check()
        print(f"PyTorch {torch.__version__}: {check.__name__} passed")


if __name__ == "__main__":
    main()
