"""The scale, the zero point and the sums of rows take no launches of their own."""

import json

import numpy as np
import onnxruntime
import pytest
from text_models import save_model

RANDOM = np.random.default_rng(0)
LAYERS = {
    "matmul": ("MatMulInteger", (2, 19, 150), (150, 45), (45,)),
    "deep matmul": ("MatMulInteger", (9, 2100), (2100, 24), ()),
    "pointwise": ("ConvInteger", (1, 22, 7, 5), (37, 22, 1, 1), ()),
    "groups": ("ConvInteger<group=2>", (1, 12, 7, 5), (10, 6, 1, 1), ()),
    "window": ("ConvInteger<pads=[1,1,1,1]>", (1, 3, 7, 5), (10, 3, 3, 3), ()),
}
DEVICES = {
    "cpu": (),
    "mali": ("--target=Mali-G610",),
    "adreno": ("--target=Adreno-740",),
    "matrix unit": ("--target=Mali-G715",),
    "amd": ("--target=AMD",),
    "nvidia": ("--target=H100",),
}


def variants(onnx_run, model, *flags):
    plan = json.loads(onnx_run("inspect", model, "--plan", "--json", *flags).stdout)["plan"]
    return [launch["variant"] for launch in plan]


def check(onnx_run, model, x, *flags):
    folder = model.parent
    np.save(folder / "x.npy", x)
    onnx_run("run", model, "--input", folder / "x.npy", "-o", folder, *flags)
    for index, expected in enumerate(onnxruntime.InferenceSession(model).run(None, {"x": x})):
        np.testing.assert_allclose(np.load(folder / f"output_{index}.npy"), expected, rtol=1e-6)


def layer(path, name):
    op, x_shape, w_shape, zero_shape = LAYERS[name]
    graph = f"""(float{list(x_shape)} x) => (y, scale, zero) {{
        levels, scale, zero = DynamicQuantizeLinear(x)
        sums = {op}(levels, w, zero, w_zero)
        floats = Cast<to=1>(sums)
        y = Mul(floats, scale)
    }}"""
    w, w_zero = (RANDOM.integers(1, 256, shape).astype(np.uint8) for shape in (w_shape, zero_shape))
    return save_model(path, graph, w=w, w_zero=w_zero), RANDOM.normal(1, 2, x_shape).astype("f")


@pytest.mark.parametrize(
    ("name", "device"),
    [
        *(("matmul", device) for device in DEVICES),
        ("deep matmul", "nvidia"),
        ("pointwise", "adreno"),
        ("groups", "mali"),
        ("groups", "nvidia"),
        ("window", "nvidia"),
        ("window", "cpu"),
    ],
)
def test_weights_with_zero_points_give_onnxruntimes_results(onnx_run, tmp_path, name, device):
    check(onnx_run, *layer(tmp_path / "model.onnx", name), *DEVICES[device])


@pytest.mark.parametrize("device", ["cpu", "mali", "adreno"])
def test_a_layer_is_three_launches(onnx_run, tmp_path, device):
    model, _ = layer(tmp_path / "model.onnx", "matmul")
    assert variants(onnx_run, model, *DEVICES[device]) == ["reduce", "map", "native_quantized"]


def test_a_number_that_another_reads_is_stored_first(onnx_run, tmp_path):
    graph = """(float[300,70] x) => (y, first, second) {
        top = ReduceMax<keepdims=0>(x)
        low = ReduceMin<keepdims=0>(x)
        first = Sub(top, low)
        second = Sqrt(first)
        scaled = Mul(x, first)
        y = Div(scaled, second)
    }"""
    model = save_model(tmp_path / "model.onnx", graph)
    check(onnx_run, model, RANDOM.normal(size=(300, 70)).astype("f"))
