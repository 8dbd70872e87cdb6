"""Writes docs/contracts.md, the reference of each operator's contract.

The contracts are the comments in the public headers, as cmake/contracts.py reads them for Python's
docstrings. The signatures come from the Python package, so it must be importable.
"""

import inspect
import itertools
import re
import sys
import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import opweave as ow

sys.path.append(str(Path(__file__).parents[1] / "cmake"))
from contracts import Headers

ROOT = Path(__file__).parents[1]
INCLUDE = ROOT / "include/opweave"
PAGE = ROOT / "docs/contracts.md"
WIDTH = 120
INDENT = "    "

#: The page's sections, by header. A header that is not listed gets a section at the end.
TITLES = {
    "ops/matmul.hpp": "Matrix multiplication",
    "ops/conv.hpp": "Convolutions",
    "ops/pool.hpp": "Pooling",
    "ops/resize.hpp": "Resizing",
    "ops/vision.hpp": "Image sampling and boxes",
    "ops/norm.hpp": "Normalization",
    "ops/add_norm.hpp": "Residual addition with a norm",
    "ops/softmax.hpp": "Softmax functions",
    "ops/attention.hpp": "Attention and rotary embedding",
    "ops/cached_attention.hpp": "Attention with a KV cache",
    "ops/recurrent.hpp": "Recurrent layers",
    "ops/unary.hpp": "Unary functions",
    "ops/elementwise.hpp": "Arithmetic, comparisons and casts",
    "elementwise.hpp": "Elementwise programs",
    "ops/reduce.hpp": "Reductions and scans",
    "ops/sort.hpp": "Sorting and searching",
    "ops/indexing.hpp": "Indexing",
    "ops/movement.hpp": "Copying, joining and filling",
    "ops/fft.hpp": "Fourier transforms",
    "ops/dropout.hpp": "Dropout masks",
    "ops/random.hpp": "Random numbers",
    "ops/loss.hpp": "Losses",
    "ops/optimizer.hpp": "Optimizers",
    "ops/quantized.hpp": "8-bit inference",
    "ops/lowbit.hpp": "Low-bit weights",
}

INTRODUCTION = """\
# Operator reference

<!-- scripts/write_contracts.py generates this page from the comments in include/opweave/ops. -->

Look up an operator here for its Python signature and its contract: the shapes and dtypes that it
takes, what it computes, and its edge cases. `help(ow.conv)` shows the same contract, with the
parameters' types. [Operators](operators.md) has the numeric rules that hold for all operators.

- The signatures leave out the keywords `out` and `accumulate`, which say
  [where the results go](outputs.md). `epilogue` takes [elementwise steps](elementwise.md) to apply
  to the result.
- An operator with several results lists them after `->`. Results that only a backward operator
  needs come last, and are computed only with `saved=True`.
  [The support table](operators.md#support) marks them, and gives each operator's dtypes.
- The backward operator of `f` is `f_backward`. Its input `grad` is the gradient of `f`'s result,
  and `result` is that result. An option such as `x_shape` is the shape of `f`'s input `x`;
  its default, `()`, is the shape of a scalar.
- An input that may be `None` can also be left out, if you give the later ones by keyword.
- C++ has the same function names. It groups options and related arrays in structs, such as
  `ConvOptions`, and has the function `f_saving` in place of `saved=True`.
- `nonzero` is described under [sizes from data](shapes.md#sizes-from-data)."""

OPERATORS = {op.name: op for op in ow.operators()}


def filled(text: str, first: str = "") -> str:
    """Wraps a paragraph, or a list item whose marker is `first`."""
    # No line breaks inside code or a shape, or before a word that would start a list or quotation.
    glued = re.sub(r"`.*?`|\[.*?\]", lambda m: m[0].replace(" ", "\0"), " ".join(text.split()))
    glued = re.sub(r" (?=(?:[-+*>]|\d+[.)])(?: |$))", "\0", glued)
    lines = textwrap.wrap(
        glued,
        WIDTH,
        initial_indent=first,
        subsequent_indent=" " * len(first),
        break_long_words=False,
        break_on_hyphens=False,
    )
    return "\n".join(lines).replace("\0", " ")


def prose(text: str) -> str:
    """Wraps each paragraph that is not a list."""
    return "\n\n".join(p if p.startswith("- ") else filled(p) for p in text.split("\n\n"))


