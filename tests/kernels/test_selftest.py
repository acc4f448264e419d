"""Every kernel variant against the host reference."""

import json
import shutil
import subprocess

import pytest


def check(result):
    report = json.loads(result.stdout)
    assert [case for case in report["cases"] if not case["passed"]] == []
    assert result.returncode == 0
    return {kernel.split(":")[0] for case in report["cases"] for kernel in case["kernels"]}


def test_default_set(onnx_run):
    variants = check(onnx_run("selftest", "--json", status=None))
    assert variants >= {
        *("native", "tiled_fma", "tiled_mma", "tiled_wgmma", "attention_mma", "depthwise"),
        *("native_quantized", "arm_mmul_float", "arm_mmul_quantized"),
        *("pool", "reduce", "softmax", "norm", "prefix", "sort", "scatter_apply", "recurrent"),
    }


def test_rows_shared_by_a_work_group(onnx_run):
    filters = [f"--filter={name}" for name in ("sum_", "arg_", "softmax", "_norm", "prefix")]
    variants = check(onnx_run("selftest", "--json", "--target", "H100", *filters, status=None))
    assert variants >= {"reduce", "arg_reduce", "softmax", "norm", "prefix"}


def test_goes_on_after_a_wrong_kernel(onnx_run):
    sabotage = {"POCL_EXTRA_BUILD_FLAGS": "-include " + __file__.replace(".py", ".missing")}
    filters = ["--filter=tile/float32", "--filter=tile/int64"]
    result = onnx_run("selftest", "--no-cache", *filters, env=sabotage, status=1)
    assert result.stdout.count("FAIL tile/") == 2
    assert result.stdout.endswith("0 passed, 2 failed\n")


def test_an_empty_selection_is_an_error(onnx_run):
    assert "no case matches" in onnx_run("selftest", "--filter=nothing", status=2).stderr


@pytest.mark.full
@pytest.mark.parametrize("target", ["", "H100", "Mali-G77"])
def test_thorough(onnx_run, target):
    check(
        onnx_run("selftest", "--json", "--thorough", "--target", target, status=None, timeout=None)
    )


@pytest.mark.full
@pytest.mark.parametrize("target", ["", "H100"])
def test_clean_under_oclgrind(build_dir, tmp_path, target):
    if shutil.which("oclgrind") is None:
        pytest.skip("Oclgrind is not installed")
    log = tmp_path / "oclgrind.log"
    simulator = ["oclgrind", "--data-races", "--local-mem-size", "262144", "--log", log]
    command = [build_dir / "onnx-run", "selftest", "--json", "--no-cache", "--target", target]
    command += ["--filter=conv2d_groups/", "--filter=matmul_nt/", "--filter=default"]
    check(subprocess.run(simulator + command, capture_output=True, text=True, check=False))
    assert not log.exists() or log.read_text() == ""
