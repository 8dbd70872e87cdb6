"""What an engine and the CLI tell of an ONNX model, and running it for chosen outputs."""

import subprocess

import numpy as np
import onnx
import pytest
from numpy.testing import assert_allclose

import opweave as ow
import opweave.onnx
from onnx_text import normal, parse
from processes import PROGRAM
from processes import opweave as cli

X = normal(2, 3)


def model(node="Exp(x)"):
    made = parse(
        """g (float[batch, 3] x) => (float[batch, 3] y, int64[batch, 1] best) {
            y = NODE
            best = ArgMax<axis = 1>(x)
        }""".replace("NODE", node)
    )
    made.producer_name = "a test"
    onnx.helper.set_model_props(made, {"labels": "cat, dög"})
    return made


def test_only_the_chosen_outputs_come_back_in_their_order():
    engine = ow.compile(model())
    best, y = engine.run({"x": X}, outputs=["best", "y"])
    assert best.numpy().tolist() == X.argmax(1, keepdims=True).tolist()
    assert_allclose(y, np.exp(X), rtol=1e-6)
    assert [each.dtype for each in engine.run([X], outputs=["best"])] == ["i64"]
    with pytest.raises(ow.Error, match=r"worst.*best"):
        engine.run([X], outputs=["worst"])


def test_the_outputs_and_the_metadata_are_known_before_a_run_and_after_saving(tmp_path):
    first = ow.compile(model())
    first.save(tmp_path / "engine")
    for engine in (first, ow.compile(tmp_path / "engine")):
        assert engine.outputs == {"y": ("f32", ("batch", 3)), "best": ("i64", ("batch", 1))}
        assert engine.metadata["labels"] == "cat, dög"
        assert engine.metadata["producer_name"] == "a test"
        assert "x: f32[batch, 3]" in repr(engine)
        assert "best: i64[batch, 1]" in repr(engine)


def test_a_call_in_onnx_runtimes_style_is_told_ours():
    engine = ow.compile(model())
    for names in (None, ["y"]):
        with pytest.raises(ow.Error, match=r"engine\.run\(inputs, outputs=\[names\]\)"):
            engine.run(names, {"x": X})
    with pytest.raises(AttributeError, match=r"opweave has engine\.inputs"):
        engine.get_inputs()


def test_the_supported_operators_are_listed():
    names = opweave.onnx.supported_operators()
    assert names == sorted(names)
    assert {"Conv", "com.microsoft.Attention"} <= set(names)
    assert all(name[0].isalpha() and name != "Det" for name in names)


def test_info_describes_a_model(tmp_path):
    onnx.save(model(), tmp_path / "model.onnx")
    found = cli("info", tmp_path / "model.onnx")
    assert found["inputs"] == {"x": {"dtype": "f32", "shape": ["batch", 3]}}
    assert found["outputs"]["best"] == {"dtype": "i64", "shape": ["batch", 1]}
    assert (found["metadata"]["labels"], found["unsupported"]) == ("cat, dög", [])
    text = subprocess.check_output([PROGRAM, "info", tmp_path / "model.onnx"], text=True)
    assert text.startswith("inputs\n  x: f32[batch, 3]\noutputs\n  y: f32[batch, 3]\n")


def test_info_describes_a_model_that_cannot_run_and_says_why(tmp_path):
    onnx.save(model("Det(x)"), tmp_path / "model.onnx")
    found = cli("info", tmp_path / "model.onnx", status=1)
    assert list(found["outputs"]) == ["y", "best"]
    assert ["Det" in each for each in found["unsupported"]] == [True]
