"""Loading and planning must grow about linearly with the graph. Run with -s to see the figures."""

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


@pytest.mark.full
@pytest.mark.parametrize("block", [residual_block, elementwise_block, reshaping_block])
def test_ten_times_the_nodes(build_dir, tmp_path, block):
    runs = []
    for count in (5_000, 50_000):
        model = save_chain(tmp_path / "model.onnx", block, count)
        command = ("inspect", "--plan", "--dim", "n=4", model)
        # A core's speed varies with its neighbours' load, which the quickest run felt least.
        tries = [measured_run(build_dir, *command) for _ in range(3)]
        assert [attempt.errors for attempt in tries if attempt.status != 0] == []
        run = min(tries, key=lambda attempt: attempt.seconds)
        print(f"\n{count} nodes: {run.seconds:.2f} s, {run.peak_bytes / 2**20:.0f} MiB", end=" ")
        runs.append(run)
    small, large = runs
    assert large.seconds <= 15 * small.seconds
    assert large.peak_bytes <= 15 * small.peak_bytes
