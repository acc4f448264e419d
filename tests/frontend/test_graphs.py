"""Checks the graphs of graph_cases.py against onnxruntime."""

import onnx
import onnx.parser
import onnxruntime
import pytest
from graph_cases import CASES
from text_models import save_data_set


def make_model(case):
    opsets = f'["" : {case.opset}, "com.microsoft" : 1]'
    return onnx.parser.parse_model(f"<ir_version: 10, opset_import: {opsets}> g {case.graph}")


def save_case(case, folder):
    model = make_model(case)
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    names = [value.name for value in model.graph.input]
    for index, inputs in enumerate(case.runs):
        outputs = session.run(None, dict(zip(names, inputs, strict=True)))
        save_data_set(folder, inputs, outputs, index, {"rel_l2": 1e-5})
    onnx.save(model, folder / "model.onnx")
    return folder


@pytest.mark.parametrize("name", CASES)
def test_on_the_reference(onnx_run, tmp_path, name):
    onnx_run("test", "--device", "reference", save_case(CASES[name], tmp_path))


# Nothing else in the default tests gives GroupQueryAttention to real kernels.
@pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=[] if name.startswith("group_query") else pytest.mark.full)
        for name in CASES
    ],
)
def test_on_the_device(onnx_run, tmp_path, name):
    onnx_run("test", save_case(CASES[name], tmp_path))
