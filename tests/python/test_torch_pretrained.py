"""Generating text with a KV cache, and fine-tuning."""

from copy import deepcopy

import pytest
import torch
import torch.nn.functional as F
import transformers

from architectures import ARCHITECTURES
from compiling import compiled, counted, ran
from hub import pretrained
from opweave.torch import report

pytestmark = pytest.mark.usefixtures("fresh_compiler")

#: "The quick brown fox jumps over the"
PROMPT = torch.tensor([[464, 2068, 7586, 21831, 18045, 625, 262]])


@pytest.mark.parametrize("cache, freeze", [("dynamic", False), ("static", True)])
def test_distilgpt2_generates_eagers_greedy_tokens(cache, freeze):
    model = pretrained(transformers.AutoModelForCausalLM, "distilbert/distilgpt2")
    how = {"max_new_tokens": 12, "do_sample": False, "pad_token_id": 0}

    def generate():
        mask = torch.ones_like(PROMPT)
        return model.generate(PROMPT, attention_mask=mask, cache_implementation=cache, **how)

    expected = generate().tolist()
    assert len(set(expected[0][7:])) > 5
    model.forward = compiled(model.forward, freeze=freeze)
    # The first steps get their final graph, with dynamic sizes, only in the second round.
    for _ in range(2):
        assert ran(generate).tolist() == expected
    with counted() as again:
        assert generate().tolist() == expected
    assert again["engine_builds"] == again["plan_builds"] == 0
    assert len(report().graphs) <= 3


def test_a_resnet_follows_eagers_loss_curve_with_fused_adamw():
    model = ARCHITECTURES["resnet"].build(None).train()
    batches = [(torch.randn(8, 3, 32, 32), torch.randint(10, (8,))) for _ in range(4)]

    def curve(model, dtype=torch.float32):
        optimizer, losses = torch.optim.AdamW(model.parameters(), 1e-3, fused=True), []
        for images, labels in batches * 5:
            optimizer.zero_grad()
            losses.append(F.cross_entropy(model(images.to(dtype)), labels))
            losses[-1].backward()
            optimizer.step()
        return torch.stack(losses).detach()

    exact, eager = curve(deepcopy(model).double(), torch.float64), curve(deepcopy(model))
    ours = ran(curve, compiled(model))
    assert exact[-4:].mean() < exact[:4].mean() / 2
    assert (ours - exact).abs().max() <= 4 * (eager - exact).abs().max() + 1e-5
    assert len(report().graphs) == 2
