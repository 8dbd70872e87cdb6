"""Each ATen operator that opweave runs, written with opweave's own. A module has one family."""

from opweave.torch.converters import (  # noqa: F401
    activations,
    arithmetic,
    creation,
    indexing,
    losses,
    movement,
    norms,
    products,
    reductions,
    resize,
    views,
    windows,
)
from opweave.torch.converters.table import CONVERTERS as CONVERTERS
