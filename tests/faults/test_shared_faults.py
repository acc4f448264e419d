"""The folders of ../shared/faults, when they are present."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

SCRIPTS = sorted((Path(__file__).resolve().parents[3] / "shared/faults/scripts").glob("*"))


def test_cases(onnx_run, shared):
    folders = [shared / "faults" / name for name in ("cases", "many_arguments")]
    assert " 0 failed" in onnx_run("test", *folders).stdout


@pytest.mark.parametrize("folder", SCRIPTS, ids=lambda folder: folder.name)
def test_script(root, build_dir, tmp_path, folder):
    # Some write beside themselves, and the originals may be read-only.
    shutil.copytree(folder, tmp_path, copy_function=shutil.copyfile, dirs_exist_ok=True)
    tmp_path.chmod(0o700)
    settings = {
        "PYTHONPATH": root / "runtime/bindings/python",
        "ONNXCL_BUILD": build_dir,
        "ONNX_RUN": build_dir / "onnx-run",
    }
    command = [sys.executable, tmp_path / "run.py"]
    result = subprocess.run(command, env=os.environ | settings, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
