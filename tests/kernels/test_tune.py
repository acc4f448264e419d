"""onnx-run tune, and the files that it writes."""

import json

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

# A GPU's small register blocks are a bad default for a CPU.
BAD_DEFAULT = ("--target", "Mali-G77")


def save_model(path, size):
    random = np.random.default_rng(0)
    weights = random.standard_normal((size, size), np.float32)
    nodes = [
        helper.make_node("Softmax", ["x"], ["p"]),
        helper.make_node("MatMul", ["p", "w"], ["y"]),
    ]
    x, y = (helper.make_tensor_value_info(name, TensorProto.FLOAT, [size, size]) for name in "xy")
    graph = helper.make_graph(nodes, "product", [x], [y], [numpy_helper.from_array(weights, "w")])
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)]), path)
    return path


@pytest.fixture
def model(tmp_path):
    return save_model(tmp_path / "model.onnx", 32)


def tune(onnx_run, model, *flags, candidates=1):
    result = onnx_run("tune", model, "--json", "--budget", 900, "--candidates", candidates, *flags)
    return json.loads(result.stdout)


def plan(onnx_run, model, *flags):
    return onnx_run("inspect", model, "--plan", *flags)


def test_speeds_up_a_bad_default_for_a_later_process(onnx_run, tmp_path):
    model = save_model(tmp_path / "model.onnx", 384)
    flags = (*BAD_DEFAULT, "--cache-dir", tmp_path / "cache")
    before = plan(onnx_run, model, *flags).stdout
    onnx_run("run", model, *flags, "-o", tmp_path / "before")

    (problem,) = tune(onnx_run, model, *flags, candidates=5)["problems"]
    assert problem["best_ms"] < 0.9 * problem["default_ms"]
    assert len(problem["candidates"]) == 6
    assert all(trial["ms"] > 0 for trial in problem["candidates"])
    assert any(t["checked"] for t in problem["candidates"] if t["choice"] == problem["best"])

    parameters = problem["best"].split(":")[1]
    assert parameters not in before
    assert parameters in plan(onnx_run, model, *flags).stdout
    assert parameters not in plan(onnx_run, model, *BAD_DEFAULT, "--no-cache").stdout
    onnx_run("run", model, *flags, "-o", tmp_path / "after")
    outputs = [np.load(tmp_path / name / "output_0.npy") for name in ("before", "after")]
    np.testing.assert_allclose(*outputs, atol=1e-5)


def test_uses_a_shipped_file_and_ignores_illegal_choices(onnx_run, model, tmp_path):
    file = tmp_path / "tuning.txt"
    report = json.loads(
        onnx_run("tune", model, "--json", "--budget=0", "--tuning-file", file).stdout
    )
    default = plan(onnx_run, model, "--no-cache").stdout

    def plan_with(choice, device=report["device"]):
        key = report["problems"][0]["key"]
        file.write_text(f"onnxcl tuning 2\r\n# note\r\ndevice {device}\r\n{key} {choice}\r\n")
        return plan(onnx_run, model, "--tuning-file", file).stdout

    assert "m0=3" in plan_with("native_float:m0=3")
    assert "m0=3" not in default
    assert plan_with("native_float:m0=3", device="Another") == default
    for illegal in ("native_float:m0=-1", "native_float:q=1", "unknown"):
        assert plan_with(illegal) == default


@pytest.mark.parametrize(
    "text",
    [
        None,
        b"",
        b"\xff\x00\x01",
        b"onnxcl tuning 3\n",
        b"onnxcl tuning 1\ndevice A\nkey native:m0=",
        b"onnxcl tuning 1\ndevice A\nkey native:m0=x\n",
        b"onnxcl tuning 1\nkey native\n",
    ],
)
def test_an_unusable_file_gives_a_warning_and_the_defaults(onnx_run, model, tmp_path, text):
    file = tmp_path / "tuning.txt"
    if text is not None:
        file.write_bytes(text)
    result = plan(onnx_run, model, "--tuning-file", file)
    assert "ignoring the tuning file" in result.stderr
    assert result.stdout == plan(onnx_run, model, "--no-cache").stdout


def test_never_destroys_a_file(onnx_run, model, tmp_path):
    file = tmp_path / "tuning.txt"
    command = ("tune", model, "--budget=0", "--tuning-file", file)
    for text in ("onnxcl tuning 3\n", "a letter\n"):
        file.write_text(text)
        assert "cannot add to" in onnx_run(*command, status=2).stderr
        assert file.read_text() == text
    file.write_text("onnxcl tuning 1\ncut")
    assert "damaged" in onnx_run(*command).stderr
    assert (tmp_path / "tuning.txt.damaged").read_text() == "onnxcl tuning 1\ncut"


def test_needs_somewhere_to_write(onnx_run, model):
    assert "cache folder" in onnx_run("tune", model, "--no-cache", status=2).stderr
