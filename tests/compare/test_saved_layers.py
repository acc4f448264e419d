"""compare --save --layers, and test --layers on a machine without Python."""

import json
import shutil

import numpy as np
import pytest
from text_models import save_model

GRAPH = """(float[1,4,64,64] x) => (float[1,4,1,1] y) {
    [first] a = Conv(x, w)
    [softmax] b = Softmax<axis=1>(a)
    [last] c = Conv(b, w)
    [mean] y = GlobalMaxPool(c)
}"""
WEIGHTS = np.random.default_rng(0).normal(size=(4, 4, 1, 1)).astype(np.float32)


@pytest.fixture
def model(tmp_path):
    return save_model(tmp_path / "model.onnx", GRAPH, w=WEIGHTS)


@pytest.fixture
def faulty_driver(build_dir, onnx_run, model, tmp_path):
    """One that goes wrong only after it has passed the known-answer checks."""
    shim = build_dir / "tests/drivers/libshim.so"
    env = {"ONNXCL_OPENCL_LIBRARY": str(shim)}
    onnx_run(model, "--cache-dir", tmp_path / "cache", env=env)
    shutil.rmtree(tmp_path / "cache/programs")
    return {**env, "ONNXCL_SHIM_CORRUPT": "run_rows_normalize"}


def check(onnx_run, folder, *flags, status=0, env=None):
    """With no Python in reach. PoCL needs the linker."""
    programs = folder.with_name("programs")
    if not programs.exists():
        programs.mkdir()
        (programs / "ld").symlink_to(shutil.which("ld"))
    env = {"PATH": str(programs), "ONNXCL_PYTHON": "absent", **(env or {})}
    result = onnx_run("test", folder, "--layers", "--json", *flags, status=status, env=env)
    return json.loads(result.stdout)["cases"][0]


@pytest.mark.parametrize("budget_mib", [256, pytest.param(0.1, marks=pytest.mark.full), 0.01])
def test_names_the_layer_of_a_faulty_kernel(
    compare, onnx_run, model, faulty_driver, tmp_path, budget_mib
):
    saved = tmp_path / "saved"
    compare(model, "--save", saved, "--layers", "--layer-budget", budget_mib)
    stored = sum(path.stat().st_size for path in saved.glob("*/layers/*"))
    assert stored <= budget_mib * 2**20
    assert onnx_run("test", saved, "--layers").stdout.count("all 4 layers agree") == 1

    case = check(onnx_run, saved, "--cache-dir", tmp_path / "cache", status=1, env=faulty_driver)
    first = case["layers"]["bad"][0]
    assert [node["name"] for node in first["nodes"]] == ["softmax"]
    assert "first bad layer: softmax (Softmax), tensor 'b', kernel softmax" in case["message"]
    # Stored whole, the reference's value keeps the error from reaching later layers.
    assert len(case["layers"]["bad"]) == 1 or budget_mib < 256


def test_compare_blames_a_faulty_kernel_on_us(compare, model, tmp_path, faulty_driver):
    cache = ["--cache-dir", tmp_path / "cache"]
    verdict = compare(model, *cache, status=1, env=faulty_driver)["verdict"]
    assert (verdict["cause"], verdict["tensor"]) == ("our_fault", "b")
    assert "Kernel: softmax" in verdict["reason"]


def test_missing_stale_and_damaged_layers_are_refused(compare, onnx_run, model, tmp_path):
    saved = tmp_path / "saved"
    compare(model, "--save", saved, "--layers")
    index = saved / "test_data_set_0/layers/index.json"
    for text, message in (('{"version": 2}', "newer onnx-run"), ("[]", "not an index")):
        index.write_text(text)
        assert message in check(onnx_run, saved, status=1)["message"]
    compare(model, "--save", saved, "--seed", 1)
    assert not list(index.parent.iterdir())
    assert "holds no layers" in check(onnx_run, saved, status=1)["message"]
