"""What the GPUs' own kinds of compiler make of the kernels, through tools/kernel-report."""

import json
import re
import subprocess

import pytest

pytestmark = pytest.mark.full

MESA = ["Panfrost-G610", "Freedreno-740"]
PRODUCTS = "native|conv_|reshaped|arm_mmul|matvec|few_rows|block_|tiled|winograd|pointwise"
HEAVY = f"{PRODUCTS}|excitation|depthwise|attention"

SPILLING = """// options:
__kernel void histogram(__global const int* x, __global int* y, int n) {
  int counts[512] = {0};
  for (int i = 0; i < n; ++i) ++counts[x[i + get_global_id(0)]];
  y[get_global_id(0)] = counts[x[0]];
}
"""


@pytest.fixture(scope="module")
def report(root):
    def run(*arguments, status=0):
        command = [root / "tools/kernel-report", "--json", *arguments]
        result = subprocess.run(command, capture_output=True, text=True, check=False)
        assert result.returncode == status, result.stderr + result.stdout[-4000:]
        return json.loads(result.stdout)

    return run


def spilling(rows):
    assert rows
    return [row for row in rows if row["private"] and re.search(HEAVY, row["variant"])]


def test_each_compiler_shows_private_memory(report, tmp_path):
    (tmp_path / "histogram.cl").write_text(SPILLING)
    assert [row["private"] > 0 for row in report(tmp_path / "histogram.cl")] == [True] * 4


def test_a_program_that_does_not_build_fails_the_report(report, tmp_path):
    (tmp_path / "broken.cl").write_text(SPILLING.replace("x[0]", "missing"))
    rows = report(tmp_path / "broken.cl", "--target", "Freedreno-740", "--target", "AMD", status=1)
    assert ["missing" in row["error"] for row in rows] == [True] * 2


@pytest.mark.parametrize("target", MESA)
def test_heavy_kernels_stay_in_registers(report, target):
    assert spilling(report("--target", target)) == []


@pytest.mark.parametrize("target", MESA)
def test_those_of_trained_models_do_too(report, shared, target):
    models = [path for path in (shared / "models").iterdir() if path.is_dir()]
    assert spilling(report("--target", target, "--only", HEAVY, *models)) == []


@pytest.mark.parametrize(("target", "least_share"), [("Freedreno-740", 0.5), ("Panfrost-G610", 0)])
def test_convolutions_multiply_halves(report, target, least_share):
    flags = ("--precision", "fp16-fast", "--only", "^(native|indirect_conv)_float")
    rows = [
        row for row in report("--target", target, *flags) if "resnet50 fp16-fast" in row["users"]
    ]
    assert {row["variant"] for row in rows} == {"native_float", "indirect_conv_float"}
    for row in rows:
        assert row["loop_half_multiply_adds"] == row["loop_multiply_adds"] > 0, row
        assert row["loop_multiply_adds"] >= least_share * row["loop_instructions"], row


@pytest.mark.parametrize("target", ["AMD", "Intel"])
def test_desktop_compilers_build_the_products(report, target):
    rows = report("--target", target, "--precision", "fp16", "--only", "tiled")
    # Integer multiplications are not counted, and these targets have no dot product.
    floats = [row for row in rows if not any("int8" in user for user in row["users"])]
    assert 0 < len(floats) < len(rows)
    assert all(row["loop_multiply_adds"] for row in floats)
