"""Three models of transformers at full width on the dry emulated GPU, as a user compiles them."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import torch
import transformers


def _on_gpu(kind, config, dtype, trains):
    """The weights have no values, which a dry run never reads."""
    with torch.device("meta"):
        model = kind(config)
    return model.to(dtype).to_empty(device="cuda").train(trains)


def tokens(*shape):
    return torch.zeros(shape, dtype=torch.int64, device="cuda")


def _compiled(model, options):
    return torch.compile(model, backend="opweave", fullgraph=True, options=options)


def _step(model, options, inputs):
    """One forward pass, and in training the backward pass of the first output."""
    fast = _compiled(model, options)

    def step():
        with torch.set_grad_enabled(model.training):
            result = fast(**inputs)[0]
        if model.training:
            model.zero_grad()
            result.backward(torch.empty_like(result))

    return step


def resnet(trains, dtype, is_deep, options):
    # The second block of a stage has the shapes of all later ones.
    depths = [3, 4, 6, 3] if is_deep else [2, 2, 2, 2]
    config = transformers.ResNetConfig(depths=depths, num_labels=1000)
    model = _on_gpu(transformers.ResNetForImageClassification, config, dtype, trains)
    images = torch.empty(64, 3, 224, 224, dtype=dtype, device="cuda")
    return _step(model, options, {"pixel_values": images})


def bert(trains, dtype, is_deep, options):
    config = transformers.BertConfig(num_hidden_layers=12 if is_deep else 2)
    model = _on_gpu(transformers.BertModel, config, dtype, trains)
    return _step(model, options, {"input_ids": tokens(16, 512), "attention_mask": tokens(16, 512)})


def llama_model(trains, dtype, is_deep):
    """With the sizes of Llama 3 8B."""
    config = transformers.LlamaConfig(
        vocab_size=128256,
        hidden_size=4096,
        intermediate_size=14336,
        num_attention_heads=32,
        num_key_value_heads=8,
        max_position_embeddings=8192,
        num_hidden_layers=32 if is_deep else 2,
    )
    return _on_gpu(transformers.LlamaForCausalLM, config, dtype, trains)


def llama(trains, dtype, is_deep, options):
    model = llama_model(trains, dtype, is_deep)
    return _step(model, options, {"input_ids": tokens(1, 2048), "use_cache": False})


CACHE_LENGTH = 4096


def llama_with_cache(count, dtype, is_deep, options):
    """Each step adds so many tokens to a static cache."""
    model = llama_model(False, dtype, is_deep)
    cache = transformers.StaticCache(model.config, max_cache_len=CACHE_LENGTH)
    cache.early_initialization(1, 8, 128, dtype, torch.device("cuda", 0))
    inputs = {"input_ids": tokens(1, count), "past_key_values": cache, "logits_to_keep": 1}
    return _step(model, options, inputs)


@dataclass(frozen=True)
class Workload:
    model: str
    task: str
    #: Takes a dtype, whether to have every layer, and the backend's options. Gives one step.
    make: Callable[..., Callable[[], None]]


WORKLOADS = {
    "resnet-inference": Workload("ResNet-50", "inference", partial(resnet, False)),
    "resnet-training": Workload("ResNet-50", "training", partial(resnet, True)),
    "bert-inference": Workload("BERT-base", "inference", partial(bert, False)),
    "bert-training": Workload("BERT-base", "training", partial(bert, True)),
    "llama-prefill": Workload("Llama 3 8B", "prefill", partial(llama_with_cache, 2048)),
    "llama-decoding": Workload("Llama 3 8B", "decoding", partial(llama_with_cache, 1)),
    "llama-training": Workload("Llama 3 8B", "training", partial(llama, True)),
}
