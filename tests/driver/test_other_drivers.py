"""Models on the drivers of tools/with-driver. Random graphs are in tests/differential."""

import pytest

pytestmark = pytest.mark.full


@pytest.fixture(params=[None, "Mali-G610", "Adreno-740"])
def check(request, onnx_run, other_driver):
    def run(*folders):
        flags = ["--target", request.param] if request.param else []
        result = onnx_run("test", *folders, *flags, driver=other_driver)
        # A kernel that fails its check is replaced, which would hide the fault.
        assert ", kernel " not in result.stderr

    return run


def test_demo(check, root):
    check(root / "models/demo")


def test_shared_models_and_cases(check, shared):
    check(shared / "models/mnist", shared / "models/ultraface-rfb320", shared / "cases")
