"""A saved engine keeps the settings that decide its answer."""

from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import opweave as ow
from onnx_text import normal
from processes import opweave

X = normal(1, 32, 24, 24)
GRAPH = ow.Graph(
    lambda a: ow.conv(a["x"], a["w"]), {"x": ("f32", X.shape)}, {"w": normal(32, 32, 3, 3)}
)

# For each setting that the file keeps: a value to save, another value, and the flags that give it.
KEPT = {
    "precision": ("bf16", "f32", ["--precision", "f32"]),
    "winograd": (False, True, ["--winograd"]),
    "winograd_limit": (1000, 2**30, ["--winograd-limit", str(2**30)]),
    "deterministic": (True, False, ["--no-deterministic"]),
    "only": (["reference"], [], ["--only", ""]),
    "deny": (["highway.packed", "onednn"], [], ["--deny", ""]),
    "workspace_limit": (0, 2**30, ["--workspace-limit", str(2**30)]),
    "weight_bits": (4, 8, ["--weight-bits", "8"]),
    "weight_group_size": (64, 16, ["--weight-group-size", "16"]),
    "int8_activations": (True, False, ["--no-int8-activations"]),
}
# These say where and how fast an engine runs, and what it checks on the way.
LEFT_TO_THE_LOADER = {
    "memory_limit": 1 << 30,
    "operation_limit": 1e12,
    "trip_limit": 5,
    "threads": 3,
    "device": "cpu",
    "allow_opaque": True,
    "strict": False,
    "scratch_limit": 2**30,
    "tune": True,
    "tune_budget": 0.0,
    "cache_dir": "plans",
    "cache_limit": 2**20,
    "verify": True,
}
each_setting = pytest.mark.parametrize("name", KEPT)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_every_field_of_the_policy_is_either_kept_or_left_to_the_loader():
    assert set(ow.policy()) == {*KEPT, *LEFT_TO_THE_LOADER}
    with ow.Context(threads=1):
        ow.compile(GRAPH, **LEFT_TO_THE_LOADER).save("saved")
        assert ow.compile("saved").policy == ow.policy()


@each_setting
def test_a_loaded_engine_has_the_saved_setting_and_gives_the_same_bits(name):
    engine = ow.compile(GRAPH, **{name: KEPT[name][0]})
    engine.save("saved")
    loaded = ow.compile("saved")
    assert loaded.policy == engine.policy != ow.policy()
    assert_array_equal(loaded.run(X)[0], engine.run(X)[0])


@each_setting
def test_a_saved_setting_stands_unless_the_caller_gives_another(name):
    saved, other, flags = KEPT[name]
    ow.compile(GRAPH, **{name: saved}).save("saved")
    assert ow.compile("saved", **{name: other}).policy[name] == other
    for given, expected in (([], saved), (flags, other)):
        opweave("compile", "saved", *given, "-o", "again")
        assert ow.compile("again").policy[name] == expected


def test_the_program_can_save_an_engine_without_winograd():
    ow.compile(GRAPH).save("usual")
    opweave("compile", "usual", "--no-winograd", "-o", "direct")
    for file, expected in (("usual", True), ("direct", False)):
        steps = opweave("explain", file, "--runs", "0")["steps"]
        assert any("winograd" in step["kernel"] for step in steps) == expected


def test_the_restrictions_of_the_file_and_of_the_context_both_hold():
    ow.compile(GRAPH, deny="onednn", winograd_limit=10, workspace_limit=2**31).save("saved")
    settings = dict(winograd=False, winograd_limit=20, workspace_limit=2**30, deterministic=True)
    with ow.Context(deny="highway", **settings):
        changed = {"deny": ["highway", "onednn"], "winograd_limit": 10}
        assert ow.compile("saved").policy == ow.policy() | changed


def test_a_file_of_version_1_opens_whole_and_can_be_saved_again():
    file = Path(__file__).parents[1] / "compat/0.1/traced.engine"
    ow.compile(file).save("again")
    assert [path.read_bytes()[15] for path in (file, Path("again"))] == [1, 2]
    image = np.arange(9, dtype=np.float32).reshape(1, 1, 3, 3)
    for engine in (ow.compile(file), ow.compile("again")):
        assert engine.policy == ow.policy()
        assert engine.run(image)[0].numpy().ravel().tolist() == [0, 1, 5, 7]
