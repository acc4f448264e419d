"""The device report of `onnx-run selftest --report`."""

import json

import pytest


@pytest.fixture
def write_report(onnx_run, tmp_path):
    def write(**how):
        flags = ["--filter", "matmul/f32 default", "--filter", "softmax/f32", "--no-cache"]
        result = onnx_run("selftest", *flags, "--report", tmp_path / "report.json", **how)
        return (tmp_path / "report.json").read_text(), result

    return write


def test_has_the_device_its_verdicts_and_timings(write_report):
    report = json.loads(write_report()[0])
    assert (report["format"], report["version"]) == ("onnxcl device report", 1)
    assert report["complete"]
    assert report["device"]["name"]
    assert report["driver"]["version"]
    assert report["probes"]["frame_conversion"] == "works"
    assert (report["selftest"]["passed"], report["selftest"]["failed"]) == (1, 0)
    ceilings, timing = report["ceilings"], report["timings"]["softmax/f32"]
    assert min(ceilings.values()) > 0
    share = timing["gigabytes_per_second"] / ceilings["gigabytes_per_second"]
    assert timing["share_of_ceiling"] == pytest.approx(share)


def test_a_compilers_log_loses_its_paths(write_report, shim, tmp_path):
    driver = shim(corrupt="store_hook", damage="syntax") | {
        "POCL_CACHE_DIR": str(tmp_path / "someones_home")
    }
    text, result = write_report(env=driver, status=1)
    assert "someones_home" in result.stdout
    assert "clBuildProgram failed" in text
    assert "someones_home" not in text


def test_a_crash_leaves_the_parts_before_it(write_report, shim):
    text, result = write_report(env=shim(corrupt="convert_frame", damage="crash"), status=None)
    assert result.returncode < 0
    report = json.loads(text)
    assert not report["complete"]
    assert report["selftest"]["passed"] == 1
