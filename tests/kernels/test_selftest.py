"""Every kernel variant against the host reference."""

import json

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
        *("native_quantized", "arm_mmul_float", "arm_mmul_quantized", "winograd"),
        *("pool", "reduce", "softmax", "norm", "prefix", "sort", "scatter_apply", "recurrent"),
        "recurrent_spread",
    }


def test_rows_shared_by_a_work_group(onnx_run):
    filters = [f"--filter={name}" for name in ("sum_", "arg_", "softmax", "_norm", "prefix")]
    variants = check(onnx_run(*SELFTEST, "--target", "H100", *filters, status=None))
    assert variants >= {"reduce", "arg_reduce", "softmax", "norm", "moments", "prefix"}


def test_a_decoder_on_tensor_cores(onnx_run):
    """The prompt's 83 columns end inside a tile."""
    problems = ("product_prompt/float16_uint4", "product_gated/float16_uint4", "decoding/float16")
    filters = [f"--filter={name} default" for name in problems]
    variants = check(onnx_run(*SELFTEST, "--target", "H100", *filters, status=None))
    assert variants >= {"few_rows", "attention_split"}
    assert variants & {"tiled_mma", "tiled_wgmma"}


def test_the_copy_engines_layouts(onnx_run):
    """Halves, a row-major b, and floats, which are stored four at a time."""
    problems = ("matmul_large/f16", "matmul_large_row_major/f16", "matmul_aligned/tf32")
    flags = ["--thorough", "--variant=tiled_tma", *(f"--filter={name}" for name in problems)]
    result = onnx_run(*SELFTEST, *flags, status=None)
    assert "tiled_tma" in check(result)
    assert len(json.loads(result.stdout)["cases"]) == len(problems)


def test_goes_on_after_a_failure(onnx_run):
    sabotage = {"POCL_EXTRA_BUILD_FLAGS": "-Dget_global_id=missing -Dget_local_id=missing"}
    filters = ["--filter=tile/float32", "--filter=tile/int64"]
    result = onnx_run("selftest", "--no-cache", *filters, env=sabotage, status=1)
    assert result.stdout.count("FAIL tile/") == 2
    assert result.stdout.endswith("0 passed, 2 failed\n")


def test_an_empty_selection_is_an_error(onnx_run):
    assert "no case matches" in onnx_run("selftest", "--filter=nothing", status=2).stderr


@pytest.mark.full
def test_thorough(onnx_run):
    check(onnx_run(*SELFTEST, "--thorough", status=None, timeout=None))


@pytest.mark.full
@pytest.mark.parametrize("target", ["H100", "Mali-G77"])
def test_every_problem_with_a_gpus_defaults(onnx_run, target):
    flags = ("--thorough", "--target", target, "--filter=default")
    check(onnx_run(*SELFTEST, *flags, status=None, timeout=None))
