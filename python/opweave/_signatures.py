"""Gives the native functions what `help`, `inspect.signature` and `pickle` look for.

nanobind's functions hold their signature only as text, and take no new attributes.
"""

import ast
import functools
import inspect
import re
from collections.abc import Mapping
from typing import Any

from opweave import _native

_Kind = inspect.Parameter


class _Annotation(str):
    """A type as text, which a signature shows without quotes."""

    def __repr__(self) -> str:
        return str(self)


def _annotation(node: ast.expr | None) -> Any:
    if node is None:
        return inspect.Parameter.empty
    # `saved` has an overload for each of its values.
    text = ast.unparse(node).replace("typing.Literal[False]", "bool")
    return _Annotation(re.sub(r"\b(?:[a-z_]+\.)+", "", text))


def _parse(text: str, defaults: tuple[Any, ...] | None) -> inspect.Signature:
    """Reads nanobind's `def f(x: int = \\0) -> int`, whose numbers are places in `defaults`."""
    source = re.sub(r"\\=?(\d+)", r"defaults[\1]", text)
    function = ast.parse(f"{source}: ...").body[0]
    assert isinstance(function, ast.FunctionDef)
    given = function.args

    def parameter(node: ast.arg, kind: Any, default: ast.expr | None = None) -> inspect.Parameter:
        if isinstance(default, ast.Subscript) and defaults is not None:
            value = defaults[ast.literal_eval(default.slice)]
        else:
            value = inspect.Parameter.empty if default is None else ast.literal_eval(default)
        return inspect.Parameter(
            node.arg, kind, default=value, annotation=_annotation(node.annotation)
        )

    positional = [
        *((node, _Kind.POSITIONAL_ONLY) for node in given.posonlyargs),
        *((node, _Kind.POSITIONAL_OR_KEYWORD) for node in given.args),
    ]
    padded = [*[None] * (len(positional) - len(given.defaults)), *given.defaults]
    parameters = [parameter(*each, d) for each, d in zip(positional, padded, strict=True)]
    if given.vararg:
        parameters.append(parameter(given.vararg, _Kind.VAR_POSITIONAL))
    for node, default in zip(given.kwonlyargs, given.kw_defaults, strict=True):
        parameters.append(parameter(node, _Kind.KEYWORD_ONLY, default))
    if given.kwarg:
        parameters.append(parameter(given.kwarg, _Kind.VAR_KEYWORD))
    return inspect.Signature(parameters, return_annotation=_annotation(function.returns))


class Function(staticmethod):  # type: ignore[type-arg]
    # Calling a staticmethod runs no Python code, and `help` takes one for a function.

    def __init__(self, native: Any) -> None:
        super().__init__(native)
        self.__nb_signature__ = native.__nb_signature__
        self.__module__ = "opweave"
        self.__doc__ = native.__nb_signature__[0][1]

    @functools.cached_property
    def __signature__(self) -> inspect.Signature:
        text, _, defaults = self.__nb_signature__[0]
        return _parse(text, defaults)

    def __reduce__(self) -> str:
        return self.__name__

    def __repr__(self) -> str:
        return f"<function opweave.{self.__name__}>"


def with_signatures(names: Mapping[str, Any]) -> dict[str, Function]:
    """A Function for each native function among `names`."""
    native_type = type(_native.operators)
    return {name: Function(value) for name, value in names.items() if type(value) is native_type}
