"""Running the opweave program and scripts in processes of their own."""

import json
import os
import subprocess
import sys
import textwrap
from pathlib import Path

import opweave as ow

PROGRAM = Path(ow._native.__file__).parents[2] / "bin" / "opweave"

# Convolutions of ones over the given widths, each checked exactly; prints the counters.
CONVOLVE = """
import json
import numpy as np
import opweave as ow

def convolve(widths, **policy):
    weights = ow.freeze(np.ones((32, 32, 3, 3), np.float32))
    with ow.Context(threads=1, tune_budget=0.002, winograd=False, **policy):
        for width in widths:
            y = ow.conv(np.ones((1, 32, 12, 12 + width), np.float32), weights)
            assert (y.numpy() == 288).all()
        print(json.dumps(ow.stats()), flush=True)
"""


def start(script, **environment):
    return subprocess.Popen(
        [sys.executable, "-c", CONVOLVE + textwrap.dedent(script)],
        env=os.environ | {name: str(value) for name, value in environment.items()},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def finish(process):
    """What a script that must succeed printed: its JSON, and its standard error."""
    output, errors = process.communicate(timeout=600)
    assert process.returncode == 0, errors
    return json.loads(output), errors


def run(script, **environment):
    return finish(start(script, **environment))


def opweave(*arguments, status=0):
    """The program's JSON."""
    done = subprocess.run([PROGRAM, *arguments, "--json"], capture_output=True, text=True)
    assert done.returncode == status, done.stdout + done.stderr
    return json.loads(done.stdout)
