"""Every kernel variant against the host reference."""

import json
from pathlib import Path

import pytest

# Saving a binary makes PoCL compile the program twice.
SELFTEST = ("selftest", "--json", "--no-cache")


def check(result):
    report = json.loads(result.stdout)
    assert [case for case in report["cases"] if not case["passed"]] == []
    assert result.returncode == 0
    return {kernel.split(":")[0] for case in report["cases"] for kernel in case["kernels"]}


def test_default_set(onnx_run):
    variants = check(onnx_run(*SELFTEST, status=None))
    assert variants >= {
        *("native_float", "tiled_fma", "tiled_mma", "tiled_wgmma", "attention_mma", "depthwise"),
        *("native_quantized", "arm_mmul_float", "arm_mmul_quantized"),
        *("pool", "reduce", "softmax", "norm", "prefix", "sort", "scatter_apply", "recurrent"),
    }


def test_rows_shared_by_a_work_group(onnx_run):
    filters = [f"--filter={name}" for name in ("sum_", "arg_", "softmax", "_norm", "prefix")]
    variants = check(onnx_run(*SELFTEST, "--target", "H100", *filters, status=None))
    assert variants >= {"reduce", "arg_reduce", "softmax", "norm", "prefix"}


def test_goes_on_after_a_failure(onnx_run):
    sabotage = {"POCL_EXTRA_BUILD_FLAGS": "-Dget_global_id=missing -Dget_local_id=missing"}
    filters = ["--filter=tile/float32", "--filter=tile/int64"]
    result = onnx_run("selftest", "--no-cache", *filters, env=sabotage, status=1)
    assert result.stdout.count("FAIL tile/") == 2
    assert result.stdout.endswith("0 passed, 2 failed\n")


def test_an_empty_selection_is_an_error(onnx_run):
    assert "no case matches" in onnx_run("selftest", "--filter=nothing", status=2).stderr


@pytest.mark.full
@pytest.mark.parametrize("target", ["", "H100", "Mali-G77"])
def test_thorough(onnx_run, target):
    check(onnx_run(*SELFTEST, "--thorough", "--target", target, status=None, timeout=None))


@pytest.mark.full
@pytest.mark.parametrize("target", ["", "H100"])
def test_clean_under_oclgrind(onnx_run, tmp_path, target):
    library = next(Path("/usr/lib").glob("**/oclgrind/liboclgrind-rt.so"), None)
    if library is None:
        pytest.skip("Oclgrind is not installed")
    log = tmp_path / "oclgrind.log"
    settings = {
        "ONNXCL_OPENCL_LIBRARY": str(library),
        "OCLGRIND_DATA_RACES": "1",
        "OCLGRIND_LOCAL_MEM_SIZE": "262144",
        "OCLGRIND_LOG": str(log),
    }
    # Small problems: the simulator is slow.
    problems = ("matmul_tn/", "matmul_blocks", "conv2d_variable/", "depthwise")
    others = ("attention_80", "pool", "sum_rows", "arg_", "softmax/", "_norm", "prefix", "top_k")
    filters = [f"--filter={name}" for name in (*problems, *others, "scatter", "lstm", "tile/")]
    flags = ("--json", "--no-cache", "--thorough", "--target", target, *filters)
    result = onnx_run("selftest", *flags, env=settings, status=None, timeout=None)
    check(result)
    assert "Oclgrind" in json.loads(result.stdout)["device"]
    assert not log.exists() or log.read_text() == ""
