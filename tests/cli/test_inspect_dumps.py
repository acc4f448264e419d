"""What `inspect` shows of the compiler's work: kernels, IR and waits."""

import json
import re

import numpy as np
import pytest
from text_models import save_model


@pytest.fixture
def conv(tmp_path):
    graph = """(float[1,8,16,16] x) => (float[] y) {
        c = Conv<pads=[1,1,1,1]>(x, w)
        y = Relu(c)
    }"""
    return save_model(tmp_path / "conv.onnx", graph, w=np.ones((8, 8, 3, 3), np.float32))


@pytest.fixture
def branch(tmp_path):
    """The host must wait for the condition before it can plan the rest."""
    graph = """(float[8,16] x) => (float[] y) {
        total = ReduceSum<keepdims=0>(x)
        positive = Greater(total, zero)
        y = If(positive) <then_branch = a () => (float[] t) { t = MatMul(x, w) },
                          else_branch = b () => (float[] e) { e = Softmax(x) }>
    }"""
    weights = {"w": np.ones((16, 16), np.float32), "zero": np.float32(0)}
    return save_model(tmp_path / "branch.onnx", graph, **weights)


@pytest.fixture
def dump(onnx_run, tmp_path_factory):
    """Gives the JSON report and the text of each file."""

    def run(model, *flags):
        folder = tmp_path_factory.mktemp("dump") / "new"
        result = onnx_run("inspect", model, "--plan", "--json", "--dump-kernels", folder, *flags)
        return json.loads(result.stdout), {path.name: path.read_text() for path in folder.iterdir()}

    return run


@pytest.mark.parametrize("flags", [(), ("--target", "Mali-G610")])
def test_the_plan_names_every_file(dump, conv, flags):
    report, files = dump(conv, *flags)
    assert report["preparation"]
    assert {step["file"] for step in report["plan"] + report["preparation"]} == set(files)
    assert len(set(files.values())) == len(files)
    assert any(name.startswith("indirect_conv_float-") for name in files)
    for text in files.values():
        assert text.startswith("// options: ")
        assert "#include" not in text


def test_the_text_plan_names_them_too(onnx_run, conv, tmp_path):
    text = onnx_run("inspect", conv, "--dump-kernels", tmp_path / "out").stdout
    assert set(re.findall(r"\S+\.cl\b", text)) == {x.name for x in (tmp_path / "out").iterdir()}


def test_a_phone_gets_its_own_options_and_images(dump, conv):
    _, files = dump(conv, "--target", "Adreno-740")
    assert not any("correctly-rounded" in text for text in files.values())
    assert any("#define B_IN_IMAGE 1" in text for text in files.values())
    assert not any("#define UNROLLS_STORES 0" in text for text in files.values())


@pytest.mark.parametrize(
    ("target", "wanted"), [("Mali-G715", "#define IN_HARDWARE 1"), ("H100", "cp.async")]
)
def test_instructions_that_the_device_lacks(dump, conv, target, wanted):
    report, files = dump(conv, "--target", target)
    assert any(wanted in text for text in files.values())
    assert report["programs_built"] == 0


def test_a_model_that_must_run_to_be_planned(dump, branch):
    report, files = dump(branch, "--target", "H100")
    assert [step["variant"] for step in report["plan"]][-1] == "tiled_fma"
    assert all("asm(" in text for text in files.values())
    assert dump(branch, "--target", "H100", "--device", "reference")[1] == files


def test_a_folder_that_cannot_be_made(onnx_run, conv):
    assert str(conv) in onnx_run("inspect", conv, "--dump-kernels", conv, status=2).stderr


def test_waits_are_marked(onnx_run, branch):
    plan = json.loads(onnx_run("inspect", branch, "--plan", "--json").stdout)["plan"]
    waits_after = [step["nodes"][-1]["op"] for step in plan[:-1] if step["then_waits"]]
    assert waits_after == ["Greater"]
    assert re.search(r"Greater.*\n\s+host\s+wait", onnx_run("inspect", branch, "--plan").stdout)


def test_ir_after_each_pass(onnx_run, conv):
    stages = json.loads(onnx_run("inspect", conv, "--dump-ir", "--json").stdout)["ir"]
    assert stages[0]["stage"] == "lowering"
    assert stages[0]["text"] != stages[-1]["text"]
    text = onnx_run("inspect", conv, "--dump-ir").stdout
    assert all(f"after {stage['stage']}:" in text for stage in stages)
    assert stages[0]["text"].splitlines()[0] in text
