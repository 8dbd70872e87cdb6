"""Follows PyTorch's flags for TF32 on a GPU, of which matmuls have one and convolutions another."""

from collections.abc import Iterable
from typing import Any, TypeAlias

import torch
from torch import fx

from opweave.torch.conversion import value_of
from opweave.torch.internals import aten, fp32_precision

#: PyTorch's name for the flag that governs an operator.
_FLAG_OF = {
    **dict.fromkeys((aten.convolution, aten.convolution_backward), "conv"),
    **dict.fromkeys((aten.mm, aten.bmm, aten.addmm, aten.baddbmm), "matmul"),
}
#: The entries of a policy's `deny` that keep each flag's operators in f32.
_ENTRIES = {"conv": ["tf32.conv"], "matmul": ["tf32.matmul", "tf32.linear"]}
#: PyTorch's fused attention is exact under either flag.
_ALWAYS_EXACT = ["tf32.attention"]

Flags: TypeAlias = tuple[str, ...]


def flags_for(nodes: Iterable[fx.Node]) -> Flags:
    """The flags that bear on some calls. A change of any other need not compile them again."""
    found = set()
    for node in nodes:
        if flag := _FLAG_OF.get(getattr(node.target, "overloadpacket", None)):
            x = value_of(node.args[0])
            if x.is_cuda and x.dtype == torch.float32:
                found.add(flag)
    return tuple(sorted(found))


def those_set(flags: Flags) -> Flags:
    return tuple([x for x in flags if fp32_precision("cuda", x) == "tf32"])


def with_tf32(settings: dict[str, Any], allowed: Flags) -> dict[str, Any]:
    """An engine's settings, with TF32 for the operators of these flags and no others."""
    if not allowed:
        return settings
    denied = [entry for flag in _ENTRIES if flag not in allowed for entry in _ENTRIES[flag]]
    return settings | {"precision": "tf32", "deny": [*settings["deny"], *denied, *_ALWAYS_EXACT]}
