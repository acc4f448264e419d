"""Products whose last tiles alone are split."""

import json

import numpy as np
import pytest
from text_models import save_model

TARGET = "--target=AMD"


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
def test_whole_and_split_tiles_give_the_product(onnx_run, tmp_path, precision):
    """Two batches of 7 x 3 ragged tiles, on 40 compute units."""
    random = np.random.default_rng(0)
    a, b = (random.integers(-3, 4, s).astype(np.float32) for s in ((2, 430, 200), (2, 200, 300)))
    graph = "(float[2,430,200] a) => (float[2,430,300] y) { y = MatMul(a, b) }"
    model = save_model(tmp_path / "model.onnx", graph, b=b)
    np.save(tmp_path / "a.npy", a)
    flags = (TARGET, f"--precision={precision}", "--variant=tiled_fma:m=64,n=128,tail_splits=3")
    plan = json.loads(onnx_run("inspect", model, "--plan", "--json", *flags).stdout)["plan"]
    assert "tail_splits=3" in plan[-1]["parameters"]
    onnx_run("run", model, "--input", tmp_path / "a.npy", "-o", tmp_path, *flags)
    np.testing.assert_array_equal(np.load(tmp_path / "output_0.npy"), a @ b)


def test_a_stored_choice_of_splits_keeps_its_meaning(onnx_run, tmp_path):
    graph = "(float[4096,4096] a, float[4096,4096] b) => (float[4096,4096] y) { y = MatMul(a, b) }"
    model = save_model(tmp_path / "model.onnx", graph)

    def parameters(*flags):
        report = onnx_run("inspect", model, "--plan", "--json", "--target=H100", *flags)
        return json.loads(report.stdout)["plan"][-1]["parameters"]

    assert "tail_splits" in parameters()
    assert "tail_splits" not in parameters("--variant=tiled_fma:m=64,n=128,splits=1")
