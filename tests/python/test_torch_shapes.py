"""A symbolic graph's engines are optimized and packed once, whatever sizes come."""

import pytest
import torch
import transformers

import opweave as ow
from architectures import ARCHITECTURES
from compiling import assert_same, compiled, counted, error_of, ran

pytestmark = pytest.mark.usefixtures("fresh_compiler")


@pytest.mark.parametrize("name", ["resnet", "bert", "gpt2", "llama"])
@torch.no_grad()
def test_new_sizes_run_no_pass_and_pack_no_weight(name):
    architecture = ARCHITECTURES[name]
    model = architecture.build("sdpa")
    fast = compiled(model, dynamic=True, freeze=True)
    size = architecture.sizes[0][1]
    ran(fast, *architecture.inputs(2, size).values())
    for batch, more in ((3, 2), (5, 4), (2, 7)):
        inputs = list(architecture.inputs(batch, size + more).values())
        with counted() as added:
            got = fast(*inputs)
        assert error_of(got, model(*inputs)) < 2e-5
        assert (added["engine_builds"], added["weight_packs"], added["reshapes"]) == (0, 0, 1)


def test_training_runs_no_pass_for_new_sizes():
    architecture = ARCHITECTURES["llama"]
    fast = compiled(architecture.build("sdpa").train(), dynamic=True)
    for step, sizes in enumerate([(2, 9), (3, 12), (4, 7)]):
        with counted() as added:
            fast(*architecture.inputs(*sizes).values()).sum().backward()
        assert added["engine_builds"] == (0 if step else 2)


def test_an_integer_that_may_be_negative_needs_no_trace_for_each_value():
    def shifted(x, n):
        return x.exp() * n + x[: x.shape[0] // 2].sum()

    fast = compiled(shifted, dynamic=True)
    ran(fast, torch.randn(6), -3)
    with counted() as added:
        for length, n in ((9, -7), (4, 5), (12, -2)):
            x = torch.randn(length)
            assert_same(fast(x, n), shifted(x, n))
    assert added["engine_builds"] == 0


def test_generation_packs_each_weight_once_for_all_of_dynamos_graphs(engines):
    widths = {"hidden_size": 512, "intermediate_size": 768, "vocab_size": 512}
    heads = {"num_attention_heads": 4, "num_key_value_heads": 2}
    config = transformers.LlamaConfig(num_hidden_layers=2, **widths, **heads)
    model = transformers.LlamaForCausalLM(config).eval()
    prompts = [torch.randint(3, 128, (1, length)) for length in (5, 17, 30)]

    def generate(prompt):
        limits = {"min_new_tokens": 8, "max_new_tokens": 8}
        mask = torch.ones_like(prompt)
        return model.generate(prompt, attention_mask=mask, do_sample=False, **limits).tolist()

    expected = [generate(prompt) for prompt in prompts]
    model.forward = compiled(model.forward, dynamic=True, freeze=True)
    assert generate(prompts[0]) == expected[0]
    with counted() as added:
        assert [generate(prompt) for prompt in prompts[1:]] == expected[1:]
    assert added["engine_builds"] == 0
    assert len(engines) > 1
    layers = sum(isinstance(each, torch.nn.Linear) for each in model.modules())
    assert ow.stats()["weight_packs"] == layers
