"""What PyTorch computes for each forward operator.

Each module has functions named after operators, or a dict of them named OPERATORS. They get the
operator's inputs and options as keywords, and return a tensor or a tuple with one for each output.
"""

import importlib
import pkgutil


def find(op):
    for entry in pkgutil.iter_modules(__path__):
        module = importlib.import_module(f"peers.{entry.name}")
        if function := getattr(module, "OPERATORS", {}).get(op):
            return function
        if getattr(function := getattr(module, op, None), "__module__", None) == module.__name__:
            return function
    return None


def per_axis(values, count):
    values = [values] if isinstance(values, int) else list(values)
    return values * count if len(values) == 1 else values
