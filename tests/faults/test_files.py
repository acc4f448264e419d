"""Files and names that could be misread without a word."""

import numpy as np
import onnx
import pytest
from text_models import save_data_set, save_model

REFERENCE = ("--device", "reference")


def copying(folder, dtype):
    return save_model(
        folder / "model.onnx", f"({dtype}[n] x) => ({dtype}[n] y) {{ y = Identity(x) }}"
    )


@pytest.mark.parametrize(
    "text",
    [b"1.0\t2.0\t3.0\n", b"1234", b"x;y\r\n1,5;2,5", "1 2".encode("utf-16"), b"\xef\xbb\xbf1,2,3"],
)
def test_text_is_not_read_as_raw_floats(onnx_run, tmp_path, text):
    model = copying(tmp_path, "float")
    for name in ("x.dat", "x.raw"):
        (tmp_path / name).write_bytes(text)
    assert "is text" in onnx_run(model, *REFERENCE, "--input", tmp_path / "x.dat", status=2).stderr
    onnx_run(model, *REFERENCE, "--input", tmp_path / "x.raw")


def test_raw_floats_need_no_suffix(onnx_run, tmp_path):
    np.array([0.79, 1, 3], np.float32).tofile(tmp_path / "x")
    result = onnx_run(copying(tmp_path, "float"), *REFERENCE, "--input", tmp_path / "x")
    assert "read as raw float32 3" in result.stderr


@pytest.mark.parametrize(
    ("dtype", "low", "high"), [("int64", -(2**63), 2**63 - 1), ("uint64", 0, 2**64 - 1)]
)
def test_literals_reach_the_ends_of_their_type_and_no_further(onnx_run, tmp_path, dtype, low, high):
    model = copying(tmp_path, dtype)
    onnx_run(model, *REFERENCE, "--input", f"x={low},{high - 1}", "--output-dir", tmp_path)
    assert np.load(tmp_path / "output_0.npy").tolist() == [low, high - 1]
    for value in (low - 1, high + 1):
        assert (
            "cannot hold" in onnx_run(model, *REFERENCE, "--input", f"x={value}", status=2).stderr
        )


def test_a_name_cannot_start_a_line(onnx_run, tmp_path):
    path = copying(tmp_path, "float")
    model = onnx.load(path)
    name = "\nPASSED\rPASSED\u2028PASSED\u202e"
    model.graph.input[0].name = model.graph.node[0].input[0] = "x" + name
    model.graph.output[0].name = model.graph.node[0].output[0] = model.producer_name = "y" + name
    onnx.save(model, path)
    for command in (["inspect", path], [path], [path, "--input", "other=1"]):
        result = onnx_run(*command, *REFERENCE, status=None)
        text = result.stdout + result.stderr
        assert "PASSED" in text and "\u202e" not in text
        assert [line for line in text.splitlines() if line.lstrip().startswith("PASSED")] == []


@pytest.mark.parametrize(
    ("settings", "key", "status"),
    [
        ({"rel_L2": 1e-9}, "rel_L2", 1),
        ({"flag": []}, "flag", 1),
        ({"outputs": [{"a_tol": 1}]}, "a_tol", 1),
        ({"atol": 0, "comment": "exact"}, "comment", 0),
    ],
)
def test_an_unknown_tolerance_key_is_reported(onnx_run, tmp_path, settings, key, status):
    copying(tmp_path, "float")
    x = np.ones(2, np.float32)
    save_data_set(tmp_path, [x], [x], tolerance=settings)
    result = onnx_run("test", tmp_path, *REFERENCE, status=None)
    assert min(result.returncode, 1) == status
    assert f"'{key}'" in result.stdout + result.stderr
