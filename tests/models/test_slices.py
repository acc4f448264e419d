"""Launches that are cut into slices, on whole models."""

import json
import re
import subprocess
import sys

import numpy as np
import pytest


def bench(onnx_run, folder, outputs, slice_ms, *flags):
    """The result's JSON, and the bytes of the first output."""
    flags = ["--input", folder, "--slice-ms", slice_ms, "--output-dir", outputs, *flags]
    result = json.loads(onnx_run("bench", folder, "--json", *flags).stdout)
    return result, np.load(outputs / "output_0.npy").tobytes()


def test_no_kernel_asks_what_a_slice_would_change(root):
    pattern = r"get_num_groups|get_global_(size|offset|linear_id)|%n?ctaid"
    sources = [*(root / "cl_kernels").rglob("*.cl"), *(root / "ops").rglob("*.cc")]
    assert len(sources) > 100
    # Runs that are sliced use no chains.
    sources = [path for path in sources if path.name != "chain.cl"]
    assert [path.name for path in sources if re.search(pattern, path.read_text())] == []


@pytest.mark.full
@pytest.mark.parametrize("name", ["mnist-int8", "ppocr-rec", "vittrack"])
def test_the_thinnest_slices_keep_the_bits(onnx_run, shared, tmp_path, name):
    arguments = (onnx_run, shared / "models" / name, tmp_path)
    whole, expected = bench(*arguments, 0, "--runs=1", "--warmup=0")
    sliced, bits = bench(*arguments, 1e-6, "--runs=1", "--warmup=0")
    assert sliced["launches"] > 2 * whole["launches"]
    assert bits == expected


@pytest.mark.full
@pytest.mark.timed
def test_r3d_in_slices_of_5_ms(onnx_run, root, tmp_path):
    subprocess.run([sys.executable, root / "models/export_suite.py", "--models=r3d18"], check=True)
    arguments = (onnx_run, root / "models/downloads/suite/r3d18", tmp_path)
    whole, expected = bench(*arguments, 0, "--runs=5", "--profile")
    sliced, bits = bench(*arguments, 5, "--runs=5", "--profile")
    assert bits == expected
    assert max(step["time_ms"] for step in sliced["profile"]) < 20
    assert sliced["min_ms"] < 1.1 * whole["min_ms"]
