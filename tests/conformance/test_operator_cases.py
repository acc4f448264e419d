"""Checks the models of operator_cases.py against onnxruntime."""

from functools import partial

import numpy as np
import onnx
import onnxruntime
import pytest
from case_tools import Weight
from conformance_tools import run_folders
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator
from operator_cases import FAMILIES
from text_models import save_data_set

DOMAIN_VERSIONS = {"com.microsoft": 1, "ai.onnx.ml": 3}


def declare(name, examples):
    """The sizes that differ between the examples are dynamic."""
    sizes = zip(*(example.shape for example in examples), strict=True)
    shape = [size[0] if len(set(size)) == 1 else None for size in sizes]
    dtype = helper.np_dtype_to_tensor_dtype(examples[0].dtype)
    return helper.make_tensor_value_info(name, dtype, shape)


def input_sets(case):
    return [[x for x in case.inputs if isinstance(x, np.ndarray)], *case.later]


def make_model(case):
    names = ["" if value is None else f"x{i}" for i, value in enumerate(case.inputs)]
    named = list(zip(names, case.inputs, strict=True))
    fed = [name for name, x in named if isinstance(x, np.ndarray)]
    outputs = [f"y{i}" for i in range(case.outputs)]
    graph = helper.make_graph(
        [helper.make_node(case.op, names, outputs, domain=case.domain, **case.attributes)],
        case.op,
        [declare(name, examples) for name, *examples in zip(fed, *input_sets(case), strict=True)],
        [onnx.ValueInfoProto(name=name) for name in outputs],
        [numpy_helper.from_array(x.array, name) for name, x in named if isinstance(x, Weight)],
    )
    if case.op.endswith("MultiHeadAttention"):
        # onnxruntime cannot infer the type of the scores.
        for value in graph.output:
            value.type.tensor_type.elem_type = onnx.TensorProto.FLOAT
    opsets = [helper.make_opsetid("", case.opset)]
    if case.domain:
        opsets.append(helper.make_opsetid(case.domain, DOMAIN_VERSIONS[case.domain]))
    return helper.make_model(graph, opset_imports=opsets, ir_version=10)


def make_oracle(case, model):
    """Gives a function from the feed to the outputs."""
    if case.oracle:
        stored = {x.name: numpy_helper.to_array(x) for x in model.graph.initializer}
        return lambda feed: case.oracle(*map((stored | feed).get, model.graph.node[0].input))
    if case.by_onnx:
        return partial(ReferenceEvaluator(model).run, None)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    return partial(onnxruntime.InferenceSession(model.SerializeToString(), options).run, None)


def save_case(case, folder):
    model = make_model(case)
    oracle = make_oracle(case, model)
    names = [value.name for value in model.graph.input]
    output_sets = []
    for index, inputs in enumerate(input_sets(case)):
        output_sets.append(oracle(dict(zip(names, inputs, strict=True))))
        if case.tidy:
            case.tidy(inputs, output_sets[-1])
        save_data_set(folder, inputs, output_sets[-1], index, case.tolerance)
    for value, *examples in zip(model.graph.output, *output_sets, strict=True):
        value.CopyFrom(declare(value.name, examples))
    onnx.save(model, folder / "model.onnx")
    return folder


def check(onnx_run, tmp_path, cases, device):
    folders = [save_case(case, tmp_path / f"{i}_{case.op}") for i, case in enumerate(cases)]
    results = run_folders(onnx_run, folders, device)
    problems = [
        f"{folder.name} {case.attributes}: {results[str(folder)]['message']}"
        for case, folder in zip(cases, folders, strict=True)
        if not results[str(folder)]["passed"]
    ]
    assert not problems, "\n".join(problems)


# Random bytes make infinite scales for DequantizePacked.
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("family", FAMILIES)
def test_lowering(onnx_run, tmp_path, family):
    check(onnx_run, tmp_path, FAMILIES[family], "reference")


@pytest.mark.full
@pytest.mark.parametrize("family", FAMILIES)
def test_on_device(onnx_run, tmp_path, family):
    check(onnx_run, tmp_path, FAMILIES[family], "opencl")
