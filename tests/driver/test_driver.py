"""onnx-run against fake drivers and shared caches, and the long driver tests."""

import json
import subprocess
from concurrent.futures import ThreadPoolExecutor

import onnx
import pytest


@pytest.fixture
def drivers(build_dir):
    return build_dir / "tests" / "drivers"


@pytest.fixture
def small_gpu(drivers):
    return {"ONNXCL_OPENCL_LIBRARY": str(drivers / "libshim.so"), "ONNXCL_SHIM_SMALL_GPU": "1"}


@pytest.fixture
def demo(root):
    return root / "models" / "demo"


def test_no_driver_is_a_device_failure_that_lists_the_attempts(onnx_run, drivers, demo):
    names = ["libabsent.so", "libfake_no_platforms.so", "libfake_missing_symbols.so"]
    env = {"ONNXCL_OPENCL_LIBRARY": ":".join(str(drivers / name) for name in names)}
    message = onnx_run(demo / "model.onnx", status=3, env=env).stderr
    assert "no OpenCL device" in message
    assert all(name in message for name in names)


def test_two_processes_fill_one_cache_and_a_third_builds_nothing(onnx_run, tmp_path):
    model = onnx.parser.parse_model(
        '<ir_version: 8, opset_import: ["": 17]> g (float[4] x) => (float[4] y) { y = Relu(x) }'
    )
    onnx.save(model, tmp_path / "model.onnx")

    def programs_built(_):
        arguments = ["--runs=1", "--json", "--cache-dir", tmp_path / "cache"]
        result = onnx_run("bench", tmp_path / "model.onnx", *arguments)
        return json.loads(result.stdout)["programs_built"]

    with ThreadPoolExecutor(2) as pool:
        assert sum(pool.map(programs_built, range(2))) > 0
    assert programs_built(2) == 0


def test_the_demo_passes_on_a_small_gpu(onnx_run, small_gpu, demo):
    assert "Small GPU" in onnx_run("devices", env=small_gpu).stdout
    assert "1 passed, 0 failed" in onnx_run("test", demo, "--no-cache", env=small_gpu).stdout


@pytest.mark.full
@pytest.mark.parametrize("name", ["mnist", "ultraface-rfb320", "mediapipe-selfie", "brainchop-3d"])
def test_real_models_pass_on_a_small_gpu(onnx_run, small_gpu, shared, name):
    result = onnx_run("test", shared / "models" / name, "--no-cache", env=small_gpu)
    assert "1 passed, 0 failed" in result.stdout


@pytest.mark.full
@pytest.mark.parametrize(
    "name",
    [
        "SurvivesTheFailureOfEachCall",
        "TenThousandRunsOverAHundredSizesStayFlat",
        "TwoHundredLoadsStayFlat",
    ],
)
def test_long_driver_tests(build_dir, name):
    command = [
        build_dir / "tests" / "driver_test",
        "--gtest_also_run_disabled_tests",
        f"--gtest_filter=*.DISABLED_{name}",
    ]
    result = subprocess.run(command, capture_output=True, text=True, timeout=3600, check=False)
    assert "[  PASSED  ] 1 test" in result.stdout, result.stdout + result.stderr
