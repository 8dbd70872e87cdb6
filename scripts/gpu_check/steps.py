"""What the check runs, in which order and for how long."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

#: The machine that the limits are chosen for.
CORES = 16
SANITIZER_TOOLS = ("memcheck", "racecheck", "synccheck")


@dataclass(frozen=True)
class Suite:
    """Some of the tests of one program, which follows GoogleTest's conventions."""

    #: A file in the archive's `bin`, or a module of `gpu_check.checks`.
    program: str
    filter: str = "*"
    #: The processes among which the tests are dealt out. With None, each test has its own.
    shards: int | None = CORES
    #: The tool of compute-sanitizer to run under.
    sanitizer: str | None = None
    environment: Mapping[str, str] = field(default_factory=dict)
    #: What the tests print is an answer, which the summary repeats.
    is_quoted: bool = False
    uses_pytorch: bool = False

    @property
    def label(self) -> str:
        """What sets its tests apart from the same tests in another suite of the step."""
        return f"{self.sanitizer}:" if self.sanitizer else ""


@dataclass(frozen=True)
class Step:
    name: str
    #: Its share of a command's time. It also gets what earlier steps have left over.
    seconds: int
    #: The suites of a stage run side by side, and the next stage starts when all have ended.
    stages: Sequence[Sequence[Suite]]
    #: It has more tests than its time allows, so those that it does not reach are no failure.
    is_open_ended: bool = False
    #: How it is rehearsed, where the emulation cannot do what a GPU does.
    stand_in: str = ""


_DEVICE = Suite("test_cuda_device", "-Questions.*")
_SHORT = Suite("test_conformance", "Short.*", shards=2 * CORES)
# cuDNN's compiles would take most of the sanitizer's time, and its kernels are not ours to mend.
_OWN_KERNELS = replace(_SHORT, environment={"OPWEAVE_TEST_FAMILY": "cuda"})
# In a rehearsal the models compute nothing, which would take hours. A GPU ignores this.
_DRY = {"OPWEAVE_EMULATION_DRY": "1"}
_PYTORCH_ON_THE_CPU = "PyTorch's own kernels ran on the CPU"

#: Every command starts with this, and ends there if it fails.
MACHINE = Step("machine", 30, [[Suite("machine", "Machine.*", shards=1, is_quoted=True)]])

#: Each round is one command of at most eight minutes. The most valuable comes first.
ROUNDS: dict[str, list[Step]] = {
    "correctness": [
        Step("questions", 50, [[Suite("test_cuda_device", "Questions.*", None, is_quoted=True)]]),
        Step(
            "vendors",
            100,
            [
                [Suite("vendors", "Calls.*"), Suite("vendors", "Build.*")],
                [Suite("vendors", "Reload.*")],
            ],
        ),
        Step("torch", 90, [[Suite("compiled", uses_pytorch=True)]], stand_in=_PYTORCH_ON_THE_CPU),
        Step("short", 210, [[Suite("machine", "Selftest.*"), _DEVICE, _SHORT]]),
    ],
    "speed": [
        Step(
            "operators",
            150,
            [[Suite("operators", shards=None, uses_pytorch=True)]],
            stand_in=f"{_PYTORCH_ON_THE_CPU}, on small operands, and Inductor only traced",
        ),
        Step(
            "models",
            300,
            [[Suite("models", shards=None, environment=_DRY, uses_pytorch=True)]],
            stand_in="launched at full size, but nothing computed, and Inductor only traced",
        ),
    ],
    "depth": [
        Step(
            "sanitizer",
            200,
            [
                [
                    Suite("machine", "Sanitizer.*"),
                    *(replace(_OWN_KERNELS, sanitizer=tool) for tool in SANITIZER_TOOLS),
                    Suite("vendors", "Build.*", shards=CORES // 2, sanitizer="memcheck"),
                ]
            ],
            is_open_ended=True,
            stand_in="compute-sanitizer only checked its options, and the tests ran without it",
        ),
        Step(
            "matrix",
            250,
            [
                [
                    Suite("test_conformance", f"{tier}.*", shards=4 * CORES)
                    for tier in ("InPlace", "Conformance", "Degenerate")
                ]
            ],
            is_open_ended=True,
        ),
    ],
}
STEPS = {step.name: step for steps in ROUNDS.values() for step in steps}


def chosen(names: Sequence[str]) -> list[Step]:
    """The steps for these names of rounds and steps, each once, after `MACHINE`."""
    steps = [step for name in names for step in ROUNDS.get(name) or [STEPS[name]]]
    return [MACHINE, *{step.name: step for step in steps}.values()]
