"""The `mode` and `options` of `torch.compile`."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import torch

import opweave as ow
from opweave.torch.errors import fail
from opweave.torch.internals import is_packet

MODES: dict[str, dict[str, bool]] = {
    "default": {},
    "reduce-overhead": {"cuda_graph": True},
    "max-autotune": {"tune": True, "cuda_graph": True},
    "max-autotune-no-cudagraphs": {"tune": True},
}
#: The backend's own options, with their defaults.
OWN: dict[str, Any] = {
    "freeze": False,
    "strict": False,
    "deny": (),
    "min_region_size": 1,
    "max_programs": 128,
    "cuda_graph": False,
}
#: The fields of a policy that PyTorch decides, or whose names the backend has taken.
NOT_OFFERED = {"threads", "device", "allow_opaque", "strict", "deny"}


@dataclass(frozen=True)
class Options:
    freeze: bool
    strict: bool
    deny: tuple[object, ...]
    min_region_size: int
    #: Whether PyTorch's flags decide on TF32, because no precision was asked for.
    follows_tf32_flags: bool
    #: The keyword arguments for `opweave.compile`.
    engine: dict[str, Any]


def _own(name: str, given: Mapping[str, Any]) -> Any:
    default = OWN[name]
    value = given.get(name, default)
    if isinstance(default, bool):
        expected = None if isinstance(value, bool) else "True or False"
    elif isinstance(default, int):
        expected = None if type(value) is int and value > 0 else "an integer from 1 on"
    else:
        expected = None if isinstance(value, list | tuple | set) else "a list of operators"
    if expected:
        fail("invalid_argument", f"the option {name} is {value!r}, expected {expected}")
    return value


def parse(mode: str | None, options: Mapping[str, Any] | None) -> Options:
    """Checks the mode and the options. Policy fields default to the current context's."""
    if (mode or "default") not in MODES:
        fail("invalid_argument", f"the mode is {mode!r}, expected one of {', '.join(MODES)}")
    given: dict[str, Any] = {**MODES[mode or "default"], **(options or {})}
    policy = ow.policy()
    offered = [name for name in policy if name not in NOT_OFFERED]
    for name in given.keys() - OWN.keys() - set(offered):
        known = ", ".join([*OWN, *offered])
        fail("invalid_argument", f"there is no option {name!r}, expected one of {known}")
    settings = {name: given[name] for name in offered if name in given}
    # Make a Context now, so that a wrong value is an error here and not in the first call.
    policy = ow.Context(**{**policy, **settings, "strict": False, "device": "cpu"}).policy
    engine = {name: policy[name] for name in policy if name not in ("threads", "device")}
    return Options(
        freeze=_own("freeze", given),
        strict=_own("strict", given),
        deny=tuple(_own("deny", given)),
        min_region_size=_own("min_region_size", given),
        follows_tf32_flags="precision" not in given and policy["precision"] == "f32",
        engine=engine | {name: _own(name, given) for name in ("max_programs", "cuda_graph")},
    )


def packet_of(operator: object) -> Any:
    """All overloads of an operator that is given as an object, as "aten.gelu" or as "gelu"."""
    if isinstance(operator, str):
        parts = operator.replace("::", ".").split(".")
        namespace, name = parts[:2] if len(parts) > 1 else ("aten", *parts)
        found = getattr(getattr(torch.ops, namespace, None), name, None)
    else:
        found = getattr(operator, "overloadpacket", operator)
    if not is_packet(found):
        fail("invalid_argument", f"deny has {operator!r}, expected an operator such as 'aten.gelu'")
    return found
