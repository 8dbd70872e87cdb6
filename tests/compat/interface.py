"""Prints a line for each thing in the interface that the user docs show."""

import ast
import inspect
import re
import subprocess
import sys
from pathlib import Path

import opweave as ow
import opweave.onnx.backend
import opweave.onnxruntime
import opweave.torch
import opweave.typing
from opweave.torch.options import OWN

ROOT = Path(__file__).resolve().parents[2]
PROGRAM = Path(ow._native.__file__).with_name("_program").resolve()
LIBRARIES = PROGRAM.parents[1] / "lib"


def output_of(*command):
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def exported(library):
    """Demangled, without parameters."""
    listing = output_of("nm", "--dynamic", "--defined-only", "--demangle", LIBRARIES / library)
    symbols = [line.split(" ", 2)[1:] for line in listing.splitlines()]
    return {re.split(r"[(\[@]", name)[0] for kind, name in symbols if kind != "A"}


def c_interface():
    header = re.sub(r"/\*.*?\*/", "", (ROOT / "include/opweave/opweave.h").read_text(), flags=re.S)
    header = " ".join(re.sub(r"^#.*", "", header, flags=re.M).split())
    yield from re.findall(r"OW_\w+ = -?\d+", header)
    for result, name, parameters in re.findall(r"((?:const )?\w+\*?) (ow_\w+)\((.*?)\);", header):
        types = re.sub(r" \w+(?=,|$)", "", parameters)
        yield f"{result} {name}({types})"


def parameters_of(function):
    """The names and defaults. Of nanobind's signatures, the first."""
    if hasattr(function, "__nb_signature__"):
        signature, _, defaults = function.__nb_signature__[0]
        signature = re.sub(r"\\(\d+)", lambda found: repr(defaults[int(found[1])]), signature)
    elif inspect.isfunction(function) or inspect.ismethod(function):
        bare = [
            p.replace(annotation=p.empty) for p in inspect.signature(function).parameters.values()
        ]
        signature = f"def f{inspect.Signature(bare)}"
    else:
        return ""
    parameters = ast.parse(f"{signature}: ...").body[0].args
    for node in ast.walk(parameters):
        if isinstance(node, ast.arg):
            node.annotation = None
    return f"({ast.unparse(parameters)})"


def with_members(name, thing):
    yield name + parameters_of(thing)
    if not inspect.isclass(thing):
        return
    for member in sorted({*vars(thing), *getattr(thing, "__dataclass_fields__", ())}):
        value = getattr(thing, member, None)
        if member[0] != "_" or (member == "__init__" and hasattr(value, "__nb_signature__")):
            yield from with_members(f"{name}.{member}", value)


def python_interface():
    for module in (ow, opweave.onnx.backend, opweave.onnxruntime, opweave.torch, opweave.typing):
        for name in module.__all__:
            yield from with_members(f"{module.__name__}.{name}", getattr(module, name))


def names():
    for op in ow.operators():
        yield from (f"output {i} of {op.name}: {name}" for i, name in enumerate(op.outputs))
    yield from (f"counter {name}" for name in ow.stats())
    yield from (f"policy {name}" for name in ow.policy())
    yield from (f"backend option {name}={value}" for name, value in OWN.items())


def flags(*command):
    described, _, below = output_of(PROGRAM, *command, "--help").partition("SUBCOMMANDS:")
    found = re.findall(r"^ {2,10}(?:-\w, +)?(--[\w-]+)", described, re.M)
    yield " ".join(["opweave", *command, *sorted(found)])
    for name in re.findall(r"^  (\w+)", below, re.M):
        yield from flags(*command, name)


def interface():
    return [*c_interface(), *python_interface(), *names(), *flags()]


def name_in(line):
    """The last name before any parameters or value."""
    return re.findall(r"\w+", re.split(r"[(=]|\.__init__", line)[0])[-1]


def documented(lines):
    """Leaves out the Python names that no page, example or public header shows.

    The docs refer to ONNX's standard backend interface as a whole.
    """
    files = [ROOT / "README.md", *ROOT.glob("docs/*.md"), *ROOT.glob("examples/*.*")]
    text = "".join(file.read_text() for file in [*files, *ROOT.glob("include/**/*.h*")])
    shown = set(re.findall(r"\w+", text))
    is_python = re.compile(r"opweave\.(?!onnx\.backend)").match
    return [line for line in lines if not is_python(line) or name_in(line) in shown]


if __name__ == "__main__":
    sys.stdout.write("\n".join(documented(interface())) + "\n")
