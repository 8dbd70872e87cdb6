"""Prints a line for each thing in the interface that a program may rely on."""

import ast
import inspect
import re
import subprocess
import sys
from pathlib import Path

import opweave as ow
import opweave.torch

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
        yield f"{result} {name}({re.sub(r' \w+(?=,|$)', '', parameters)})"


def parameters_of(function):
    """The names and defaults, in nanobind's first signature."""
    if not hasattr(function, "__nb_signature__"):
        return ""
    signature, _, defaults = function.__nb_signature__[0]
    signature = re.sub(r"\\(\d+)", lambda found: repr(defaults[int(found[1])]), signature)
    parameters = ast.parse(f"{signature}: ...").body[0].args
    for node in ast.walk(parameters):
        if isinstance(node, ast.arg):
            node.annotation = None
    return f"({ast.unparse(parameters)})"


def python_interface():
    public = [n for n, v in vars(ow).items() if n[0] != "_" and not inspect.ismodule(v)]
    for module, names in [(ow, sorted(public)), (opweave.torch, opweave.torch.__all__)]:
        for name in names:
            thing = getattr(module, name)
            yield f"{module.__name__}.{name}{parameters_of(thing)}"
            for member in sorted(vars(thing)) if inspect.isclass(thing) else []:
                parameters = parameters_of(vars(thing)[member])
                if member[0] != "_" or (member == "__init__" and parameters):
                    yield f"{module.__name__}.{name}.{member}{parameters}"


def flags(*command):
    described, _, below = output_of(PROGRAM, *command, "--help").partition("SUBCOMMANDS:")
    found = re.findall(r"^ {2,10}(?:-\w, +)?(--[\w-]+)", described, re.M)
    yield " ".join(["opweave", *command, *sorted(found)])
    for name in re.findall(r"^  (\w+)", below, re.M):
        yield from flags(*command, name)


def interface():
    return [*c_interface(), *python_interface(), *flags()]


if __name__ == "__main__":
    sys.stdout.write("\n".join(interface()) + "\n")
