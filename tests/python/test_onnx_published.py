"""Models as people publish them, directly and through the provider, against ONNX Runtime."""

import re
import warnings
from collections import Counter
from functools import cache

import numpy as np
import onnx
import pytest
import scipy.signal
import skimage
import torch
import transformers
from huggingface_hub import hf_hub_download
from huggingface_hub.errors import HfHubHTTPError
from onnxruntime.transformers.optimizer import optimize_model
from safetensors.torch import load_file
from tokenizers import Tokenizer

from hub import downloaded
from providing import alone, directly, wholly_provided
from speech import SENTENCES, Kokoro, Piper
from test_quantized_models import distance

each_way = pytest.mark.parametrize("load", [directly, wholly_provided])
TEXT, PHONEMES = next(iter(SENTENCES.items()))


def assert_agree(ours, theirs, feeds, tolerance=1e-4):
    for feed in feeds:
        for got, expected in zip(ours.run(None, feed), theirs.run(None, feed), strict=True):
            assert (got.dtype, got.shape) == (expected.dtype, expected.shape)
            assert distance(got, expected) < tolerance


@each_way
def test_a_piper_voice_gives_the_same_waveform(load):
    piper = downloaded(Piper)
    ours = load(piper.file)
    assert_agree(ours, alone(piper.file), map(piper.feed, SENTENCES.values()), 1e-3)
    first, second = (ours.run(None, piper.feed(PHONEMES, noise=0.667))[0] for _ in range(2))
    assert not np.array_equal(first, second)


@pytest.fixture(scope="module")
def kokoro_in_two_parts(tmp_path_factory):
    """Kokoro integrates a pitch to a phase, which magnifies any rounding. Here the pitch is an
    output, and the spectrogram that is made of the phase is an input."""
    kokoro = downloaded(Kokoro)
    model = onnx.load(kokoro.file)
    pitch, spectrogram = (
        "/encoder/F0_proj/Conv_output_0",
        "/decoder/decoder/generator/Concat_3_output_0",
    )
    typed = [
        onnx.helper.make_tensor_value_info(each, 1, [None] * 3) for each in (pitch, spectrogram)
    ]
    model.graph.output.extend(typed)
    whole = alone(model)
    feeds = [kokoro.feed(each) for each in list(SENTENCES.values())[:2]]
    answers = [whole.run(None, feed) for feed in feeds]
    model.graph.input.append(model.graph.output.pop())
    (maker,) = (node for node in model.graph.node if spectrogram in node.output)
    model.graph.node.remove(maker)
    file = tmp_path_factory.mktemp("kokoro") / "model.onnx"
    onnx.save(model, file)
    yield (
        file,
        [(feed | {spectrogram: a[2]}, a[:2]) for feed, a in zip(feeds, answers, strict=True)],
    )
    file.unlink()


@each_way
def test_kokoro_agrees_before_its_phase_and_after_it(load, kokoro_in_two_parts):
    file, cases = kokoro_in_two_parts
    ours = load(file)
    for feed, answers in cases:
        for got, expected in zip(ours.run(None, feed), answers, strict=True):
            assert got.shape == expected.shape
            assert distance(got, expected) < 1e-3


@each_way
def test_kokoro_as_it_is_published_speaks_for_the_same_time(load, kokoro_in_two_parts):
    kokoro = downloaded(Kokoro)
    _, ((_, (expected, _)), _) = kokoro_in_two_parts
    (waveform,) = load(kokoro.file).run(None, kokoro.feed(PHONEMES))
    assert waveform.shape == expected.shape
    assert np.isfinite(waveform).all()


@pytest.fixture(scope="module")
def whisper():
    """The files of its encoder and of its decoder, which has an If for its first step."""
    names = ["onnx/encoder_model.onnx", "onnx/decoder_model_merged.onnx"]
    try:
        return [downloaded(hf_hub_download, "Xenova/whisper-tiny", name) for name in names]
    except HfHubHTTPError as error:
        if error.response.status_code not in (403, 404):
            raise
        pytest.skip("this mirror of Hugging Face lacks Xenova/whisper-tiny")


