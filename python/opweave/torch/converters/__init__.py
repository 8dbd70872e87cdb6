"""The converters, which implement ATen operators with opweave's. Each module has one family."""

from opweave.torch.converters import (  # noqa: F401
    activations,
    arithmetic,
    creation,
    indexing,
    losses,
    matmul,
    movement,
    norms,
    reductions,
    resize,
    views,
    windows,
)
from opweave.torch.converters.table import CONVERTERS as CONVERTERS
