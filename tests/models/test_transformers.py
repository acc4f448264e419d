"""Pretrained transformers, through the scripts in models/. They need tools/setup --full."""

import json
import os
import subprocess
import sys

import pytest

pytestmark = pytest.mark.full

MODELS = ["minilm", "piper", "distilgpt2", "whisper-tiny-encoder", "whisper-tiny-decoder"]


@pytest.fixture(scope="module")
def models(root):
    folder = root / "models/downloads/transformers"
    if not all((folder / name / "tolerance.json").exists() for name in MODELS):
        subprocess.run([sys.executable, root / "models/fetch_transformers.py"], check=True)
    return folder


@pytest.fixture
def check(root, build_dir):
    def run(*arguments):
        package = {"PYTHONPATH": root / "runtime/bindings/python", "ONNXCL_BUILD": build_dir}
        command = [sys.executable, root / "models/check_transformers.py", *arguments]
        subprocess.run(command, env={**os.environ, **package}, check=True)

    return run


@pytest.mark.parametrize("name", MODELS)
def test_matches_onnxruntime(onnx_run, models, name):
    assert json.loads(onnx_run("test", "--json", models / name).stdout)["host_nodes"] == 0


@pytest.mark.parametrize("name", ["distilgpt2", "whisper", "lengths"])
def test_repeated_runs(check, models, name):
    check(name, "--models", models)


def test_new_image_sizes(check, shared):
    check("images", "--image-model", shared / "models/yunet/model.onnx")