@cache
def whispers_tokenizer():
    return Tokenizer.from_file(downloaded(hf_hub_download, "openai/whisper-tiny", "tokenizer.json"))


def transcribe(encoder, decoder, waveform, rate):
    """The text, and the logits of each step."""
    tokenizer = whispers_tokenizer()
    samples = scipy.signal.resample_poly(waveform.ravel(), 16000, rate)
    features = transformers.WhisperFeatureExtractor()(samples, sampling_rate=16000).input_features
    (states,) = encoder.run(["last_hidden_state"], {"input_features": np.array(features)})
    prompt = ["startoftranscript", "en", "transcribe", "notimestamps"]
    tokens = [tokenizer.token_to_id(f"<|{each}|>") for each in prompt]
    names = [
        f"past_key_values.{layer}.{source}.{kind}"
        for layer in range(4)
        for source in ("decoder", "encoder")
        for kind in ("key", "value")
    ]
    past, logits = dict.fromkeys(names, np.zeros((1, 6, 0, 64), np.float32)), []
    while tokens[-1] != tokenizer.token_to_id("<|endoftext|>") and len(tokens) < 40:
        is_later = bool(logits)
        feed = {"input_ids": np.array([tokens[-1:] if is_later else tokens]), **past}
        feed |= {"encoder_hidden_states": states, "use_cache_branch": np.array([is_later])}
        wanted = ["logits", *(name.replace("past_key_values", "present") for name in names)]
        scores, *present = decoder.run(wanted, feed)
        for name, value in zip(names, present, strict=True):
            if ".decoder." in name or not is_later:
                past[name] = value
        logits.append(scores[0, -1])
        tokens.append(int(logits[-1].argmax()))
    return tokenizer.decode(tokens), np.array(logits)


def words(text):
    return re.findall(r"\w+", text.lower())


@each_way
def test_whisper_with_a_merged_decoder_writes_down_what_piper_says(load, whisper):
    piper = downloaded(Piper)
    sentence = "We walked to the station in the morning."
    (waveform,) = alone(piper.file).run(None, piper.feed(SENTENCES[sentence]))
    text, logits = transcribe(*map(load, whisper), waveform, piper.RATE)
    assert words(text) == words(sentence)
    assert distance(logits, transcribe(*map(alone, whisper), waveform, piper.RATE)[1]) < 1e-4


@pytest.fixture(scope="module", params=["plain", "quantized", "optimized"])
def minilm(request, tmp_path_factory):
    name = "model_quantized" if request.param == "quantized" else "model"
    file = downloaded(hf_hub_download, "Xenova/all-MiniLM-L6-v2", f"onnx/{name}.onnx")
    if request.param == "optimized":
        model = optimize_model(file, "bert", num_heads=12, hidden_size=384, opt_level=0)
        fused = Counter(node.op_type for node in model.nodes() if node.domain == "com.microsoft")
        assert fused == {
            "EmbedLayerNormalization": 1,
            "Attention": 6,
            "BiasGelu": 6,
            "SkipLayerNormalization": 12,
        }
        file = str(tmp_path_factory.mktemp("minilm") / "model.onnx")
        model.save_model_to_file(file)
    return request.param, file


@each_way
def test_minilm_gives_the_same_states(load, minilm):
    form, file = minilm
    tokenizer = Tokenizer.from_file(
        downloaded(hf_hub_download, "Xenova/all-MiniLM-L6-v2", "tokenizer.json")
    )
    tokenizer.enable_padding()
    feeds = []
    for texts in ([TEXT], list(SENTENCES)):
        rows = [(e.ids, e.attention_mask, e.type_ids) for e in tokenizer.encode_batch(texts)]
        names = ["input_ids", "attention_mask", "token_type_ids"]
        feeds.append(dict(zip(names, map(np.array, zip(*rows, strict=True)), strict=True)))
    # Dynamic quantization magnifies a difference in rounding from layer to layer.
    assert_agree(load(file), alone(file), feeds, 0.1 if form == "quantized" else 1e-4)


