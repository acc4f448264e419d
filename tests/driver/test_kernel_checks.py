"""A driver whose compiler is wrong never gives a wrong answer: docs/drivers.md."""

import os
import signal
import subprocess

import numpy as np
import pytest
from text_models import save_data_set, save_model

PRODUCT = "run_gemm_native"


@pytest.fixture
def run_test(onnx_run, tmp_path):
    def run(case, env, status=0, target="Mali-G77"):
        flags = ["--cache-dir", tmp_path / "cache", "--target", target]
        return onnx_run("test", case, *flags, env=env, status=status)

    return run


@pytest.fixture
def product(tmp_path):
    a, b = np.random.default_rng(0).uniform(-1, 1, (2, 24, 24)).astype(np.float32)
    graph = "(float[24,24] a) => (float[24,24] y) { y = MatMul(a, b) }"
    save_model(tmp_path / "product/model.onnx", graph, b=b)
    save_data_set(tmp_path / "product", [a], [a @ b], tolerance={"rel_l2": 1e-5})
    return tmp_path / "product"


@pytest.fixture
def negation(tmp_path):
    x = np.arange(5, dtype=np.float32)
    save_model(tmp_path / "negation/model.onnx", "(float[5] x) => (float[5] y) { y = Neg(x) }")
    save_data_set(tmp_path / "negation", [x], [-x])
    return tmp_path / "negation"


def test_kernels_are_checked_once(run_test, product):
    assert "against known answers" in run_test(product, {}).stderr
    assert "against known answers" not in run_test(product, {}).stderr


def test_a_wrong_variant_is_replaced_and_remembered(run_test, shim, product):
    env = shim(corrupt=PRODUCT)
    first, second = (run_test(product, env).stderr for _ in range(2))
    assert "using a plainer kernel" in first and PRODUCT in first and "known answer of" in first
    assert "missed a known answer before" in second and "against known answers" not in second


def test_a_wrong_kernel_without_a_substitute_is_refused(run_test, shim, negation):
    for _ in range(2):
        message = run_test(negation, shim(corrupt="run_elementwise_map"), status=3).stdout
        assert "run_elementwise_map" in message and "(Neg)" in message


@pytest.mark.parametrize(
    ("damage", "subject"), [("crash", "driver"), ("compiler_crash", "compiler")]
)
def test_a_crash_is_not_repeated(run_test, shim, product, damage, subject):
    env = shim(corrupt=PRODUCT, damage=damage)
    run_test(product, env, status=-signal.SIGABRT)
    assert f"crashed the {subject}" in run_test(product, env).stderr


def test_a_failed_build_is_not_remembered(run_test, shim, product):
    assert "does not build" in run_test(product, shim(corrupt=PRODUCT, damage="syntax")).stderr
    assert "warning" not in run_test(product, shim()).stderr


def test_a_killed_process_blames_no_kernel(build_dir, run_test, product, tmp_path):
    flags = ["--cache-dir", tmp_path / "cache", "--target", "Mali-G77"]
    command = [build_dir / "onnx-run", "test", product, *flags]
    # Without PoCL's own cache, so that there is time.
    with subprocess.Popen(command, env={**os.environ, "POCL_KERNEL_CACHE": "0"}) as process:
        while process.poll() is None and not (tmp_path / "cache/checks").exists():
            pass
        process.kill()
    assert "warning" not in run_test(product, {}).stderr


def test_a_plan_is_shown_without_running_its_kernels(onnx_run, shim, product):
    flags = ["--plan", "--no-cache", "--variant", "native_float"]
    env = shim(corrupt=PRODUCT, damage="crash")
    assert "native_float" in onnx_run("inspect", product / "model.onnx", *flags, env=env).stdout


@pytest.mark.full
def test_plans_are_shown_on_a_device_that_runs_nothing(onnx_run, root, tmp_path):
    flags = ["--plan", "--no-cache", "--dump-kernels", tmp_path]
    onnx_run("inspect", root / "models/demo/model.onnx", *flags, driver="adreno")
    assert list(tmp_path.glob("*.cl"))
    refusal = onnx_run("test", root / "models/demo", "--no-cache", driver="adreno", status=3)
    assert "known answer" in refusal.stdout
