"""Tuning files as people save and mix them up."""

import json

import numpy as np
import pytest
from text_models import save_model

KEY = "product,float32,float32,dense,1x32x32x32"
CHOICE = "native_float:m0=3"


@pytest.fixture
def plan_with(onnx_run, tmp_path):
    graph = "(float[32,32] x) => (float[32,32] y) { y = MatMul(x, w) }"
    model = save_model(tmp_path / "model.onnx", graph, w=np.ones((32, 32), np.float32))
    device = json.loads(onnx_run("inspect", model, "--plan", "--json").stdout)["device"]

    def plan(text, encoding="utf-8"):
        file = tmp_path / "tuning.txt"
        file.write_text(text.replace("DEVICE", device), encoding)
        return onnx_run("inspect", model, "--plan", "--tuning-file", file)

    return plan


def test_a_byte_order_mark_and_tabs_load(plan_with):
    text = f"onnxcl\ttuning 2\ndevice\tDEVICE\n\t{KEY}\t\t{CHOICE} \ta\tremark\n"
    result = plan_with(text, "utf-8-sig")
    assert "m0=3" in result.stdout and "warning" not in result.stderr


def test_utf_16_is_named(plan_with):
    assert "UTF-16" in plan_with("onnxcl tuning 2\n", "utf-16").stderr


@pytest.mark.parametrize(
    ("lines", "cause"),
    [
        (f"device Another\n{KEY} {CHOICE}", "only for 'Another'"),
        ("device DEVICE", "no results for"),
        (f"device DEVICE\n{KEY}0 {CHOICE}", "none of its results is for this model"),
        (f"device DEVICE\n{KEY} native_float:m0=-1", "cannot be used here"),
    ],
)
def test_a_file_without_effect_is_reported(plan_with, lines, cause):
    message = plan_with(f"onnxcl tuning 2\n{lines}\n").stderr
    assert message.count("has no effect") == 1 and cause in message
