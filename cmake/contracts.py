"""Writes each operator's contract, from the comments in the public headers, as a C++ table.

usage: contracts.py OUTPUT HEADER...

The headers are formatted by clang-format, so a declaration starts in the first column. A function's
contract has its own comment, those of the structs and enumerations that it names, and the comment
on its header's namespace. A function without a comment shares the last one in its paragraph of
declarations if it has the same options, or else the last `//` comment that stands alone.
"""

import json
import re
import sys
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

#: Every operator names these, and the manual explains them.
COMMON_TYPES = {"Array", "Output", "Epilogue", "Elementwise"}
WIDTH = 96


@dataclass
class Type:
    comment: str = ""
    #: A struct's fields as (name, type, comment). An enumeration's choices have no type.
    members: list[tuple[str, str, str]] = field(default_factory=list)
    is_enum: bool = False


@dataclass
class Function:
    comment: str
    declaration: str
    family_comment: str


def declarations(text: str) -> Iterator[tuple[str, str, str]]:
    """Each declaration with its own comment, and with the one that it would otherwise share."""
    own: list[str] = []
    shared = section = ""
    shared_options: list[str] = []
    code: list[str] = []
    for line in text.splitlines():
        if not code and line.startswith("//"):
            own.append(re.sub(r"^/+ ?", "", line))
        elif not code and (not line or line.startswith(("#", "}"))):
            section = "\n".join(own) or section
            own, shared = [], ""
        else:
            code.append(line)
            bare = re.sub(r"//.*", "", "\n".join(code)).rstrip()
            is_whole = bare.count("{") == bare.count("}") and bare.count("(") == bare.count(")")
            if bare.startswith("namespace") or (is_whole and bare.endswith((";", "}"))):
                options = re.findall(r"\w+Options", bare)
                if own or options != shared_options:
                    shared, shared_options = "\n".join(own), options
                yield "\n".join(code), "\n".join(own), shared or section
                own, code = [], []


def choices_in(body: str) -> Iterator[tuple[str, str, str]]:
    pattern = r"((?:\s*///(?!<).*\n)*)\s*(\w+)[^,\n]*,?[ ]*(?:///<(.*))?"
    for before, name, after in re.findall(pattern, body):
        yield name, "", " ".join(f"{before} {after}".replace("///", "").split())


class Headers:
    def __init__(self, paths: list[Path]) -> None:
        self.functions: dict[str, Function] = {}
        self.types: dict[str, Type] = {}
        self.aliases: dict[str, str] = {}
        for path in paths:
            self._read(path.read_text(encoding="utf-8"))

    def _read(self, text: str) -> None:
        family_comment = ""
        for code, own, shared in declarations(text):
            if code.startswith("namespace opweave"):
                family_comment = own
            elif alias := re.match(r"using (\w+) = (\w+)", code):
                self.aliases[alias[1]] = alias[2]
            elif not self._add_type(code, own) and (name := re.match(r"[^(){}=]*?(\w+)\(", code)):
                self.functions.setdefault(name[1], Function(own or shared, code, family_comment))

    def _add_type(self, code: str, comment: str, scope: str = "") -> bool:
        pattern = r"(?:template <.*?>\s*)?(struct|enum class|class) (\w+)[^{]*\{(.*)\};"
        if not (found := re.match(pattern, code, re.S)):
            return False
        kind, name, body = found.groups()
        added = self.types[scope + name] = Type(comment, is_enum=kind == "enum class")
        if added.is_enum:
            added.members += choices_in(body)
        elif kind == "struct":
            for member, own, _ in declarations(textwrap.dedent(body)):
                if self._add_type(member, own, f"{name}::"):
                    continue
                if parts := re.match(r"([^(=]*?) (\w+)(?: =[^;]*)?;(?: *///< (.*))?", member):
                    added.members.append((parts[2], parts[1], own or parts[3] or ""))
        return True

    def _types_in(self, code: str, scope: str = "") -> Iterator[str]:
        for word in re.findall(r"\b[A-Z]\w+", code):
            name = f"{scope}::{word}" if f"{scope}::{word}" in self.types else word
            name = self.aliases.get(name, name)
            if name in self.types and name not in COMMON_TYPES:
                yield name

    def _describe_field(self, owner: str, name: str, code: str, comment: str) -> list[str]:
        """A paragraph for the field, and one for each of its choices that has a comment."""
        enums = [self.types[n] for n in self._types_in(code, owner) if self.types[n].is_enum]
        choices = [choice for enum in enums for choice in enum.members]
        listed = f"One of {', '.join(repr(c[0]) for c in choices)}." if choices else ""
        said = " ".join(" ".join([listed, comment, *(enum.comment for enum in enums)]).split())
        lines = [wrapped(f"{name}: {said}", 4)] if said else []
        return lines + [wrapped(f"'{each}': {note}", 8) for each, _, note in choices if note]

    def _describe_structs(self, code: str, seen: set[str]) -> Iterator[str]:
        for name in self._types_in(code):
            struct = self.types[name]
            if name in seen or struct.is_enum:
                continue
            seen.add(name)
            comment = struct.comment.replace("One T ", "One array ")
            lines = [textwrap.indent(comment, "    ")] if comment else []
            for member in struct.members:
                lines += self._describe_field(name, *member)
            # Python has no such structs: their fields are its parameters and outputs.
            fields = ", ".join(member[0] for member in struct.members)
            if lines:
                yield "\n".join(
                    ["Options:" if name.endswith("Options") else f"({fields}):", *lines]
                )
            for _, member_code, _ in struct.members:
                yield from self._describe_structs(member_code, seen)

    def contract(self, name: str) -> str:
        function = self.functions[name]
        saving = self.functions.get(f"{name}_saving", function)
        forward = self.functions.get(name.removesuffix("_backward"), function)
        is_backward = forward is not function
        parts = [] if is_backward and function.comment == forward.comment else [function.comment]
        if is_backward and forward.comment:
            parts.append(headed(f"Of {name.removesuffix('_backward')}:", forward.comment))
        if saving.comment not in ("", function.comment):
            parts.append(headed("With saved=True:", saving.comment))
        parts += self._describe_structs(function.declaration + saving.declaration, set())
        if function.family_comment:
            parts.append(headed("Of this family of operators:", function.family_comment))
        return "\n\n".join(part for part in parts if part)


def wrapped(text: str, indent: int) -> str:
    return textwrap.fill(
        text, WIDTH, initial_indent=" " * indent, subsequent_indent=" " * (indent + 4)
    )


def headed(heading: str, text: str) -> str:
    return f"{heading}\n{textwrap.indent(text, '    ')}"


def main(output: Path, *paths: Path) -> None:
    headers = Headers(list(paths))
    rows = [
        f'{{"{name}", {json.dumps(headers.contract(name), ensure_ascii=False)}}},\n'
        for name in sorted(headers.functions)
    ]
    table = "".join(rows)
    # An unchanged table keeps its time, so that nothing is compiled again.
    if not output.exists() or output.read_text(encoding="utf-8") != table:
        output.parent.mkdir(parents=True, exist_ok=True)
        output.write_text(table, encoding="utf-8")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
