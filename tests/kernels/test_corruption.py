"""Whichever kernel a compiler gets wrong, a run is right or fails with that kernel's name."""

import os
import re
import subprocess
import sys

import numpy as np
import pytest
from template_cases import CASES
from text_models import save_model

pytestmark = pytest.mark.full

KERNEL_NAME = re.compile(r"void (run_\w+)\(")
# It needs a state, which a plain run of onnx-run lacks.
APPEND = "run_elementwise_append"
WITH_STATE = """
import sys, numpy, onnxcl
session = onnxcl.InferenceSession(sys.argv[1], cache_dir=sys.argv[2])
session.run(None, {"x": numpy.ones((1, 1, 8), numpy.float32)}, state=session.new_state())
"""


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
        texts = [path.read_text() for path in folder.glob("*.cl") if "chain" not in path.name]
        for name in {KERNEL_NAME.search(text)[1] for text in texts}:
            found.setdefault(name, []).append((len(texts), arguments))
    return {name: min(cases)[1] for name, cases in found.items()}


def outputs_of(onnx_run, arguments, folder, **settings):
    result = onnx_run(*arguments, "--output-dir", folder, "--no-cache", status=None, **settings)
    return result, [np.load(path) for path in sorted(folder.glob("*.npy"))]


@pytest.mark.parametrize("damage", ["groups", "values"])
def test_each_kernel_in_turn(onnx_run, shim, kernels, smallest_cases, tmp_path, damage):
    assert set(smallest_cases) == kernels - {APPEND}
    for name, arguments in smallest_cases.items():
        _, expected = outputs_of(onnx_run, [*arguments, "--device", "reference"], tmp_path / name)
        env = shim(corrupt=f"void {name}(", damage=damage)
        if name == "run_attention_combine":  # On a CPU the splits combine themselves.
            env |= shim(small_gpu=1)
        result, outputs = outputs_of(onnx_run, arguments, tmp_path / f"{name}_corrupt", env=env)
        # Not every kernel has a hook whose values could be damaged.
        assert name in result.stderr or damage == "values", name
        if result.returncode != 0:
            assert result.returncode == 3 and name in result.stderr, result.stderr
            continue
        assert len(outputs) == len(expected) > 0
        for output, wanted in zip(outputs, expected, strict=True):
            np.testing.assert_allclose(output, wanted, rtol=5e-3, atol=1e-3, err_msg=name)


@pytest.mark.parametrize("damage", ["groups", "values"])
def test_a_cache_that_grows_in_place(root, build_dir, shim, tmp_path, damage):
    graph = """(float[1,n,8] past, float[1,1,8] x) => (float[1,m,8] present) {
        present = Concat<axis = 1>(past, x) }"""
    model = save_model(tmp_path / "model.onnx", graph)
    settings = {"PYTHONPATH": root / "runtime/bindings/python", "ONNXCL_BUILD": build_dir}
    env = os.environ | settings | shim(corrupt=f"void {APPEND}(", damage=damage)
    command = [sys.executable, "-c", WITH_STATE, model, tmp_path / "cache"]
    result = subprocess.run(command, env=env, capture_output=True, text=True)
    assert result.returncode != 0 and APPEND in result.stderr, result.stderr
