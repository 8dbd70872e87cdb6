"""The backend of `torch.compile(model, backend="opweave")`, which needs no import.

`report` tells what stayed in PyTorch, and `refresh` reloads the weights that the `freeze` option
took a snapshot of. The modules in this package are private.
"""

from opweave.torch.compiler import backend
from opweave.torch.frozen import refresh
from opweave.torch.reports import Fallback, GraphReport, Report, report
from opweave.torch.support import operators

__all__ = ["Fallback", "GraphReport", "Report", "backend", "operators", "refresh", "report"]
