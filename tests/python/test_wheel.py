"""Installs the package into new environments. Needs a package index, and builds a release."""

import os
import subprocess
import sys

import pytest
from text_models import save_model

pytestmark = pytest.mark.full

SCRIPT = """
import importlib.resources, sys, onnxcl
assert onnxcl.__file__.startswith(sys.prefix)
assert (importlib.resources.files("onnxcl") / "py.typed").is_file()
assert (importlib.resources.files("onnxcl") / "THIRD_PARTY_NOTICES.txt").is_file()
print(onnxcl.InferenceSession("model.onnx").run(None, {"x": [-1, 2]})[0].tolist())
"""
UNCHANGED = """
import importlib.metadata, onnxruntime
assert importlib.metadata.version("onnxruntime") == onnxruntime.__version__
session = onnxruntime.InferenceSession("model.onnx", providers=["CPUExecutionProvider"])
print(session.get_providers()[0], session.run(None, {"x": [-1, 2]})[0].tolist())
"""
# Takes the path from another process, as a program in another language would.
PLUGGED_IN = """
import sys, onnxruntime
onnxruntime.register_execution_provider_library("onnxcl", sys.argv[1].strip())
options = onnxruntime.SessionOptions()
options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
session = onnxruntime.InferenceSession("model.onnx", options, ["OpenCLExecutionProvider"])
print(session.get_providers()[0], session.run(None, {"x": [-1, 2]})[0].tolist())
"""


def run(*command, cwd, status=0):
    env = {key: value for key, value in os.environ.items() if not key.startswith("ONNXCL_")}
    env.pop("PYTHONPATH", None)
    # The compilers that the presets find, so that ccache has their objects.
    env = {"CC": "cc", "CXX": "c++", **env}
    result = subprocess.run(command, cwd=cwd, env=env, capture_output=True, text=True)
    assert result.returncode == status, result.stdout + result.stderr
    return result.stdout


def install_and_use(requirement, folder):
    run(sys.executable, "-m", "venv", "env", cwd=folder)
    programs = folder / "env/bin"
    run(programs / "pip", "install", requirement, cwd=folder)
    save_model(folder / "model.onnx", "(float[2] x) => (float[2] y) { y = Relu(x) }")
    assert run(programs / "python", "-c", SCRIPT, cwd=folder) == "[0.0, 2.0]\n"
    assert "[0, 2]" in run(programs / "onnx-run", "model.onnx", "--input", "x=-1,2", cwd=folder)

    python, wanted = programs / "python", "OpenCLExecutionProvider [0.0, 2.0]\n"
    assert run(python, "-m", "onnxcl", "-c", UNCHANGED, cwd=folder) == wanted
    run(programs / "pip", "install", "onnxruntime", cwd=folder)
    library = run(python, "-c", "import onnxcl; print(onnxcl.provider_library())", cwd=folder)
    assert run(python, "-c", PLUGGED_IN, library, cwd=folder) == wanted


def test_wheel(root, tmp_path):
    run(sys.executable, "-m", "pip", "wheel", "--no-deps", "-w", tmp_path, root, cwd=tmp_path)
    (wheel,) = tmp_path.glob("onnxcl-*-py3-none-linux_*.whl")
    install_and_use(f"{wheel}[compare]", tmp_path)
    assert "PASSED" in run(tmp_path / "env/bin/onnx-run", "compare", "model.onnx", cwd=tmp_path)


def test_install_from_git(root, tmp_path):
    install_and_use(f"git+{root.as_uri()}", tmp_path)
