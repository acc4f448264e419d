import importlib
import os

import pytest


@pytest.fixture(scope="module")
def onnxcl(root, build_dir):
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(root / "runtime/bindings/python")
        patch.setenv("ONNXCL_BUILD", str(build_dir))
        importlib.import_module("onnxcl.backend")
        yield importlib.import_module("onnxcl")


@pytest.fixture
def python_environment(root, build_dir):
    """For a child process that imports the package."""
    package = root / "runtime/bindings/python"
    return {**os.environ, "PYTHONPATH": str(package), "ONNXCL_BUILD": str(build_dir)}
