"""NVIDIA's plans keep their weights in one buffer, which launches pass once."""

import subprocess
import sys

import numpy as np
import onnxruntime
import pytest
from text_models import save_model

WIDTH = 192
LAYERS = 6
CHECK = """
import sys, numpy as np, onnxcl
from concurrent.futures import ThreadPoolExecutor
model, arrays, threads = sys.argv[1], np.load(sys.argv[2]), int(sys.argv[3])
session = onnxcl.InferenceSession(model, target=sys.argv[4] or None)
def run(turn):
    rows = 8 + turn % 8
    (y,) = session.run(None, {"x": arrays["x"][:rows]})
    np.testing.assert_allclose(y, arrays["y"][:rows], atol=1e-4)
with ThreadPoolExecutor(threads) as pool:
    print(len(list(pool.map(run, range(8 * threads)))))
"""


@pytest.fixture
def model(tmp_path):
    random = np.random.default_rng(0)
    weights, lines = {}, []
    for i in range(LAYERS):
        weights[f"w{i}"] = random.normal(0, WIDTH**-0.5, (WIDTH, WIDTH)).astype("f")
        weights[f"b{i}"] = random.normal(0, 1, WIDTH).astype("f")
        source, result = f"y{i}" if i else "x", f"y{i + 1}" if i + 1 < LAYERS else "y"
        lines += [f"p{i} = Gemm({source}, w{i}, b{i})", f"{result} = Add(p{i}, {source})"]
    graph = f"(float[n,{WIDTH}] x) => (float[n,{WIDTH}] y) {{ {' '.join(lines)} }}"
    path = save_model(tmp_path / "model.onnx", graph, **weights)
    x = random.normal(size=(40, WIDTH)).astype("f")
    np.savez(
        tmp_path / "arrays.npz", x=x, y=onnxruntime.InferenceSession(path).run(None, {"x": x})[0]
    )
    return path


def start(model, environment, threads, target=""):
    command = [sys.executable, "-c", CHECK, model, model.with_name("arrays.npz"), str(threads)]
    return subprocess.Popen([*command, target], env=environment, stdout=subprocess.PIPE, text=True)


def test_weights_take_one_allocation_and_later_plans_find_them(onnxcl, model):
    arrays = np.load(model.with_name("arrays.npz"))
    session = onnxcl.InferenceSession(model, target="H100")

    def allocations(session, rows):
        (y,), statistics = session.run_with_statistics(None, {"x": arrays["x"][:rows]})
        np.testing.assert_allclose(y, arrays["y"][:rows], atol=1e-4)
        return statistics

    # The kernels' checks allocate too, but only once.
    for rows in (40, 9):
        before = allocations(session, rows).allocations
    session = onnxcl.InferenceSession(model, target="H100")
    first, second = allocations(session, 40), allocations(session, 9)
    assert second.graphs_compiled == 1
    assert first.allocations - before < LAYERS
    assert second.allocations - first.allocations < LAYERS


def test_weights_past_the_largest_allocation_take_several_buffers(model, python_environment, shim):
    small = shim(MAX_ALLOCATION_BYTES=2 * WIDTH * WIDTH * 4 + 4096)
    with start(model, {**python_environment, **small}, 1, "H100") as process:
        assert process.communicate()[0] == "8\n"


@pytest.mark.parametrize("target", ["", "H100"])
def test_two_processes_of_eight_threads_share_the_device(model, python_environment, target):
    for process in [start(model, python_environment, 8, target) for _ in range(2)]:
        assert process.communicate()[0] == "64\n"
