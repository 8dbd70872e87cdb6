"""torch.compile with opweave against Inductor and eager PyTorch, on two threads.

Inference is frozen. A training step is forward, backward and fused AdamW, with dropout on.
"""

import argparse
import tempfile

from race import race
from torch_entrants import torch_entrants

INFERENCE = ["resnet50", "mobilenet_v2", "bert"]
TRAINING = ["resnet50-16", "bert-8"]


def compare(entry: str, trains: bool, arguments: argparse.Namespace) -> None:
    backends = ["opweave"] if arguments.no_inductor else ["opweave", "inductor"]
    with tempfile.TemporaryDirectory() as caches:
        entrants = torch_entrants(entry, backends, trains, caches)
        # Each draws its own dropout masks, so the losses agree only roughly.
        results = race(entrants, arguments.rounds, tolerance=2e-2 if trains else 1e-4)
    ratio = results.ratio("opweave", *[n for n in entrants if "eager" in n])
    print(f"\n{entry}, {'a training step' if trains else 'inference'}\n{results.table()}")
    print(f"speed over eager at its best: {ratio}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--infer", nargs="*", default=INFERENCE, metavar="MODEL[-BATCH[-SIZE]]")
    parser.add_argument("--train", nargs="*", default=TRAINING, metavar="MODEL[-BATCH[-SIZE]]")
    parser.add_argument("--rounds", type=int, default=10)
    parser.add_argument("--no-inductor", action="store_true")
    given = parser.parse_args()
    for name in given.infer:
        compare(name, False, given)
    for name in given.train:
        compare(name, True, given)
