"""onnx-run tune, and the files that it writes."""

import json
from pathlib import Path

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


def products(report):
    return [problem for problem in report["problems"] if problem["key"].startswith("product,")]


def plan(onnx_run, model, *flags):
    return onnx_run("inspect", model, "--plan", *flags)


def test_speeds_up_a_bad_default_for_a_later_process(onnx_run, tmp_path):
    model = save_model(tmp_path / "model.onnx", 384)
    flags = (*BAD_DEFAULT, "--cache-dir", tmp_path / "cache")
    before = plan(onnx_run, model, *flags).stdout
    onnx_run("run", model, *flags, "-o", tmp_path / "before")

    (problem,) = products(tune(onnx_run, model, *flags, candidates=5))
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
        key = products(report)[0]["key"]
        file.write_text(f"onnxcl tuning 2\r\n# note\r\ndevice {device}\r\n{key} {choice}\r\n")
        return plan(onnx_run, model, "--tuning-file", file).stdout

    assert "m0=3" in plan_with("native_float:m0=3")
    assert "m0=3" not in default
    assert plan_with("native_float:m0=3", device="Another") == default
    for illegal in ("native_float:m0=-1", "native_float:q=1", "unknown"):
        assert plan_with(illegal) == default


def save_nodes(path, nodes, inputs, weights):
    random = np.random.default_rng(0)
    graph = helper.make_graph(
        nodes,
        "layers",
        [helper.make_tensor_value_info(k, TensorProto.FLOAT, v) for k, v in inputs.items()],
        [
            helper.make_tensor_value_info(k, TensorProto.FLOAT, None)
            for n in nodes
            for k in n.output
        ],
        [numpy_helper.from_array(random.random(v, np.float32), k) for k, v in weights.items()],
    )
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 23)]), path)
    return path


def save_format_1_model(path):
    """The first release tuned this, with BAD_DEFAULT and 200 rows, into tuning_format_1.txt."""
    nodes = [helper.make_node("MatMul", ["x", "w"], ["y"]), helper.make_node("Conv", "ik", "o")]
    inputs = {"x": ["rows", 256], "i": [1, 32, 26, 26]}
    return save_nodes(path, nodes, inputs, {"w": [256, 256], "k": [64, 32, 3, 3]})


def choices(onnx_run, model, *flags):
    steps = json.loads(plan(onnx_run, model, "--json", *flags).stdout)["plan"]
    return {f"{step['variant']}:{step['parameters']}".rstrip(":") for step in steps}


def test_a_file_of_format_1_takes_effect_and_survives_tuning(onnx_run, model, tmp_path):
    old_model = save_format_1_model(tmp_path / "old.onnx")
    file = tmp_path / "tuning.txt"
    device = json.loads(plan(onnx_run, model, "--json").stdout)["device"]
    header, _, _, *results = (
        Path(__file__).with_name("tuning_format_1.txt").read_text().splitlines()
    )
    assert header == "onnxcl tuning 1"
    file.write_text("\n".join([header, f"device {device} as Mali-G77", *results, ""]))
    conv, product = (line.split()[1] for line in results)
    # Format 1 knew only this tile.
    conv += ":tile=4"
    flags = (*BAD_DEFAULT, "--tuning-file", file)

    assert not {conv, product} & choices(onnx_run, old_model, *BAD_DEFAULT, "--dim", "rows=200")
    assert {conv, product} <= choices(onnx_run, old_model, *flags, "--dim", "rows=200")
    assert product not in choices(onnx_run, old_model, *flags, "--dim", "rows=5")

    tune(onnx_run, model, *flags)
    header, *lines = file.read_text().splitlines()
    assert header == "onnxcl tuning 2"
    assert set(results) <= set(lines)
    assert {conv, product} <= choices(onnx_run, old_model, *flags, "--dim", "rows=200")


def keys(onnx_run, model, *flags):
    report = onnx_run("tune", model, "--json", "--budget=0", *flags)
    return {problem["key"] for problem in json.loads(report.stdout)["problems"]}


def test_keys_tell_apart_layers_of_equal_sizes(onnx_run, tmp_path):
    nodes = [
        helper.make_node("Conv", "ak", "1"),
        helper.make_node("Conv", "bk", "2", strides=[2, 2]),
        helper.make_node("Conv", "ck", "3", dilations=[2, 2]),
        helper.make_node("MatMul", "xw", "4"),
        helper.make_node("MatMul", "xv", "5"),
    ]
    inputs = {"a": [1, 8, 6, 6], "b": [1, 8, 9, 9], "c": [1, 8, 8, 8], "x": [8, 8], "v": [8, 8]}
    model = save_nodes(tmp_path / "m.onnx", nodes, inputs, {"k": [8, 8, 3, 3], "w": [8, 8]})
    found = keys(onnx_run, model, "--tuning-file", tmp_path / "tuning.txt")
    assert len(found) == 5
    assert len({key.split("/")[0] for key in found}) == 2


def test_an_attention_result_serves_only_its_type(onnx_run, tmp_path):
    nodes = [helper.make_node("Attention", "qkv", "y")]
    model = save_nodes(tmp_path / "m.onnx", nodes, dict.fromkeys("qkv", (1, 2, 32, 16)), {})
    file = tmp_path / "tuning.txt"
    device = json.loads(plan(onnx_run, model, "--json").stdout)["device"]
    key = "attention,1x2x32x32,16/type=float32,tf32=0,depth=16"
    file.write_text(f"onnxcl tuning 2\ndevice {device} as H100\n{key} attention_steps\n")
    assert "attention_fma" in plan(onnx_run, model, "--target", "H100").stdout
    flags = ("--target", "H100", "--tuning-file", file)
    assert "attention_fma" not in plan(onnx_run, model, *flags).stdout
    assert "attention_mma" in plan(onnx_run, model, *flags, "--precision", "fp16").stdout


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
