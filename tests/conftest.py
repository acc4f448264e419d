"""Fixtures shared by the Python tests. ONNXCL_BUILD names the build folder under test."""

import importlib
import os
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent
os.environ["ONNXCL_VERIFY_IR"] = "1"
os.environ["ORT_DISABLE_TELEMETRY"] = "1"


@pytest.fixture(scope="session")
def root():
    return ROOT


@pytest.fixture(scope="session")
def build_dir():
    return (ROOT / os.environ.get("ONNXCL_BUILD", "build/release")).resolve()


@pytest.fixture(scope="session")
def shared():
    """Optional test data beside the checkout."""
    folder = ROOT.parent / "shared"
    if not folder.is_dir():
        pytest.skip("no ../shared folder")
    return folder


@pytest.fixture(scope="session")
def onnx_run(build_dir):
    """Runs onnx-run and checks its exit status, unless `status` is None.

    `driver` is one that tools/with-driver knows. A test that names one must be marked `full`.
    """

    def run(*arguments, status=0, env=None, timeout=1800, driver=None):
        launcher = [ROOT / "tools/with-driver", driver] if driver else []
        result = subprocess.run(
            [*launcher, build_dir / "onnx-run", *map(str, arguments)],
            capture_output=True,
            text=True,
            env={**os.environ, **(env or {})},
            timeout=timeout,
            check=False,
        )
        if status is not None:
            assert result.returncode == status, result.stdout + result.stderr
        return result

    return run


@pytest.fixture(params=["intel", "rusticl-25", "rusticl-26"])
def other_driver(request):
    """Each driver besides PoCL that runs kernels without a GPU, for `onnx_run(driver=...)`."""
    return request.param


@pytest.fixture(scope="session")
def onnxcl(build_dir):
    """The Python package, from this checkout and against the build under test."""
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(ROOT / "runtime/bindings/python")
        patch.setenv("ONNXCL_BUILD", str(build_dir))
        importlib.import_module("onnxcl.backend")
        yield importlib.import_module("onnxcl")


@pytest.fixture(scope="session")
def shim(build_dir):
    """The environment for a driver that plays what tests/driver/fakes/shim.h lists."""

    def environment(**settings):
        named = {f"ONNXCL_SHIM_{name.upper()}": str(value) for name, value in settings.items()}
        return {"ONNXCL_OPENCL_LIBRARY": str(build_dir / "tests/drivers/libshim.so"), **named}

    return environment
