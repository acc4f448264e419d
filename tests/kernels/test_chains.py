"""Whole models give the same bits in chains as launch by launch."""

import json

import numpy as np
import pytest
from template_cases import mobile_block, others


def bench(onnx_run, model, folder, *flags):
    inputs = [f"--input={path}" for path in sorted(model.parent.glob("test_data_set_0/input_*"))]
    arguments = [model, *inputs, "--json", "--runs=1", "--warmup=1", "--output-dir", folder]
    result = onnx_run("bench", *arguments, *flags)
    assert "warning" not in result.stderr, result.stderr
    return json.loads(result.stdout), [np.load(path) for path in sorted(folder.glob("*.npy"))]


def chained_share(onnx_run, model, folder):
    report, outputs = bench(onnx_run, model, folder / "chained")
    plain, expected = bench(onnx_run, model, folder / "apart", "--disable-pass=chain")
    assert plain["chains"] == 0 and plain["launches"] == report["launches"]
    assert len(outputs) == len(expected) > 0
    for output, wanted in zip(outputs, expected, strict=True):
        assert output.tobytes() == wanted.tobytes()
    return report["chained_launches"] / report["launches"]


@pytest.mark.parametrize("model", [mobile_block, others])
def test_small_models(onnx_run, tmp_path, model):
    assert chained_share(onnx_run, model(tmp_path / "model.onnx"), tmp_path) > 0.5


@pytest.mark.full
def test_shared_models(onnx_run, shared, tmp_path):
    models = sorted(shared.glob("models/*/model.onnx"))
    shares = [chained_share(onnx_run, model, tmp_path / model.parent.name) for model in models]
    assert np.median(shares) > 0.9
