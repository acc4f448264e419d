"""The tests that ship with the onnx package, at their own tolerance."""

import re
import shutil
from pathlib import Path

import numpy as np
import onnx
import pytest
from conformance_tools import read_operators, run_folders
from node_tests import node_test_folder
from text_models import save_data_set

DATA = Path(onnx.__file__).parent / "backend/test/data"
# One test in this many builds its kernels in every run; the reference runs them all.
SAMPLING = 3
LIGHT_MODELS = sorted(path.stem.removeprefix("light_") for path in DATA.glob("light/*.onnx"))


# Their tolerance is less than the rounding between their nodes, which other forms do not fuse away.
ONLY_AS_GIVEN = re.compile(r"test_attention_4d_causal_fp16$|test_logsoftmax_small.*expanded")


def read_known_failures():
    lines = Path(__file__).with_name("known_failures.txt").read_text().splitlines()
    return dict(line.split(": ", 1) for line in lines if line and not line.startswith("#"))


def suite_folders():
    """By their names in known_failures.txt."""
    suites = {"node": node_test_folder(), "simple": DATA / "simple"}
    return {
        f"{suite}/{path.parent.name}": path.parent
        for suite, folder in suites.items()
        for path in sorted(folder.glob("*/model.onnx"))
    }


def may_use_host(folder, host_ops):
    graph = onnx.load(folder / "model.onnx").graph
    types = {value.type.tensor_type.elem_type for value in [*graph.input, *graph.output]}
    return onnx.TensorProto.STRING in types or any(node.op_type in host_ops for node in graph.node)


def test_known_failures_are_counted_and_exist():
    known = read_known_failures()
    assert known.keys() <= suite_folders().keys()
    # Lower these when a test is mended.
    in_node = sum(name.startswith("node/") for name in known)
    assert (in_node, len(known) - in_node) == (47, 2)


@pytest.mark.parametrize(
    ("device", "step"),
    [("reference", 1), ("opencl", SAMPLING), pytest.param("opencl", 1, marks=pytest.mark.full)],
)
def test_suite(onnx_run, build_dir, device, step):
    known = read_known_failures()
    host_ops = {op.name for op in read_operators(build_dir) if op.runs_on == "host"}
    folders = dict(list(suite_folders().items())[::step])
    results = run_folders(onnx_run, list(folders.values()), device)
    problems = []
    for name, folder in folders.items():
        result = results[str(folder)]
        if result["passed"] == (name in known):
            problems.append(f"{name}: {result['message'] or 'passes, but is a known failure'}")
        elif device == "opencl" and result["host_nodes"] and not may_use_host(folder, host_ops):
            problems.append(f"{name}: {result['host_nodes']} nodes ran on the host")
    assert folders
    assert not problems, "\n".join(problems)


def make_sizes_dynamic(model, _data_set):
    for value in model.graph.input:
        for dim in value.type.tensor_type.shape.dim:
            dim.Clear()


def make_inputs_constant(model, data_set):
    for index, value in enumerate(model.graph.input):
        tensor = onnx.load_tensor(data_set / f"input_{index}.pb")
        tensor.name = value.name
        model.graph.initializer.append(tensor)
        (data_set / f"input_{index}.pb").unlink()


@pytest.mark.parametrize("change", [make_sizes_dynamic, make_inputs_constant])
def test_node_tests_in_another_form(onnx_run, tmp_path, change):
    """The suite's models have fixed sizes and no weights, unlike real ones."""
    known = read_known_failures()
    folders = []
    for source in sorted(node_test_folder().iterdir()):
        model = onnx.load(source / "model.onnx")
        takes_tensors = all(value.type.HasField("tensor_type") for value in model.graph.input)
        if (
            takes_tensors
            and f"node/{source.name}" not in known
            and not ONLY_AS_GIVEN.match(source.name)
        ):
            folders.append(shutil.copytree(source, tmp_path / source.name))
            change(model, folders[-1] / "test_data_set_0")
            onnx.save(model, folders[-1] / "model.onnx")
    results = run_folders(onnx_run, folders, "reference").values()
    assert len(results) > 2000
    assert [f"{case['name']}: {case['message']}" for case in results if not case["passed"]] == []


def light_input(model):
    """As ONNX's own runner makes it."""
    weights = {tensor.name for tensor in model.graph.initializer}
    (value,) = (value for value in model.graph.input if value.name not in weights)
    shape = [dim.dim_value or 1 for dim in value.type.tensor_type.shape.dim]
    return (np.arange(np.prod(shape)).reshape(shape) / np.prod(shape)).astype(np.float32)


@pytest.mark.parametrize("name", LIGHT_MODELS)
def test_light_model_runs(onnx_run, tmp_path, name):
    """A smoke test: the weights are constant, so most outputs are uniform whatever the logits."""
    shutil.copy(DATA / f"light/light_{name}.onnx", tmp_path / "model.onnx")
    shutil.copy(DATA / f"real/test_{name}/data.json", tmp_path)
    expected = onnx.load_tensor(DATA / f"light/light_{name}_output_0.pb")
    inputs = [light_input(onnx.load(tmp_path / "model.onnx"))]
    save_data_set(tmp_path, inputs, [onnx.numpy_helper.to_array(expected)])
    (result,) = run_folders(onnx_run, [tmp_path], "opencl").values()
    assert result["passed"], result["message"]
    assert result["host_nodes"] == 0
