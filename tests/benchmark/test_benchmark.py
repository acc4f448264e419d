"""tools/benchmark, on small work. Nothing here asserts a speed."""

import json
import shutil
import subprocess
import sys

import onnx
import pytest
from onnx import numpy_helper

ONE_MODEL = ["--parts", "models", "--models", "resnet50", "--precisions", "fp32"]


@pytest.fixture
def benchmark(root, build_dir, tmp_path):
    """Runs the command with the demo model standing in for ResNet-50."""
    shutil.copytree(root / "models/demo", tmp_path / "work/resnet50")

    def run(*arguments, status=0):
        command = [sys.executable, root / "tools/benchmark", "--onnx-run", build_dir / "onnx-run"]
        command += ["--work", tmp_path / "work", "--output", tmp_path / "out", "--runs", "3"]
        result = subprocess.run([*command, *arguments], capture_output=True, text=True, check=False)
        assert result.returncode == status, result.stdout + result.stderr
        return result.stdout

    return run


def saved(tmp_path):
    measurements = json.loads((tmp_path / "out/results.json").read_text())["measurements"]
    return {(entry["subject"], entry["runtime"]): entry for entry in measurements}


def test_times_us_and_a_peer(benchmark, tmp_path):
    table = benchmark(*ONE_MODEL, "--peers", "onnxruntime", "--profile")
    found = saved(tmp_path)
    assert found["resnet50", "onnxcl"]["values"]["rel_l2"] < 1e-4
    assert found["resnet50", "onnxruntime"]["values"]["median_ms"] > 0
    assert "onnxcl fp32 / onnxruntime fp32" in table
    assert json.loads((tmp_path / "out/profiles/resnet50.fp32.json").read_text())["profile"]


def test_a_wrong_output_is_marked_and_fails(benchmark, tmp_path):
    file = str(tmp_path / "work/resnet50/test_data_set_0/output_0.pb")
    expected = numpy_helper.to_array(onnx.load_tensor(file))
    onnx.save_tensor(numpy_helper.from_array(expected * 1.01, "probabilities"), file)
    assert "(wrong output)" in benchmark(*ONE_MODEL, "--peers", status=1)


def test_failures_do_not_stop_the_rest(benchmark, tmp_path):
    shutil.copytree(tmp_path / "work/resnet50", tmp_path / "work/r3d18")
    (tmp_path / "work/r3d18/model.onnx").write_bytes(b"broken")
    benchmark(*ONE_MODEL, "--models", "r3d18", "resnet50", "--peers", "onnxruntime", status=1)
    failed = {key for key, entry in saved(tmp_path).items() if entry["error"]}
    assert failed == {("r3d18", "onnxcl"), ("r3d18", "onnxruntime")}
    assert len(saved(tmp_path)) == 4


def test_matmul_is_checked(benchmark, tmp_path):
    benchmark("--parts", "matmul", "--matmul-size", "64", "--precisions", "int8", "--peers")
    assert [entry["values"]["rel_l2"] for entry in saved(tmp_path).values()] == [0, 0]


def test_render_joins_files_and_takes_geometric_means(benchmark, tmp_path):
    files = []
    for runtime, times in {"onnxcl": (1, 8), "pytorch": (2, 1)}.items():
        measurements = [
            dict(part="models", subject=name, runtime=runtime, precision="fp32", values=values)
            for name, time in zip(("resnet50", "r3d18"), times, strict=True)
            for values in [{"median_ms": time}]
        ]
        files.append(tmp_path / f"{runtime}.json")
        stored = {"format": 1, "setup": {"device": "GPU"}, "measurements": measurements}
        files[-1].write_text(json.dumps(stored))
    assert "| 2 | 2.00 | 8.00 (R3D-18) |" in benchmark("--render", *files)
