"""Published models that speak, and their inputs for sentences in the phonetic alphabet."""

# ruff: noqa: RUF001

import json
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download

#: Sentences, and model-written transcriptions of them.
SENTENCES = {
    "The quick brown fox jumps over the lazy dog.": (
        "ðə kwˈɪk bɹˈaʊn fˈɑːks dʒˈʌmps ˌoʊvɚ ðə lˈeɪzi dˈɑːɡ."
    ),
    "Please open the window.": "plˈiːz ˈoʊpən ðə wˈɪndoʊ.",
    "We walked to the station in the morning.": "wiː wˈɔːkt tə ðə stˈeɪʃən ɪnðə mˈɔːɹnɪŋ.",
}


def new_sentences(count):
    """Three to sixteen of those words in a random order. No two have the same length."""
    words = [word.strip(".") for each in SENTENCES.values() for word in each.split()]
    random, by_length = np.random.default_rng(0), {}
    while len(by_length) < count:
        sentence = " ".join(random.choice(words, random.integers(3, 17))) + "."
        by_length.setdefault(len(sentence), sentence)
    return list(by_length.values())


class Piper:
    RATE = 22050

    def __init__(self):
        name = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
        self.file = Path(hf_hub_download("rhasspy/piper-voices", name))
        settings = Path(hf_hub_download("rhasspy/piper-voices", f"{name}.json"))
        self.ids = json.loads(settings.read_bytes())["phoneme_id_map"]

    def feed(self, phonemes, noise=0):
        """Without noise, every runtime gives the same waveform."""
        ids = [self.ids[each][0] for each in "_".join(f"^{phonemes}$")]
        scales = np.array([noise, 1, noise / 2], np.float32)
        return {"input": np.array([ids]), "input_lengths": np.array([len(ids)]), "scales": scales}


class Kokoro:
    RATE = 24000

    def __init__(self):
        name = "onnx-community/Kokoro-82M-v1.0-ONNX"
        self.file = Path(hf_hub_download(name, "onnx/model.onnx"))
        tokenizer = json.loads(Path(hf_hub_download(name, "tokenizer.json")).read_bytes())
        self.ids = tokenizer["model"]["vocab"]

    def feed(self, phonemes):
        """Its voice is the neutral one, whose style is zero."""
        return {
            "input_ids": np.array([[self.ids[each] for each in f"${phonemes}$"]]),
            "style": np.zeros((1, 256), np.float32),
            "speed": np.ones(1, np.float32),
        }
