"""The tests that ship with the onnx package, at their own tolerance."""

import shutil
from pathlib import Path

import numpy as np
import onnx
import pytest
from conformance_tools import DEVICES, read_operators, run_folders
from text_models import save_data_set

DATA = Path(onnx.__file__).parent / "backend/test/data"
SUITES = ["node", "pytorch-converted", "pytorch-operator", "simple"]
LIGHT_MODELS = sorted(path.stem.removeprefix("light_") for path in DATA.glob("light/*.onnx"))


def read_known_failures():
    lines = Path(__file__).with_name("known_failures.txt").read_text().splitlines()
    return dict(line.split(": ", 1) for line in lines if line and not line.startswith("#"))


def may_use_host(folder, host_ops):
    graph = onnx.load(folder / "model.onnx").graph
    types = {value.type.tensor_type.elem_type for value in [*graph.input, *graph.output]}
    return onnx.TensorProto.STRING in types or any(node.op_type in host_ops for node in graph.node)


def test_known_failures_are_few_and_exist():
    known = read_known_failures()
    assert all((DATA / name).is_dir() for name in known)
    in_node = sum(name.startswith("node/") for name in known)
    assert len(list((DATA / "node").iterdir())) - in_node >= 1600
    assert len(known) - in_node <= 10


@pytest.mark.parametrize("suite", SUITES)
@pytest.mark.parametrize("device", DEVICES)
def test_suite(onnx_run, build_dir, device, suite):
    known = read_known_failures()
    host_ops = {op.name for op in read_operators(build_dir) if op.runs_on == "host"}
    folders = sorted(path.parent for path in (DATA / suite).glob("*/model.onnx"))
    results = run_folders(onnx_run, folders, device)
    problems = []
    for folder in folders:
        name = f"{suite}/{folder.name}"
        result = results[str(folder)]
        if result["passed"] == (name in known):
            problems.append(f"{name}: {result['message'] or 'passes, but is a known failure'}")
        elif result["host_nodes"] > 0 and not may_use_host(folder, host_ops):
            problems.append(f"{name}: {result['host_nodes']} nodes ran on the host")
    assert folders
    assert not problems, "\n".join(problems)


def light_input(model):
    """As ONNX's own runner makes it."""
    weights = {tensor.name for tensor in model.graph.initializer}
    (value,) = (value for value in model.graph.input if value.name not in weights)
    shape = [dim.dim_value or 1 for dim in value.type.tensor_type.shape.dim]
    return (np.arange(np.prod(shape)).reshape(shape) / np.prod(shape)).astype(np.float32)


@pytest.mark.parametrize("name", LIGHT_MODELS)
def test_light_model(onnx_run, tmp_path, name):
    shutil.copy(DATA / f"light/light_{name}.onnx", tmp_path / "model.onnx")
    shutil.copy(DATA / f"real/test_{name}/data.json", tmp_path)
    expected = onnx.load_tensor(DATA / f"light/light_{name}_output_0.pb")
    inputs = [light_input(onnx.load(tmp_path / "model.onnx"))]
    save_data_set(tmp_path, inputs, [onnx.numpy_helper.to_array(expected)])
    (result,) = run_folders(onnx_run, [tmp_path], "opencl").values()
    assert result["passed"], result["message"]
    assert result["host_nodes"] == 0
