"""Finds the passage that answers a question, with fastembed on opweave's execution provider.

usage: ./dev run python examples/embed.py [QUESTION]
"""

import sys

import numpy as np
from fastembed import TextEmbedding
from fastembed.common.model_description import ModelSource, PoolingType
from huggingface_hub import snapshot_download

import opweave.onnxruntime

MODEL = "Xenova/all-MiniLM-L6-v2"
PASSAGES = [
    "Air scatters blue light more than red light.",
    "Bread rises because yeast gives off carbon dioxide.",
    "The moon's gravity causes the tides.",
]
TextEmbedding.add_custom_model(MODEL, PoolingType.MEAN, True, ModelSource(hf=MODEL), dim=384)


def embedder(provider: str) -> TextEmbedding:
    folder = snapshot_download(MODEL, allow_patterns=["*.json", "onnx/model.onnx"])
    return TextEmbedding(MODEL, specific_model_path=folder, providers=[provider])


if __name__ == "__main__":
    model = embedder(opweave.onnxruntime.register())
    print(opweave.onnxruntime.report())
    question, *passages = model.embed([" ".join(sys.argv[1:]) or "Why is the sky blue?", *PASSAGES])
    print(PASSAGES[np.argmax(np.dot(passages, question))])
