import json
import sys

import pytest


@pytest.fixture
def compare(onnx_run):
    def run(*arguments, status=0, env=None):
        env = {"ONNXCL_PYTHON": sys.executable, **(env or {})}
        return json.loads(onnx_run("compare", *arguments, "--json", status=status, env=env).stdout)

    return run
