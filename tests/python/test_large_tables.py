"""Tied embeddings are held once, and a table past the device's allocation limit is split."""

import subprocess
import sys

import numpy as np
import onnx
import onnxruntime
import pytest
from cache_models import parse

ROWS, WIDTH = 4096, 128
IDS = np.array([[0, 77, ROWS - 1]])
FLOATS = """(int64[1,n] ids) => (float[1,n,rows] logits) {
    x = Gather(table, ids)
    weights = Transpose(table)
    logits = MatMul(x, weights) }"""
FOUR_BITS = f"""(int64[1,n] ids) => (float[1,n,rows] logits) <int64[2] shape = {{{ROWS}, -1}}> {{
    table = Reshape(blocks, shape)
    x = com.microsoft.GatherBlockQuantized<block_size=32>(table, ids, scales)
    logits = com.microsoft.MatMulNBits<K={WIDTH}, N={ROWS}, block_size=32>(x, blocks, scales) }}"""

# PoCL then allows 256 MiB in one buffer.
SPLIT = """
import sys, numpy as np, onnxcl
table = np.load(sys.argv[2], mmap_mode="r")
ids = np.array([[0, len(table) // 3 + 200, len(table) // 2, -1]])
session = onnxcl.InferenceSession(sys.argv[1], device="cpu", last_position="logits")
x, logits = session.run(None, {"ids": ids})
np.testing.assert_array_equal(x, table[ids])
np.testing.assert_allclose(logits[0, 0], table @ table[-1], rtol=1e-4)
"""


def with_weights(graph, **weights):
    model = onnx.load_from_string(parse(graph))
    model.graph.initializer.extend(onnx.numpy_helper.from_array(x, n) for n, x in weights.items())
    return model


@pytest.mark.parametrize("graph", [FLOATS, FOUR_BITS], ids=["floats", "four_bits"])
def test_tied_embeddings_are_held_once(onnxcl, graph):
    random = np.random.default_rng(0)
    weights = {"table": random.standard_normal((ROWS, WIDTH), np.float32)}
    if graph is FOUR_BITS:
        weights = {
            "blocks": random.integers(0, 256, (ROWS, WIDTH // 32, 16), np.uint8),
            "scales": random.random((ROWS, WIDTH // 32), np.float32),
        }
    model = with_weights(graph, **weights).SerializeToString()
    session = onnxcl.InferenceSession(model, last_position="logits")
    (logits,), statistics = session.run_with_statistics(None, {"ids": IDS})
    (expected,) = onnxruntime.InferenceSession(model).run(None, {"ids": IDS})
    np.testing.assert_allclose(logits, expected[:, -1:], rtol=1e-4, atol=1e-3)
    table, *scales = (x.nbytes for x in weights.values())
    # The scales have a copy for each reader.
    assert statistics.weight_bytes <= table + 2 * sum(scales) + 1024


@pytest.mark.full
def test_a_table_past_the_allocation_limit_is_split(python_environment, tmp_path):
    table = np.random.default_rng(0).random((140_001, 512), np.float32)
    np.save(tmp_path / "table.npy", table)
    graph = FLOATS.replace("=> (", "=> (float[1,n,512] x, ")
    onnx.save(with_weights(graph, table=table), tmp_path / "model.onnx")
    command = [sys.executable, "-c", SPLIT, tmp_path / "model.onnx", tmp_path / "table.npy"]
    subprocess.run(command, env={**python_environment, "POCL_MEMORY_LIMIT": "1"}, check=True)
