"""The backend of `torch.compile(model, backend="opweave")`, which needs no import.

`report` tells what stayed in PyTorch, and `refresh` renews the weights that `freeze` took.
"""

from opweave.torch.compiler import backend as backend
from opweave.torch.frozen import refresh as refresh
from opweave.torch.reports import Fallback as Fallback
from opweave.torch.reports import GraphReport as GraphReport
from opweave.torch.reports import Report as Report
from opweave.torch.reports import report as report
from opweave.torch.support import operators as operators
