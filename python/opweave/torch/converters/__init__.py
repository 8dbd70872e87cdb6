"""The converters, which implement ATen operators with opweave's. Each module has one family."""

from opweave.torch.converters import (  # noqa: F401
    activations,
    arithmetic,
    bags,
    creation,
    distances,
    indexing,
    losses,
    matmul,
    movement,
    norms,
    random,
    reductions,
    resize,
    sorting,
    views,
    vision,
    windows,
)
from opweave.torch.converters.table import CONVERTERS as CONVERTERS
