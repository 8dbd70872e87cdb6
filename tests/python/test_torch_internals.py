"""PyTorch's private interfaces are used in one file, which says clearly when one has changed."""

import ast
import re
from pathlib import Path

import pytest

import opweave as ow
from opweave.torch import internals
from processes import run

PACKAGE = Path(ow.__file__).resolve().parent
INTERNALS = PACKAGE / "torch" / "internals.py"
#: Private interfaces whose names do not start with an underscore, or look like Python's own.
UNMARKED = {
    *("experimental", "py_kernels", "fake_mode", "shape_env", "pytype", "expr"),
    "__tensor_flatten__",
}


def is_private(name):
    return name in UNMARKED or (name.startswith("_") and not name.endswith("__"))


def private_uses(source):
    """The private names that a module imports from PyTorch, or reads of objects not its own."""
    nodes = list(ast.walk(ast.parse(source)))
    attributes = [(x.value, x.attr) for x in nodes if isinstance(x, ast.Attribute)]
    own = {name for owner, name in attributes if ast.unparse(owner) == "self"}
    names = []
    for node in nodes:
        if isinstance(node, ast.Import | ast.ImportFrom):
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            paths = [f"{prefix}{alias.name}".split(".") for alias in node.names]
            names += [part for path in paths if path[0] == "torch" for part in path]
        elif isinstance(node, ast.Call) and ast.unparse(node.func).endswith("attr"):
            if len(node.args) > 1 and isinstance(node.args[1], ast.Constant):
                attributes.append((node.args[0], node.args[1].value))
        elif isinstance(node, ast.Constant) and re.fullmatch(r"torch\.[\w.]+", str(node.value)):
            names += node.value.split(".")
    for owner, name in attributes:
        holder = ast.unparse(owner)
        if holder not in ("aten", "ow") and (name not in own or holder.startswith("torch")):
            names.append(name)
    return sorted(filter(is_private, names))


def test_only_one_file_uses_private_interfaces():
    sources = {path: path.read_text() for path in PACKAGE.rglob("*.py")}
    found = {path: private_uses(text) for path, text in sources.items() if "torch" in text}
    assert found.pop(INTERNALS)
    assert {path: names for path, names in found.items() if names} == {}


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("import torch._dynamo", ["_dynamo"]),
        ("from torch import _C", ["_C"]),
        ("from torch.fx.experimental.symbolic_shapes import sym_eq", ["experimental"]),
        ("torch._C._to_dlpack(x)", ["_C", "_to_dlpack"]),
        ("self.tensor._version", ["_version"]),
        ("aten._softmax.default._schema", ["_schema"]),
        ("size.node.expr", ["expr"]),
        ("getattr(node, '_erased', False)", ["_erased"]),
        ("import_module('torch._decomp')", ["_decomp"]),
        ("aten._softmax, torch.__version__, self._lock, other._lock", []),
    ],
)
def test_the_scan_finds_each_kind_of_use(source, expected):
    assert private_uses(source) == expected


#: For each change to PyTorch, as the source of a context manager, what the error must say.
CHANGES = {
    "patch('torch.__version__', '2.6.0+cpu')": "it is too old",
    "patch('torch.__version__', '1.13.1')": "it is too old",
    "without(torch._C, '_to_dlpack')": "torch._C._to_dlpack is missing",
    "without(torch._ops.OpOverload, '_can_decompose')": "OpOverload._can_decompose is missing",
    "without(torch.autograd.forward_ad, '_current_level')": "forward_ad._current_level is missing",
    "without_module('torch._decomp')": "torch._decomp.get_decompositions is missing",
    "patch('torch._functorch.partitioners.default_partition', lambda joint, inputs: None)": (
        "torch._functorch.partitioners.default_partition has changed"
    ),
    "patch.object(torch.ops, 'aten', AtenWithout('_safe_softmax'))": (
        "aten._safe_softmax is missing"
    ),
}
#: Each import of PyTorch takes seconds, so one process tries every change. Python forgets a module
#: whose import failed, so each try imports the backend again.
TRY_CHANGES = """
    import os, sys
    from contextlib import contextmanager
    from unittest.mock import patch
    import torch, torch._dynamo, torch._dynamo.backends.common

    @contextmanager
    def without(owner, name):
        original = getattr(owner, name)
        delattr(owner, name)
        yield
        setattr(owner, name, original)

    @contextmanager
    def without_module(name):
        module, sys.modules[name] = sys.modules[name], None
        with without(torch, name.removeprefix("torch.")):
            yield
        sys.modules[name] = module

    class AtenWithout:
        def __init__(self, *names):
            self.names, self.aten = names, torch.ops.aten

        def __getattr__(self, name):
            if name in self.names:
                raise AttributeError(name)
            return getattr(self.aten, name)

    errors = {}
    for change in os.environ["CHANGES"].splitlines():
        with eval(change):
            try:
                torch.compile(torch.relu, backend="opweave")
            except ow.Error as error:
                errors[change] = [error.code, str(error), str(torch.__version__)]

    seen = {}
    torch.ops.aten = AtenWithout("_fused_rms_norm", "_fused_rms_norm_backward")
    from opweave.torch import operators, tf32

    for conv, matmul in ((True, False), (False, True)):
        torch.backends.cudnn.allow_tf32, torch.backends.cuda.matmul.allow_tf32 = conv, matmul
        seen["conv" if conv else "matmul"] = tf32.those_set(("conv", "matmul"))
    print(json.dumps({"errors": errors, "operators": operators(), "tf32": seen}))
"""


@pytest.fixture(scope="module")
def outcome():
    return run(TRY_CHANGES, CHANGES="\n".join(CHANGES))[0]


@pytest.mark.parametrize("change", CHANGES)
def test_the_error_names_the_change_the_version_and_the_supported_range(change, outcome):
    code, message, version = outcome["errors"][change]
    assert code == "unsupported"
    assert CHANGES[change] in message
    assert f"cannot use PyTorch {version}:" in message
    assert f"supports PyTorch {internals.OLDEST} to {internals.NEWEST}" in message


def test_an_operator_that_an_old_version_lacks_has_no_converter(outcome):
    assert "aten._fused_rms_norm" not in outcome["operators"]
    assert "aten._safe_softmax" in outcome["operators"]


def test_a_shell_script_can_read_the_supported_range():
    found = re.findall(r'^(?:OLDEST|NEWEST) = "(.*)"$', INTERNALS.read_text(), re.MULTILINE)
    assert found == [internals.OLDEST, internals.NEWEST]


def test_the_tf32_flags_are_read_without_a_gpu(outcome):
    assert outcome["tf32"] == {"conv": ["conv"], "matmul": ["matmul"]}
