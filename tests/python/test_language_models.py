"""Decoders as onnxruntime-genai's builder writes them, and examples/generate.py."""

import runpy
import sys
from collections import Counter
from itertools import islice

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
import transformers
from huggingface_hub import snapshot_download

import opweave as ow
from generate import generate
from hub import downloaded
from test_quantized_models import distance


def build(source, folder, precision, device="cpu"):
    arguments = ["-i", source, "-o", folder, "-p", precision, "-e", device, "-c", folder / "cache"]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sys, "argv", ["", *map(str, arguments), "--extra_options", "hf_token=false"])
        runpy.run_module("onnxruntime_genai.models.builder", run_name="__main__")
    return folder


@pytest.fixture(scope="module")
def smollm():
    files = ["*.json", "merges.txt", "model.safetensors"]
    name = "HuggingFaceTB/SmolLM2-135M-Instruct"
    return downloaded(snapshot_download, name, allow_patterns=files, ignore_patterns="*/*")


@pytest.fixture(scope="module")
def prompt(smollm):
    chat = [{"role": "user", "content": "Why is the sky blue? Explain it to a child."}]
    tokenizer = transformers.AutoTokenizer.from_pretrained(smollm)
    return tokenizer.apply_chat_template(chat, add_generation_prompt=True)["input_ids"]


class Conversation:
    """Feeds a model's present keys and values back as its past, as plain ONNX programs do."""

    def __init__(self, run, names, shape, dtype=np.float32):
        self.run, self.names, self.length = run, names, 0
        self.past = {name: np.zeros(shape, dtype) for name in names if name.startswith("past")}

    def logits(self, tokens):
        positions = np.arange(self.length, self.length + len(tokens))
        self.length += len(tokens)
        mask = np.ones((1, self.length), np.int64)
        feed = {"input_ids": np.array([tokens]), "attention_mask": mask, **self.past}
        feed["position_ids"] = positions[None]
        outputs = self.run({name: feed[name] for name in self.names})
        for name in self.past:
            self.past[name] = outputs[name.replace("past_key_values", "present")]
        return np.from_dlpack(outputs["logits"])[0].astype(np.float32)

    def logits_by_steps(self, prompt, answer):
        return np.concatenate([self.logits(prompt), *(self.logits([token]) for token in answer)])


def on_onnxruntime(file, shape=(1, 3, 0, 64)):
    session = onnxruntime.InferenceSession(file)
    names = [each.name for each in session.get_outputs()]
    return Conversation(
        lambda feed: dict(zip(names, session.run(None, feed), strict=True)),
        [each.name for each in session.get_inputs()],
        shape,
    )


def on_opweave(engine, shape=(1, 3, 0, 64), dtype=np.float32):
    def run(feed):
        outputs = engine.run(feed)
        return dict(zip(engine.output_names, outputs, strict=True))

    return Conversation(run, list(engine.inputs), shape, dtype)


def test_smollm_in_f32_generates_onnxruntimes_tokens(smollm, prompt, tmp_path):
    folder = build(smollm, tmp_path, "fp32")
    with ow.Context():
        tokens = list(islice(generate(folder, prompt), 32))
        counts = ow.stats()
    assert (counts["engine_builds"], counts["reshapes"], counts["reference_fallbacks"]) == (1, 1, 0)
    logits = on_onnxruntime(folder / "model.onnx").logits_by_steps(prompt, tokens[:-1])
    assert logits[len(prompt) - 1 :].argmax(1).tolist() == tokens
    assert len(tokens) == 32


def test_smollm_in_int4_is_as_near_to_its_exact_logits_as_onnxruntime(smollm, prompt, tmp_path):
    file = build(smollm, tmp_path, "int4") / "model.onnx"
    answer = list(islice(generate(tmp_path, prompt), 24))
    model = onnx.load(file, load_external_data=False)
    for attribute in (a for node in model.graph.node for a in node.attribute):
        if attribute.name == "accuracy_level":
            attribute.i = 1
    onnx.save(model, tmp_path / "exact.onnx")
    exact = on_onnxruntime(tmp_path / "exact.onnx").logits(prompt + answer)
    assert (
        distance(on_opweave(ow.compile(tmp_path / "exact.onnx")).logits(prompt + answer), exact)
        < 1e-4
    )

    with ow.Context():
        engine = ow.compile(file)
        conversation = on_opweave(engine)
        ours = distance(conversation.logits_by_steps(prompt, answer), exact)
        assert ow.stats()["engine_builds"] == 1
    theirs = distance(on_onnxruntime(file).logits_by_steps(prompt, answer), exact)
    # Both round the same blocks to int8, so the two errors differ only by chance.
    assert ours < 1.15 * theirs

    feed = {"input_ids": np.array([[1]]), "attention_mask": np.ones((1, 99), np.int64)}
    steps = Counter(step.operation for step in engine.explain(feed | conversation.past).steps)
    in_each_layer = {"cached_attention": 1, "lowbit_linear+silu": 1, "lowbit_linear+mul": 1}
    in_each_layer |= {"lowbit_linear+add": 2}
    assert {name: steps[name] / 30 for name in in_each_layer} == in_each_layer
    assert steps.total() < 8 * 30 + 15


SMALL = {
    "hidden_size": 64,
    "intermediate_size": 128,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 16,
    "max_position_embeddings": 64,
    "initializer_range": 0.1,
}


@pytest.mark.parametrize(
    "kind, settings, precision, device, dtype, tolerance",
    [
        ("Llama", {}, "fp16", "cuda", np.float16, 1e-2),
        ("Llama", {}, "fp16", "cpu", np.float16, 1e-2),
        ("Llama", {}, "int4", "cuda", np.float16, 0.35),
        ("Qwen3", {}, "fp32", "cpu", np.float32, 1e-4),
        (
            "Gemma2",
            {"sliding_window": 4, "query_pre_attn_scalar": 16},
            "fp32",
            "cpu",
            np.float32,
            1e-4,
        ),
    ],
)
def test_other_builds_agree_with_transformers(
    smollm, tmp_path, kind, settings, precision, device, dtype, tolerance
):
    torch.manual_seed(0)
    config = getattr(transformers, f"{kind}Config")(vocab_size=96, **SMALL, **settings)
    model = transformers.AutoModelForCausalLM.from_config(
        config, attn_implementation="eager"
    ).eval()
    model.save_pretrained(tmp_path / "source")
    transformers.AutoTokenizer.from_pretrained(smollm).save_pretrained(tmp_path / "source")
    engine = ow.compile(
        build(tmp_path / "source", tmp_path / "built", precision, device) / "model.onnx"
    )
    tokens = list(range(5, 95, 9))
    # A windowed cache has a fixed capacity, which these tokens overflow.
    cache = (1, 2, 6 if "sliding_window" in settings else 0, 16)
    got = on_opweave(engine, cache, dtype).logits_by_steps(tokens[:7], tokens[7:])
    assert distance(got, model(torch.tensor([tokens])).logits[0].detach().numpy()) < tolerance
