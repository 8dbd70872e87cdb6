"""Models that PyTorch exported to ONNX give PyTorch's answers as engines."""

from collections import Counter
from functools import cache

import numpy as np
import onnxruntime
import pytest
import skimage
import torch
import transformers
from huggingface_hub import hf_hub_download

import classify
import opweave as ow
from architectures import ARCHITECTURES, LARGE, FirstOutput, export
from hub import downloaded, pretrained

CATS = range(281, 286)
HEAVY = {"attention", "conv", "conv_transpose", "linear", "matmul"}
# What would be left of an activation, a norm or attention that was not found again.
PIECES = {"erf", "tanh", "pow", "sqrt", "instance_norm", "softmax", "is_nan", "neg", "batch_norm"}

# The opset of the TorchScript exporter, or None for the dynamo exporter, and transformers' way of
# writing attention. Below opset 17 a layer norm comes in pieces, and below 20 a GELU.
EXPORTS = [
    *((name, 14, "sdpa") for name in ARCHITECTURES),
    *((name, None, "sdpa") for name in ("unet", "vit", "gpt2", "llama")),
    *((name, 11, "eager") for name in ("unet", "whisper")),
    *((name, 20, "eager") for name in ("bert", "gpt2", "llama")),
]
if LARGE:
    EXPORTS = EXPORTS[: len(ARCHITECTURES)]


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    @cache
    def model_and_file(name, opset, attention):
        architecture = ARCHITECTURES[name]
        model = architecture.build(attention)
        example = architecture.inputs(*architecture.sizes[0])
        file = tmp_path_factory.mktemp(name) / "model.onnx"
        return model, export(model, example, architecture.axes, file, opset)

    return model_and_file


def error_of(got, expected):
    return np.linalg.norm(got.numpy() - expected) / np.linalg.norm(expected)


def by_torch(model, inputs):
    with torch.no_grad():
        return model(*inputs.values()).numpy()


def operators_in(report):
    return Counter(part for step in report.steps for part in step.operation.split("+"))


def check_steps(report, attention_layers):
    operators = operators_in(report)
    assert operators["attention"] == attention_layers
    assert not PIECES & set(operators)
    assert not [step for step in report.steps if step.kernel.startswith("reference")]


@pytest.mark.parametrize("name, opset, attention", EXPORTS)
def test_an_export_matches_pytorch_at_two_shapes_with_whole_operators(
    exported, name, opset, attention
):
    architecture = ARCHITECTURES[name]
    model, file = exported(name, opset, attention)
    engine = ow.compile(file)
    for size in architecture.sizes:
        inputs = architecture.inputs(*size)
        error = error_of(engine.run(inputs)[0], by_torch(model, inputs))
        print(f"relative L2 error: {error:.2g}")
        assert error < 1e-4
        report = engine.explain(inputs)
        check_steps(report, architecture.attention_layers)
        if name == "llama":
            assert operators_in(report)["rotary_embedding"] == 2 * architecture.attention_layers


@pytest.mark.parametrize("name", ARCHITECTURES)
def test_a_random_models_answer_depends_on_its_input(exported, name):
    architecture = ARCHITECTURES[name]
    model, _ = exported(name, 14, "sdpa")
    one, other = (by_torch(model, architecture.inputs(*architecture.sizes[1])) for _ in range(2))
    assert np.linalg.norm(one - other) > 1e-2 * np.linalg.norm(one)


@pytest.mark.parametrize("name", ["resnet", "unet", "bert", "llama"])
def test_bf16_runs_the_heavy_steps_in_bf16_and_gives_nearly_the_f32_answer(exported, name):
    architecture = ARCHITECTURES[name]
    model, file = exported(name, 14, "sdpa")
    engine = ow.compile(file, precision="bf16")
    inputs = architecture.inputs(*architecture.sizes[0])
    [output] = engine.run(inputs)
    assert output.dtype == "f32"
    assert error_of(output, by_torch(model, inputs)) < 3e-2
    heavy = [s for s in engine.explain(inputs).steps if s.operation.split("+")[0] in HEAVY]
    if "image" in inputs:
        # Three channels are not worth a cast.
        assert heavy.pop(0).dtype == "f32"
    assert heavy
    # Kernels named "in_f32" and "to_f32" take a call in bf16, and their result is converted.
    assert not [s for s in heavy if s.dtype != "bf16" and "_f32" not in s.kernel]


def test_the_pretrained_resnet50_sees_a_cat_and_wastes_little_of_its_arena(tmp_path):
    model = FirstOutput(
        pretrained(transformers.AutoModelForImageClassification, "microsoft/resnet-50")
    ).eval()
    inputs = {"image": torch.tensor(classify.preprocess(skimage.data.chelsea()))}
    engine = ow.compile(export(model, inputs, {0: "batch"}, tmp_path / "model.onnx", 17))
    [logits] = engine.run(inputs)
    assert error_of(logits, by_torch(model, inputs)) < 1e-4
    assert logits.numpy().argmax() in CATS
    report = engine.explain(inputs)
    check_steps(report, 0)
    assert 0 < report.arena <= 1.1 * report.peak_live


def test_the_published_minilm_embeds_sentences_as_onnxruntime_and_pytorch_do():
    name = "Xenova/all-MiniLM-L6-v2"
    file = downloaded(hf_hub_download, name, "onnx/model.onnx")
    tokenizer = transformers.PreTrainedTokenizerFast(
        tokenizer_file=downloaded(hf_hub_download, name, "tokenizer.json"), pad_token="[PAD]"
    )
    model = pretrained(transformers.AutoModel, "sentence-transformers/all-MiniLM-L6-v2")
    engine, session = ow.compile(file), onnxruntime.InferenceSession(file)
    sentences = [
        "A cat sleeps on the sofa.",
        "The kitten is taking a long nap on our couch.",
        "Interest rates rose again in March.",
    ]
    for batch in (sentences[:1], sentences):
        inputs = dict(
            tokenizer(batch, padding=True, return_token_type_ids=True, return_tensors="np")
        )
        [states] = engine.run(inputs)
        assert error_of(states, session.run(None, inputs)[0]) < 1e-4
        with torch.no_grad():
            expected = model(**{key: torch.tensor(value) for key, value in inputs.items()})[0]
        assert error_of(states, expected.numpy()) < 1e-4
        check_steps(engine.explain(inputs), 6)

    sums = (states.numpy() * inputs["attention_mask"][..., None]).sum(1)
    cat, kitten, rates = sums / np.linalg.norm(sums, axis=1, keepdims=True)
    assert cat @ kitten > 0.5 > cat @ rates
