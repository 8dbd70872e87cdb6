"""What follows each release's user docs still works, and nothing private can be linked."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from interface import ROOT, exported, interface, name_in

RELEASES = sorted(file.parent for file in Path(__file__).parent.glob("*/interface.txt"))
each_release = pytest.mark.parametrize("release", RELEASES, ids=lambda folder: folder.name)


def parts_of(line):
    """A function's name, its positional parameters and its keywords."""
    name, _, parameters = line.partition("(")
    listed = re.split(r", (?![^(]*\))", parameters[:-1]) if parameters[:-1] else []
    star = listed.index("*") if "*" in listed else len(listed)
    return name, listed[:star], set(listed[star + 1 :])


def is_kept(line, present):
    """A command may gain flags, and a Python function parameters with defaults at the end."""
    if line in present:
        return True
    if line.startswith("opweave "):
        return any(set(line.split()) <= set(each.split()) for each in present)
    name, positional, keywords = parts_of(line)
    return line.startswith("opweave.") and any(
        now[: len(positional)] == positional
        and keywords <= named
        and all("=" in added for added in [*now[len(positional) :], *(named - keywords)])
        for other, now, named in map(parts_of, present)
        if other == name
    )


def names_with_an_upgrade_step(changelog):
    sections = re.findall(r"^### Upgrading\n(.*?)(?=^#|\Z)", changelog, re.M | re.S)
    return set(re.findall(r"\w+", " ".join(re.findall(r"`(.*?)`", "".join(sections)))))


@each_release
def test_what_the_docs_showed_is_kept_or_has_an_upgrade_step(release):
    present = interface()
    released = (release / "interface.txt").read_text().splitlines()
    assert len(released) > 300
    explained = names_with_an_upgrade_step((ROOT / "CHANGELOG.md").read_text())
    broken = [line for line in released if not is_kept(line, present)]
    assert [line for line in broken if name_in(line) not in explained] == []


def test_only_a_name_under_upgrading_excuses_a_break():
    changelog = "### Added\n`ow.new`\n### Upgrading\nFor `ow.old(x)` write that.\n## 0.1\n`first`"
    assert names_with_an_upgrade_step(changelog) == {"ow", "old", "x"}


def test_a_changed_default_or_a_lost_flag_is_noticed():
    present = ["opweave.f(x, axis=0, more=1, *, out=None)", "opweave run --json --seed"]
    assert is_kept("opweave.f(x, axis=0, *, out=None)", present)
    assert is_kept("opweave run --json", present)
    assert not is_kept("opweave.f(x, axis=1, *, out=None)", present)
    assert not is_kept("opweave.f(x, axis=0, *, accumulate=False)", present)
    assert not is_kept("opweave.f(*, out=None)", present)
    assert not is_kept("opweave run --shape", present)


@each_release
def test_the_python_program_runs(release):
    environment = os.environ | {"ORT_DISABLE_TELEMETRY": "1"}
    subprocess.run([sys.executable, "program.py"], cwd=release, env=environment, check=True)


@pytest.mark.parametrize("library", ["libopweave.so", "libopweave_onnx.so"])
def test_only_what_the_headers_define_is_exported(library):
    headers = "".join(file.read_text() for file in (ROOT / "include").rglob("*.h*"))
    # Comments and bare declarations of classes do not count.
    words = set(re.findall(r"\w+", re.sub(r"//.*|(class|struct) .*\w+;", "", headers)))
    words |= {"typeinfo", "name", "for", "vtable", "opweave_onnx_load", "opweave_onnx_parse"}
    symbols = exported(library)
    assert symbols
    templates = [s for s in symbols if re.search("<", re.sub("operator<+", "", s))]
    assert [s for s in symbols if s in templates or not set(re.findall(r"\w+", s)) <= words] == []


def test_each_function_of_the_c_header_is_exported():
    declared = {found[1] for line in interface() if (found := re.search(r" (ow_\w+)\(", line))}
    assert declared == {name for name in exported("libopweave.so") if name.startswith("ow_")}
