"""What ran where, and why."""

from collections import Counter, deque
from dataclasses import dataclass

from torch import fx

#: The most graphs that are remembered, so that a process that keeps compiling does not keep
#: growing.
MOST_GRAPHS = 1000


@dataclass(frozen=True)
class Fallback:
    """A call that stayed in PyTorch."""

    operator: str
    reason: str
    #: The line of the model that it came from, if that is known.
    source: str

    def __str__(self) -> str:
        return f"{self.operator}: {self.reason}" + (f" ({self.source})" if self.source else "")


def fallback_of(node: fx.Node, reason: str) -> Fallback:
    lines = [line.strip() for line in (node.stack_trace or "").splitlines()]
    source = next((line for line in reversed(lines) if line.startswith("File ")), "")
    return Fallback(str(node.target), reason, source)


@dataclass(frozen=True)
class GraphReport:
    #: "inference", "forward" or "backward".
    kind: str
    #: The operators of each region that became an engine, without the views.
    regions: tuple[tuple[str, ...], ...]
    fallbacks: tuple[Fallback, ...]

    def __str__(self) -> str:
        head = (
            f"{self.kind}: calls in opweave: {sum(map(len, self.regions))}, "
            f"regions: {len(self.regions)}, calls in PyTorch: {len(self.fallbacks)}"
        )
        return "\n".join(
            [head, *[f"  {n} x {each}" for each, n in Counter(self.fallbacks).items()]]
        )


@dataclass(frozen=True)
class Report:
    """The reports of the compiled graphs. Print it for a summary."""

    graphs: tuple[GraphReport, ...]

    @property
    def fallbacks(self) -> list[Fallback]:
        return [each for graph in self.graphs for each in graph.fallbacks]

    def __repr__(self) -> str:
        return "\n".join(map(str, self.graphs)) or "opweave has compiled no graph"


GRAPHS: deque[GraphReport] = deque(maxlen=MOST_GRAPHS)


def report(*, clear: bool = False) -> Report:
    """The graphs that this process has compiled, oldest first. With `clear`, it forgets them.

    PyTorch compiles a backward graph when it first runs it.
    """
    graphs = tuple(GRAPHS)
    if clear:
        GRAPHS.clear()
    return Report(graphs)
