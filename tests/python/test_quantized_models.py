"""What ONNX Runtime's quantizer writes, as engines, against ONNX Runtime.

One value that rounds the other way changes many in the next layer, so two correct runtimes drift
apart. A whole model is therefore held to the distance that quantizing itself causes, and each
layer, given ONNX Runtime's own inputs, to one step.
"""

import numpy as np
import onnx
import onnxruntime
import pytest
import skimage
import torch
import transformers
from huggingface_hub import hf_hub_download

import classify
import opweave as ow
from architectures import ARCHITECTURES, FirstOutput, export
from hub import downloaded, pretrained
from quantizing import quantized
from test_models import CATS, operators_in

PHOTOS = ["chelsea", "astronaut", "coffee", "rocket"]
SENTENCES = [
    "A cat sleeps on the sofa.",
    "The kitten is taking a long nap on our couch.",
    "Interest rates rose again in March.",
]
#: ONNX Runtime fails on these models if it quantizes the constants of their norms and padding.
ONLY = {
    ("unet", "qdq"): ["Conv", "ConvTranspose", "MaxPool", "Concat", "Resize", "Sigmoid"],
    ("efficientnet", "qlinear"): ["Conv", "Add", "Mul", "Sigmoid", "GlobalAveragePool", "Gemm"],
}
FLOATING = {"conv", "linear", "matmul", "add", "global_avg_pool", "avg_pool"}


def by_onnxruntime(model, inputs):
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    # Without VNNI, its usual integer kernels saturate.
    options.add_session_config_entry("session.x64quantprecision", "1")
    return onnxruntime.InferenceSession(model, options).run(None, inputs)


def distance(got, expected):
    return np.linalg.norm(got - expected) / np.linalg.norm(expected)


def check_whole(original, file, inputs):
    """Gives the engine's output and its report."""
    engine = ow.compile(file)
    ours = engine.run(inputs)[0].numpy()
    theirs = by_onnxruntime(file, inputs)[0]
    difference = distance(ours, theirs)
    loss = distance(by_onnxruntime(original, inputs)[0], theirs)
    print(f"\nfrom ONNX Runtime's result: ours {difference:.2g}, the f32 model's {loss:.2g}")
    assert loss < 0.4
    # Two independent roundings of the model would be this far apart.
    assert difference < 2**0.5 * loss
    report = engine.explain(inputs)
    assert not [step for step in report.steps if step.kernel.startswith("reference")]
    return ours, report


def check_each_layer(file, inputs):
    """Cuts the graph at each 8-bit activation, and feeds the rest with ONNX Runtime's values."""
    model = onnx.load(file)
    graph = model.graph
    cuts = [
        node.output[0]
        for node in graph.node
        if node.op_type.startswith(("QuantizeLinear", "DynamicQuantizeLinear", "QLinear", "QGemm"))
    ]
    del graph.output[:]
    graph.output.extend(onnx.helper.make_empty_tensor_value_info(name) for name in cuts)
    theirs = by_onnxruntime(model.SerializeToString(), inputs)
    fed = {f"fed {name}": values for name, values in zip(cuts, theirs, strict=True)}
    for node in graph.node:
        node.input[:] = [f"fed {name}" if f"fed {name}" in fed else name for name in node.input]
    for name, values in fed.items():
        kind = onnx.helper.np_dtype_to_tensor_dtype(values.dtype)
        graph.input.append(onnx.helper.make_tensor_value_info(name, kind, values.shape))
    ours = ow.compile(model).run(inputs | fed)
    steps = np.concatenate(
        [abs(a.numpy().astype(int) - b).ravel() for a, b in zip(ours, theirs, strict=True)]
    )
    print(f"{np.count_nonzero(steps)} of {steps.size} values in {len(cuts)} layers differ")
    assert steps.max() <= 1
    assert np.count_nonzero(steps) <= 1e-3 * steps.size


