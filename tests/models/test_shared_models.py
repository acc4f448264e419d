"""The trained models, corner cases and bad files of ../shared, on the default device."""

import json

import pytest
from measuring import measured_run

# The rest take too long to compile for every run of the tests.
QUICK_MODELS = ["mnist", "mnist-int8", "silero-vad"]
CAUSES = {
    "cycle": "cycle",
    "element_count_overflows": "overflows",
    "empty": "empty",
    "lfs_pointer": "Git LFS",
    "missing_weights_file": "absent.data",
    "negative_dim": "negative",
    "shapes_do_not_broadcast": "do not broadcast",
    "short_raw_data": "3 bytes",
    "tile_to_exabytes": "(Tile)",
    "truncated": "truncated",
    "undefined_input": "'w' is undefined",
    "unknown_op": "Frobnicate",
    "weights_outside_folder": "outside the model's folder",
}


def check_on_device(onnx_run, *folders):
    cases = json.loads(onnx_run("test", "--json", *folders, status=None).stdout)["cases"]
    assert cases
    assert {case["name"]: case["message"] for case in cases if not case["passed"]} == {}
    assert [case["name"] for case in cases if case["host_nodes"]] == []


def test_quick_models(onnx_run, shared):
    check_on_device(onnx_run, *(shared / "models" / name for name in QUICK_MODELS))


def test_cases(onnx_run, shared):
    check_on_device(onnx_run, shared / "cases")


def test_wild_models(onnx_run, shared):
    if not (shared / "wild").is_dir():
        pytest.skip("no wild folder")
    onnx_run("test", shared / "wild")


@pytest.mark.full
def test_all_models(onnx_run, shared):
    check_on_device(onnx_run, shared / "models")


def test_models_on_the_reference(onnx_run, shared):
    names = ["antispoof-int8", "gtcrn", "ppocr-rec", "ultraface-rfb320", "vittrack", "yunet"]
    onnx_run("test", "--device", "reference", *(shared / "models" / name for name in names))


@pytest.mark.parametrize("name", CAUSES)
def test_bad_model(build_dir, shared, name):
    run = measured_run(build_dir, shared / "bad-models/models" / f"{name}.onnx")
    assert run.status == 2
    assert CAUSES[name] in run.errors.replace(f"{name}.onnx", "")
    assert run.seconds < 5
    assert run.peak_bytes < 2**30