def listed(names: list[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)


def series(items: list[str]) -> str:
    """Joins the distinct items as "a, b and c"."""
    *first, last = dict.fromkeys(items)
    return f"{', '.join(first)} and {last}" if first else last


def link_to(heading: str) -> str:
    anchor = re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")
    return f"[{heading}](#{anchor})"


def signature_of(name: str) -> str:
    """The Python signature without types, and the names of the results if there are several."""
    parameters = [
        parameter.replace(annotation=parameter.empty)
        for parameter in inspect.signature(getattr(ow, name)).parameters.values()
        if parameter.name not in ("out", "accumulate")
    ]
    lines = textwrap.wrap(f"{name}{inspect.Signature(parameters)}", WIDTH, subsequent_indent=INDENT)
    if name in OPERATORS and len(outputs := OPERATORS[name].outputs) > 1:
        results = f"-> {', '.join(outputs)}"
        if len(lines[-1]) + len(results) < WIDTH:
            lines[-1] += f" {results}"
        else:
            lines += textwrap.wrap(results, WIDTH, initial_indent=INDENT, subsequent_indent=INDENT)
    return "\n".join(lines)


class Note(NamedTuple):
    """List items under an operator, from the comments on a function or a struct."""

    #: The same for every operator that the note applies to.
    key: str
    #: What a link to the note says that it is about.
    topic: str
    text: str


class Reference(Headers):
    """Writes each comment once, under the first operator that has it. The others link there."""

    def __init__(self) -> None:
        super().__init__(sorted([*INCLUDE.glob("ops/*.hpp"), INCLUDE / "elementwise.hpp"]))
        #: For each comment or struct that has been written, the heading that it is under.
        self._written_under: dict[str, str] = {}

    def family(self, header: str, title: str) -> Iterator[str]:
        declared = Headers([INCLUDE / header]).functions
        names = [n for n in declared if hasattr(ow, n) and not n.endswith("_backward")]
        if not names:
            return
        yield f"## {title}"
        source = f"Declared in [`opweave/{header}`](../include/opweave/{header})."
        yield prose(f"{source} {declared[names[0]].family_comment}")
        for _, group in itertools.groupby(names, lambda name: declared[name].comment or name):
            yield from self._entry(list(group))

    def _entry(self, names: list[str]) -> Iterator[str]:
        """Describes operators that share one comment, with their backward operators."""
        heading = listed(names)
        comment = self.functions[names[0]].comment
        backward = [b for name in names if (b := f"{name}_backward") in self.functions]
        saving = [s for name in names if (s := f"{name}_saving") in self.functions]
        lines = [signature_of(name) for name in names]
        if len(names) > 1:
            # A shared comment does not tell the operators apart, and their summaries do.
            width = max(map(len, lines))
            lines = [
                f"{line:{width}}  # {OPERATORS[name].summary}"
                for name, line in zip(names, lines, strict=True)
            ]
        yield f"### {heading}"
        yield "\n".join(["```text", *lines, *map(signature_of, backward), "```"])
        yield prose(comment or OPERATORS[names[0]].summary)

        items: list[str] = []
        topics: list[str] = []
        links: list[str] = []
        for note in self._notes(names, saving, backward):
            if note.key not in self._written_under:
                self._written_under[note.key] = heading
                items.append(note.text)
            elif (other := self._written_under[note.key]) != heading:
                topics.append(note.topic)
                links.append(link_to(other))
        if links:
            items.append(filled(f"For the {series(topics)}, see also {series(links)}.", "- "))
        if items:
            yield "\n".join(items)

    def _notes(self, names: list[str], saving: list[str], backward: list[str]) -> Iterator[Note]:
        for group in (names, saving, backward):
            for comment, run in itertools.groupby(group, lambda n: self.functions[n].comment):
                functions = list(run)
                if comment not in ("", self.functions[names[0]].comment):
                    label = "With `saved=True`" if group is saving else listed(functions)
                    topic = "arrays" if group is saving else "gradients"
                    yield Note(comment, topic, filled(f"{label}: {comment}", "- "))
                for name in functions:
                    yield from self._struct_notes(self.functions[name].declaration)

    def _struct_notes(self, code: str) -> Iterator[Note]:
        for name in self._types_in(code):
            if self.types[name].is_enum:
                continue
            topic = next((t for t in ("options", "gradients") if t.title() in name), "arrays")
            if items := "\n".join(self._struct_items(name, topic)):
                yield Note(name, topic, items)
            for _, member_code, _ in self.types[name].members:
                yield from self._struct_notes(member_code)

    def _struct_items(self, name: str, topic: str) -> Iterator[str]:
        """Python has no such structs: their fields are its parameters and results."""
        struct = self.types[name]
        # A sentence such as "One T for each gradient." says no more than the signature does.
        if comment := re.sub(r"^One T [^.]*\.\s*", "", struct.comment):
            label = listed([m[0] for m in struct.members]) if topic == "arrays" else topic.title()
            yield filled(f"{label}: {comment}", "- ")
        for member in struct.members:
            for i, paragraph in enumerate(self._describe_field(name, *member)):
                subject, _, note = paragraph.strip().partition(":")
                # The first paragraph describes the field, and the others its choices.
                marker = "  - " if i else "- "
                prefix = "grad_" if topic == "gradients" else ""
                yield filled(f"`{prefix}{subject}`: {note}", marker)


def page() -> str:
    headers = sorted(path.relative_to(INCLUDE).as_posix() for path in INCLUDE.glob("ops/*.hpp"))
    titles = TITLES | {h: f"Family `{Path(h).stem}`" for h in headers if h not in TITLES}
    reference = Reference()
    families = {title: list(reference.family(header, title)) for header, title in titles.items()}
    contents = [f"- {link_to(title)}" for title, parts in families.items() if parts]
    parts = [INTRODUCTION, "The families are:", "\n".join(contents)]
    return "\n\n".join([*parts, *itertools.chain(*families.values())]) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
