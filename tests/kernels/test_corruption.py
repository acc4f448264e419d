"""Whichever kernel a compiler gets wrong, a run is right or fails with that kernel's name."""

import re

import numpy as np
import pytest
from template_cases import CASES

pytestmark = pytest.mark.full

KERNEL_NAME = re.compile(r"void (run_\w+)\(")


@pytest.fixture(scope="module")
def kernels(root):
    folder = root / "cl_kernels"
    paths = [path for path in folder.rglob("*.cl") if "\nKERNEL {" in path.read_text()]
    return {"run_" + "_".join(path.relative_to(folder).with_suffix("").parts) for path in paths}


@pytest.fixture(scope="module")
def smallest_cases(onnx_run, tmp_path_factory):
    """For each kernel, the case with the fewest programs of those that use it on this device."""
    found = {}
    for model, flags in CASES:
        folder = tmp_path_factory.mktemp("case")
        arguments = [model(folder / "model.onnx"), *flags.split()]
        onnx_run("inspect", *arguments, "--plan", "--dump-kernels", folder)
        texts = [path.read_text() for path in folder.glob("*.cl")]
        for name in {KERNEL_NAME.search(text)[1] for text in texts}:
            found.setdefault(name, []).append((len(texts), arguments))
    return {name: min(cases)[1] for name, cases in found.items()}


def outputs_of(onnx_run, arguments, folder, **settings):
    result = onnx_run(*arguments, "--output-dir", folder, "--no-cache", status=None, **settings)
    return result, [np.load(path) for path in sorted(folder.glob("*.npy"))]


@pytest.mark.parametrize("damage", ["groups", "values"])
def test_each_kernel_in_turn(onnx_run, shim, kernels, smallest_cases, tmp_path, damage):
    assert set(smallest_cases) == kernels
    for name, arguments in smallest_cases.items():
        _, expected = outputs_of(onnx_run, [*arguments, "--device", "reference"], tmp_path / name)
        env = shim(corrupt=f"void {name}(", damage=damage)
        result, outputs = outputs_of(onnx_run, arguments, tmp_path / f"{name}_corrupt", env=env)
        print(name, damage, result.returncode, "noticed" if name in result.stderr else "")
        if result.returncode != 0:
            assert result.returncode == 3 and name in result.stderr, result.stderr
            continue
        assert len(outputs) == len(expected) > 0
        for output, wanted in zip(outputs, expected, strict=True):
            np.testing.assert_allclose(output, wanted, rtol=5e-3, atol=1e-3, err_msg=name)
