"""`help` and `inspect.signature` give each operator's parameters, and its header's contract."""

import inspect
import pickle
import pydoc
import re
from pathlib import Path

import opweave as ow

HEADERS = Path(__file__).parents[2] / "include/opweave/ops"


def words(text):
    return " ".join(text.replace("///", "").split())


def test_every_operator_has_its_real_signature():
    for op in ow.operators():
        parameters = inspect.signature(getattr(ow, op.name)).parameters
        assert {*op.inputs, *op.options, "out", "accumulate"} <= set(parameters)
        for name, default in op.options.items():
            shown = parameters[name].default
            assert default in (shown, (shown,)) or shown is ...


def test_a_call_by_the_signature_is_the_plain_call():
    x = ow.array([[1.0, 2.0], [3.0, 5.0]])
    call = inspect.signature(ow.layer_norm).bind(x, axis=0)
    call.apply_defaults()
    assert ow.layer_norm(*call.args, **call.kwargs).tolist() == ow.layer_norm(x, axis=0).tolist()


def test_every_other_function_has_a_signature_too():
    functions = [f for name in ow.__all__ if inspect.isroutine(f := getattr(ow, name))]
    assert len(functions) > len(ow.operators())
    for function in functions:
        assert list(inspect.signature(function).parameters) != ["args", "kwargs"]
        assert pickle.loads(pickle.dumps(function)) is function
    assert inspect.signature(ow.zeros).parameters["dtype"].default == "f32"


def test_a_docstring_has_the_comment_of_the_declaration():
    names = {op.name for op in ow.operators()}
    text = "".join(header.read_text() for header in HEADERS.glob("*.hpp"))
    found = re.findall(r"^((?:///.*\n)+)[\w<>:]+ (\w+)\(", text, re.M)
    commented = [(name, comment) for comment, name in found if name in names]
    assert len(commented) > 100
    assert [
        n for n, comment in commented if words(comment) not in words(getattr(ow, n).__doc__)
    ] == []


def test_help_shows_shared_comments_options_and_choices():
    def shown(function):
        return words(pydoc.render_doc(function, renderer=pydoc.plaintext))

    assert "x: ArrayLike | float, axis: int = -1, *, out:" in shown(ow.softmax)
    assert "NaN if any element is NaN." in shown(ow.max)
    assert "keep_dims: Keeps the reduced axes" in shown(ow.max)
    assert "so sums and products of integers wrap around" in shown(ow.max)
    assert "One of 'constant', 'reflect'" in shown(ow.pad)
    assert "'replicate': 1 1." in shown(ow.pad)
    assert "With saved=True: `mean` and `rstd`" in shown(ow.layer_norm)
    assert "Of relu: `max(x, 0)`" in shown(ow.relu_backward)
    assert "Ties share" in shown(ow.max_backward)
    assert "Ties share" not in shown(ow.variance_backward)
