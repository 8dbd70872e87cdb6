"""The models of the streams, as ONNX files with dynamic axes. Importing this loads PyTorch."""

import warnings
from pathlib import Path
from typing import Any

import torch
import transformers
from huggingface_hub import hf_hub_download, snapshot_download
from torch import nn

from models import build

DECODER = "HuggingFaceTB/SmolLM2-135M-Instruct"
ANY = torch.export.Dim.DYNAMIC


def minilm(name: str) -> Path:
    return Path(hf_hub_download("Xenova/all-MiniLM-L6-v2", f"onnx/{name}.onnx"))


def speech(name: str) -> tuple[Path, list[dict[str, Any]]]:
    """The file of piper's voice or of Kokoro, and its inputs for sentences of different lengths."""
    from speech import Kokoro, Piper, new_sentences

    model, count = (Piper(), 64) if name == "piper" else (Kokoro(), 16)
    return model.file, [model.feed(each) for each in new_sentences(count)]


def _decoders_folder() -> str:
    files = ["config.json", "generation_config.json", "model.safetensors"]
    return str(snapshot_download(DECODER, allow_patterns=files))


def decoder() -> Any:
    kind = transformers.AutoModelForCausalLM
    return kind.from_pretrained(_decoders_folder(), dtype=torch.float32).eval()


def cache_of_decoder() -> tuple[int, int, int]:
    """The number of its cache's arrays, and the heads and the width of each."""
    config = transformers.AutoConfig.from_pretrained(_decoders_folder())
    return 2 * config.num_hidden_layers, config.num_key_value_heads, config.head_dim


class WithPast(nn.Module):  # type: ignore[misc]
    """A decoder that takes and gives its cache as a list: each layer's keys, then its values."""

    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, ids: torch.Tensor, mask: torch.Tensor, past: list[torch.Tensor]) -> Any:
        cache = transformers.DynamicCache(zip(past[::2], past[1::2], strict=True))
        logits = self.model(ids, attention_mask=mask, past_key_values=cache).logits
        return logits, *[x for layer in cache.layers for x in (layer.keys, layer.values)]


def _export(model: nn.Module, inputs: Any, names: list[str], axes: Any, file: Path) -> None:
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        torch.onnx.export(
            model.eval(), inputs, file, input_names=names, dynamic_shapes=axes, verbose=False
        )


def decoder_with_past(folder: Path) -> Path:
    file = folder / "decoder_with_past.onnx"
    if not file.exists():
        arrays, heads, width = cache_of_decoder()
        past = [torch.zeros(1, heads, 5, width) for _ in range(arrays)]
        inputs = torch.ones(1, 3, dtype=torch.int64), torch.ones(1, 8, dtype=torch.int64), past
        names = ["input_ids", "attention_mask", *[f"past.{i}" for i in range(len(past))]]
        length = torch.export.Dim("past")
        _export(
            WithPast(decoder()),
            inputs,
            names,
            ({1: ANY}, {1: ANY}, [{2: length}] * len(past)),
            file,
        )
    return file


def resnet50(folder: Path) -> Path:
    file = folder / "resnet50_of_any_size.onnx"
    if not file.exists():
        model, inputs = build("resnet50")
        _export(model, inputs, ["images"], ({2: ANY, 3: ANY},), file)
    return file
