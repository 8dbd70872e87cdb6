"""The cases of tests/cases, in float64 for each operator that takes it."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import yaml

import opweave as ow

OPERATORS = {op.name: op for op in ow.operators()}
INTEGERS = {"s8": np.int8, "u8": np.uint8, "i32": np.int32, "i64": np.int64, "bool": np.bool_}


def generate(spec, default_dtype, random, floats):
    if spec is None:
        return None
    spec = spec if isinstance(spec, dict) else {"shape": spec}
    shape, name = spec["shape"], spec.get("dtype", default_dtype)
    dtype = INTEGERS.get(name, floats)
    if "data" in spec:
        values = np.resize(np.array(spec["data"], np.float64), shape)
    elif name in INTEGERS:
        low, high = spec.get("range", {"bool": (0, 1), "u8": (0, 200)}.get(name, (-100, 100)))
        values = random.integers(low, high, shape, endpoint=True)
    else:
        values = random.uniform(*spec.get("range", (-2, 2)), shape)
    values = np.asarray(values).astype(dtype)
    if spec.get("special") and name not in INTEGERS:
        values.flat[random.choice(values.size, 3, replace=False)] = [np.inf, -np.inf, np.nan]
    return values


@dataclass
class Case:
    op: str
    name: str
    spec: dict

    def __str__(self):
        return f"{self.op}/{self.name}"

    @property
    def dtype(self):
        first = self.spec.get("dtypes", ["f32"])[0]
        return first if first in INTEGERS else "f64"

    @property
    def options(self):
        defaults = OPERATORS[self.op].options
        given = {"dtype": self.dtype} if "dtype" in defaults and "inputs" not in self.spec else {}
        return defaults | given | self.spec.get("options", {})

    @property
    def has_backward(self):
        wanted = self.spec.get("backward", True) and self.dtype == "f64"
        return wanted and f"{self.op}_backward" in OPERATORS

    def inputs(self):
        """By name. A list of many inputs is one value."""
        random = np.random.default_rng(1)
        floats = np.float32 if "quantize" in self.op else np.float64
        values = [generate(s, self.dtype, random, floats) for s in self.spec.get("inputs", [])]
        names = OPERATORS[self.op].inputs
        if OPERATORS[self.op].variadic:
            values[len(names) - 1 :] = [values[len(names) - 1 :]]
        return dict(zip(names, values + [None] * (len(names) - len(values)), strict=True))


def load():
    for path in sorted((Path(__file__).parents[1] / "cases").glob("*.yaml")):
        for ops, group in yaml.safe_load(path.read_text()).items():
            for op in ops.split():
                for name, spec in group.items():
                    if not spec.get("benchmark") and "epilogue" not in spec:
                        yield Case(op, name, spec)


CASES = list(load())
