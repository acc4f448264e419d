"""onnx-run compare, against the real onnxruntime."""

import shutil
import subprocess
import sys

import numpy as np
import onnx
import pytest
from text_models import save_model

THREE_LAYERS = """(float[4,16] x) => (float[4,16] y) {
    [first] a = MatMul(x, w1)
    [middle] b = MatMul(a, w2)
    [last] y = MatMul(b, w3)
}"""
W1, W2, W3 = np.random.default_rng(0).normal(0, 0.25, (3, 16, 16)).astype(np.float32)


@pytest.fixture
def model(tmp_path):
    return save_model(tmp_path / "model.onnx", THREE_LAYERS, w1=W1, w2=W2, w3=W3)


def named(result):
    return [node["name"] for node in result["first_divergence"]["nodes"]]


def test_agrees_and_saves_a_test_folder(compare, onnx_run, model, tmp_path):
    external = {"save_as_external_data": True, "location": "weights.bin", "size_threshold": 0}
    onnx.save(onnx.load(model), model, **external)
    (tmp_path / "samples").mkdir()
    for index, sample in enumerate((W1[:4], W2[:4])):
        np.save(tmp_path / f"samples/{index}.npy", sample)
    result = compare(model, "-i", tmp_path / "samples", "--layers", "--save", tmp_path / "saved")
    (output,) = result["outputs"]
    assert result["passed"] and result["input_sets"] == 2 and result["first_divergence"] is None
    assert output["name"] == "y" and output["rel_l2"] < 1e-6 and output["top_k_agreement"] == 1
    assert 0 < output["one_ulp_rel_l2"] < 1e-5
    assert [layer["name"] for layer in result["layers"]] == ["a", "b", "y"]
    assert onnx_run("test", tmp_path / "saved").stdout.endswith("1 passed, 0 failed\n")
    assert compare(tmp_path / "saved")["input_sets"] == 2


def test_names_a_corrupted_layer(compare, model, tmp_path):
    corrupted = save_model(tmp_path / "bad.onnx", THREE_LAYERS, w1=W1, w2=W2 * 1.01, w3=W3)
    result = compare(corrupted, "--reference", model, "--layers", status=1)
    assert not result["passed"] and named(result) == ["middle"]
    assert result["outputs"][0]["rel_l2"] == pytest.approx(0.01, rel=1e-3)
    assert [layer["diverges"] for layer in result["layers"]] == [False, True, False]
    assert result["layers"][2]["accumulated"]["rel_l2"] == pytest.approx(0.01, rel=1e-3)
    assert result["arbitration"]["supports"] == "onnxruntime"
    assert compare(corrupted, "--reference", model, "--rtol", 0.02)["passed"]


def test_blames_nodes_whose_launch_leaves_no_onnx_tensor(compare, tmp_path):
    graph = """(float16[4,16] x) => (float16[1,1] y) {
        [product] a = MatMul(x, w) [mean] y = ReduceMean(a)
    }"""
    good = save_model(tmp_path / "good.onnx", graph, w=np.float16(abs(W1)))
    bad = save_model(tmp_path / "bad.onnx", graph, w=np.float16(abs(W1) * 2))
    assert named(compare(bad, "--reference", good, status=1))[0] == "product"


def test_names_an_overflow_and_passes_once_it_is_pinned(compare, tmp_path):
    model = save_model(tmp_path / "m.onnx", THREE_LAYERS, w1=W1 * 1e3, w2=W2 * 1e3, w3=W3 / 1e3)
    result = compare(model, "--precision", "fp16", "--layers", status=1)
    assert result["first_divergence"]["kind"] == "overflows" and named(result) == ["middle"]
    assert result["verdict"]["cause"] == "overflow" and "--fix" in result["verdict"]["next_step"]
    assert "first" not in result["overflowing_nodes"]
    pins = [word for name in result["overflowing_nodes"] for word in ("--fp32-node", name)]
    assert compare(model, "--precision", "fp16", *pins)["passed"]


def test_quantized_outputs_are_measured_in_steps(compare, tmp_path):
    graph = """(float[64] x) => (float[64] y) {
        moved = Add(x, shift) q = QuantizeLinear(moved, scale) y = DequantizeLinear(q, scale)
    }"""
    scale = np.float32(0.125)
    models = [
        save_model(tmp_path / f"{steps}.onnx", graph, scale=scale, shift=np.float32(scale * steps))
        for steps in range(3)
    ]
    assert compare(models[1], "--reference", models[0])["outputs"][0]["steps"] == 1
    assert compare(models[2], "--reference", models[0], status=1)["outputs"][0]["steps"] == 2


def test_the_report_stands_alone_and_escapes_the_model(compare, model, tmp_path):
    proto = onnx.load(model)
    proto.graph.node[1].name = "<script>alert(1)</script>"
    proto.graph.node[2].output[0] = proto.graph.output[0].name = '"><img src=x>'
    onnx.save(proto, model)
    compare(model, "--report", tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    assert "PASSED" in page and page.count("<svg") == 2 and "&lt;script&gt;alert(1)" in page
    assert not any(part in page for part in ("<script", "<img", "<link", "http"))


def test_a_copied_program_finds_python_or_says_how_to_get_it(build_dir, model, tmp_path):
    program = shutil.copy(build_dir / "onnx-run", tmp_path)
    command = [program, "compare", model, "--device", "reference"]
    python = tmp_path / "python3"
    results = []
    for flags in ("", "-S"):  # -S hides the installed packages.
        python.write_text(f'#!/bin/sh\nexec "{sys.executable}" {flags} "$@"\n')
        python.chmod(0o755)
        env = {"PATH": str(tmp_path)}
        results.append(subprocess.run(command, env=env, capture_output=True, text=True))
    assert results[0].returncode == 0 and results[0].stdout.endswith("PASSED\n")
    assert results[1].returncode == 2 and "pip install onnxruntime" in results[1].stderr


@pytest.mark.full
def test_the_evaluator_sides_with_us_where_onnxruntime_saturates(compare, shared):
    result = compare(shared / "cases/matmul_integer_saturation", status=None)
    # Only some CPUs take the instruction that saturates.
    assert result["passed"] or result["verdict"]["cause"] == "reference_fault"


@pytest.mark.full
def test_trained_models(compare, shared):
    folders = sorted(path.parent for path in shared.glob("models/*/model.onnx"))
    assert folders
    assert [
        folder.name for folder in folders if not compare(folder, status=None).get("passed")
    ] == []
