"""Loading and planning must grow about linearly with the graph. Run with -s to see the figures."""

from statistics import fmean, median

import numpy as np
import onnx
import pytest
from measuring import measured_run
from onnx import TensorProto, helper, numpy_helper


def residual_block(x, y):
    yield "MatMul", [x, "w"], f"{y}.product"
    yield "Add", [f"{y}.product", "b"], f"{y}.sum"
    yield "Relu", [f"{y}.sum"], f"{y}.active"
    yield "Softmax", [f"{y}.active"], f"{y}.weights"
    yield "Add", [f"{y}.weights", x], y


def elementwise_block(x, y):
    yield "Tanh", [x], f"{y}.bent"
    yield "Add", [f"{y}.bent", "b"], y


def reshaping_block(x, y):
    yield "Shape", [x], f"{y}.shape"
    yield "Transpose", [x], f"{y}.turned"
    yield "Reshape", [f"{y}.turned", f"{y}.shape"], f"{y}.mixed"
    yield "Add", [f"{y}.mixed", "x0"], y


def save_chain(path, block, node_count):
    blocks = node_count // len(list(block("x", "y")))
    nodes = [
        helper.make_node(op, inputs, [output])
        for i in range(blocks)
        for op, inputs, output in block(f"x{i}", f"x{i + 1}")
    ]
    ends = [
        helper.make_tensor_value_info(f"x{i}", TensorProto.FLOAT, ["n", 8]) for i in (0, blocks)
    ]
    weights = [
        numpy_helper.from_array(np.eye(8, dtype=np.float32), "w"),
        numpy_helper.from_array(np.arange(8, dtype=np.float32), "b"),
    ]
    graph = helper.make_graph(nodes, "chain", ends[:1], ends[1:], weights)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)]), path)
    return path


def growth_of_time(build_dir, small_model, large_model):
    """A core's speed varies with its neighbours' load. So that both sizes feel the same, the large
    run lies between small ones that together take as long."""
    models = [small_model] * 5 + [large_model] + [small_model] * 5
    runs = [measured_run(build_dir, "inspect", "--plan", "--dim", "n=4", m) for m in models]
    assert [run.errors for run in runs if run.status != 0] == []
    large = runs.pop(5)
    small_seconds = fmean(run.seconds for run in runs)
    print(f"\n{small_seconds:.2f} s, {large.seconds:.2f} s, {large.peak_bytes / 2**20:.0f} MiB")
    assert large.peak_bytes <= 15 * min(run.peak_bytes for run in runs)
    return large.seconds / small_seconds


@pytest.mark.full
@pytest.mark.timed
@pytest.mark.parametrize("block", [residual_block, elementwise_block, reshaping_block])
def test_ten_times_the_nodes(build_dir, tmp_path, block):
    models = [save_chain(tmp_path / f"{count}.onnx", block, count) for count in (5_000, 50_000)]
    assert median(growth_of_time(build_dir, *models) for _ in range(3)) <= 15