def exported(name, folder):
    architecture = ARCHITECTURES[name]
    example = architecture.inputs(*architecture.sizes[0])
    model = architecture.build("eager")
    if name == "efficientnet":
        # Its own window is wider than the image, which ONNX Runtime's quantized pool gets wrong.
        model.model.efficientnet.pooler = torch.nn.AdaptiveAvgPool2d(1)
    file = export(model, example, {}, folder / "model.onnx", 17)
    return file, {key: value.numpy() for key, value in example.items()}


@pytest.mark.parametrize(
    "name, form, signed",
    [
        *((name, "qdq", False) for name in ("resnet", "mobilenet_v2", "unet", "bert")),
        *((name, "qdq", True) for name in ("resnet", "efficientnet", "densenet")),
        *((name, "qlinear", False) for name in ("resnet", "efficientnet", "densenet")),
        *((name, "dynamic", False) for name in ("resnet", "bert")),
    ],
)
def test_a_quantized_architecture_runs_on_integer_kernels(tmp_path, name, form, signed):
    original, inputs = exported(name, tmp_path)
    file = quantized(original, form, [inputs], signed, only=ONLY.get((name, form)))
    operators = operators_in(check_whole(original, file, inputs)[1])
    assert operators["quantized_conv"] + operators["quantized_matmul"] > 0
    assert operators["conv"] == operators["linear"] == 0
    if name in ("resnet", "mobilenet_v2") and form != "dynamic":
        assert (operators["quantize"], operators["dequantize"]) == (1, 1)
        assert not FLOATING & set(operators)
    check_each_layer(file, inputs)


def test_batch_norms_that_were_not_folded_go_from_integers_to_integers(tmp_path):
    original, inputs = exported("resnet", tmp_path)
    file = quantized(original, "qdq", [inputs], prepares=False)
    report = check_whole(original, file, inputs)[1]
    assert [step.operation for step in report.steps if step.dtype == "f32"] == ["dequantize"]


@pytest.mark.parametrize("form", ["qdq", "qlinear"])
def test_the_pretrained_resnet50_agrees_with_onnxruntime_and_sees_a_cat(tmp_path, form):
    model = FirstOutput(
        pretrained(transformers.AutoModelForImageClassification, "microsoft/resnet-50")
    ).eval()
    photos = np.concatenate([classify.preprocess(getattr(skimage.data, n)()) for n in PHOTOS])
    original = export(model, {"image": torch.tensor(photos)}, {0: "batch"}, tmp_path / "m.onnx", 17)
    file = quantized(original, form, [{"image": photos}])
    logits, report = check_whole(original, file, {"image": photos})
    assert logits[0].argmax() in CATS
    operators = operators_in(report)
    assert (operators["quantized_conv"], operators["quantized_add"]) == (53, 0)
    assert [step.operation for step in report.steps if step.dtype == "f32"] == ["dequantize"]
    check_each_layer(file, {"image": photos[:1]})


def test_the_published_minilm_agrees_with_onnxruntime_when_quantized(tmp_path):
    name = "Xenova/all-MiniLM-L6-v2"
    original = tmp_path / "model.onnx"
    onnx.save(onnx.load(downloaded(hf_hub_download, name, "onnx/model.onnx")), original)
    tokenizer = transformers.PreTrainedTokenizerFast(
        tokenizer_file=downloaded(hf_hub_download, name, "tokenizer.json"), pad_token="[PAD]"
    )
    inputs = dict(
        tokenizer(SENTENCES, padding=True, return_token_type_ids=True, return_tensors="np")
    )
    file = quantized(original, "dynamic")
    states, report = check_whole(original, file, inputs)
    operators = operators_in(report)
    assert (operators["quantized_matmul"], operators["attention"]) == (36, 6)
    assert not [step for step in report.steps if step.dtype == "i32"]
    sums = (states * inputs["attention_mask"][..., None]).sum(1)
    cat, kitten, rates = sums / np.linalg.norm(sums, axis=1, keepdims=True)
    assert cat @ kitten > 0.5 > cat @ rates
    check_each_layer(file, inputs)
