"""Programs from PyPI, unmodified, give onnxruntime's results through `python -m onnxcl`."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

pytestmark = pytest.mark.full

SCRIPT = Path(__file__).with_name("published_programs.py")
# Those whose models come in their packages.
PROGRAMS = {
    "faster_whisper": "faster-whisper==1.2.1",
    "magika": "magika==1.0.3",
    "rapidocr_onnxruntime": "rapidocr-onnxruntime==1.4.4",
}


@pytest.fixture(scope="module")
def python(tmp_path_factory):
    folder = tmp_path_factory.mktemp("programs")
    subprocess.run([sys.executable, "-m", "venv", folder], check=True)
    subprocess.run([folder / "bin/pip", "install", "--quiet", *PROGRAMS.values()], check=True)
    return folder / "bin/python"


@pytest.mark.parametrize("name", PROGRAMS)
def test_program(python, python_environment, tmp_path, name):
    results = []
    for start in (["-m", "onnxcl"], []):
        path = tmp_path / f"{len(start)}.npz"
        subprocess.run([python, *start, SCRIPT, name, path], env=python_environment, check=True)
        results.append(dict(np.load(path)))
    ours, theirs = results
    assert "onnxcl" in str(ours.pop("runtime")) and "onnxcl" not in str(theirs.pop("runtime"))
    assert ours.keys() == theirs.keys()
    for key, wanted in theirs.items():
        if wanted.dtype.kind == "f":
            np.testing.assert_allclose(ours[key], wanted, rtol=1e-4, atol=1e-4, err_msg=key)
        else:
            np.testing.assert_array_equal(ours[key], wanted, err_msg=key)
