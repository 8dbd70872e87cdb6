"""Answers a question with a language model that onnxruntime-genai's builder wrote.

usage: ./dev run python examples/generate.py FOLDER [QUESTION]

docs/language-models.md has the command that builds such a folder.
"""

import json
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from transformers import AutoTokenizer

import opweave as ow


def generate(folder: Path, prompt: list[int], capacity: int = 512) -> Iterator[int]:
    """The likeliest next tokens, until the answer ends or the cache is full."""
    model = json.loads((folder / "genai_config.json").read_text())["model"]
    decoder = model["decoder"]
    layers = range(decoder["num_hidden_layers"])
    names = [f"{layer}.{kind}" for layer in layers for kind in ("key", "value")]
    state = {f"present.{name}": f"past_key_values.{name}" for name in names}
    engine = ow.compile(folder / "model.onnx", state=state)

    # The caches and the mask keep their shapes, so one program serves every step after the prompt.
    shape = (1, decoder["num_key_value_heads"], capacity, decoder["head_size"])
    caches = {name: ow.zeros(shape, engine.inputs[name][0]) for name in state.values()}
    mask = np.zeros((1, capacity), np.int64)
    tokens, length = prompt, len(prompt)
    while length <= capacity:
        mask[0, :length] = 1
        logits = engine.run({"input_ids": np.array([tokens]), "attention_mask": mask, **caches})[0]
        tokens, length = [int(logits.numpy()[0, -1].argmax())], length + 1
        if tokens[0] in np.atleast_1d(model["eos_token_id"]):
            return
        yield tokens[0]


if __name__ == "__main__":
    tokenizer = AutoTokenizer.from_pretrained(sys.argv[1])
    chat = [{"role": "user", "content": " ".join(sys.argv[2:]) or "Why is the sky blue?"}]
    ids = tokenizer.apply_chat_template(chat, add_generation_prompt=True)["input_ids"]
    print(tokenizer.decode(list(generate(Path(sys.argv[1]), ids))))