def renamed(name):
    """DETR's backbone is published with timm's names, and transformers' own ResNet has others."""
    for pattern, replacement in [
        (r"model\.conv1", "model.embedder.embedder.convolution"),
        (r"model\.bn1", "model.embedder.embedder.normalization"),
        (r"\.layer(\d)", lambda found: f".encoder.stages.{int(found[1]) - 1}.layers"),
        (r"\.conv(\d)", lambda found: f".layer.{int(found[1]) - 1}.convolution"),
        (r"\.bn(\d)", lambda found: f".layer.{int(found[1]) - 1}.normalization"),
        (r"downsample\.0", "shortcut.convolution"),
        (r"downsample\.1", "shortcut.normalization"),
    ]:
        name = re.sub(pattern, replacement, name)
    return name


class Detector(torch.nn.Module):
    """DETR, with boxes and scores in the form that NonMaxSuppression takes."""

    def __init__(self):
        super().__init__()
        backbone = transformers.ResNetConfig(out_features=["stage4"])
        config = transformers.DetrConfig(backbone_config=backbone, num_labels=91)
        file = downloaded(hf_hub_download, "facebook/detr-resnet-50", "model.safetensors")
        weights = {renamed(name): value for name, value in load_file(file).items()}
        self.model, loading = transformers.DetrForObjectDetection.from_pretrained(
            None, config=config, state_dict=weights, output_loading_info=True
        )
        assert not loading["missing_keys"]

    def forward(self, image):
        found = self.model(image)
        return found.pred_boxes, found.logits.softmax(-1)[..., :-1].transpose(1, 2)


SUPPRESSION = """
    <ir_version: 8, opset_import: ["": 17]>
    suppress (float[1, 100, 4] boxes, float[1, 91, 100] scores)
        => (int64[n] classes, float[n] confidences, float[n, 4] places)
        <int64[1] most = {20}, float[1] overlap = {0.5}, float[1] least = {0.5},
         int64 one = {1}, int64[2] image_and_box = {0, 2}> {
        kept = NonMaxSuppression<center_point_box = 1>(boxes, scores, most, overlap, least)
        classes = Gather<axis = 1>(kept, one)
        confidences = GatherND(scores, kept)
        rows = Gather<axis = 1>(kept, image_and_box)
        places = GatherND(boxes, rows)
    }
"""


def photo(pixels):
    small = skimage.transform.resize(pixels, (320, 384))
    normalized = (small - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    return normalized.transpose(2, 0, 1)[None].astype(np.float32, order="C")


@pytest.fixture(scope="module")
def detector(tmp_path_factory):
    file = tmp_path_factory.mktemp("detector") / "model.onnx"
    names = {"input_names": ["image"], "output_names": ["boxes", "scores"]}
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        example = (torch.zeros(1, 3, 320, 384),)
        torch.onnx.export(Detector().eval(), example, file, dynamo=False, opset_version=17, **names)
    links = [(name, name) for name in names["output_names"]]
    onnx.save(
        onnx.compose.merge_models(onnx.load(file), onnx.parser.parse_model(SUPPRESSION), links),
        file,
    )
    yield file
    file.unlink()


@each_way
def test_a_detector_with_suppression_in_its_graph_finds_the_same_things(load, detector):
    cat, cup = ({"image": photo(each())} for each in (skimage.data.chelsea, skimage.data.coffee))
    ours = load(detector)
    assert_agree(ours, alone(detector), [cat, cup])
    in_coco = {"cat": 17, "cup": 47}
    assert in_coco["cat"] in ours.run(None, cat)[0]
    assert in_coco["cup"] in ours.run(None, cup)[0]
