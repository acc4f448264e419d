"""Devices that give no more than OpenCL promises."""

import json

import numpy as np
import pytest
from text_models import save_data_set, save_model

EXACT = {"atol": 0, "rtol": 0}


def save_case(folder, graph, inputs, outputs, tolerance=EXACT, **weights):
    save_model(folder / "model.onnx", graph, **weights)
    save_data_set(folder, inputs, outputs, tolerance=tolerance)
    return folder


@pytest.fixture
def inexact(shim):
    return shim(inexact_division=1)


def test_the_shim_divides_inexactly(onnx_run, inexact, tmp_path):
    """Nothing exact is made of this quotient, so it is not corrected."""
    x = np.arange(1, 201, dtype=np.float32).reshape(200, 1)
    graph = "(float[200,1] x) => (float[200,1] y) { q = Div(x, x)  y = MatMul(q, w) }"
    case = save_case(tmp_path, graph, [x], [x / x * 3], w=np.float32([[3]]))
    onnx_run("test", case)
    onnx_run("test", case, env=inexact, status=1)


@pytest.mark.parametrize("passes", [[], ["--disable-pass", "fuse"]])
def test_quotients_that_decide_something_are_exact(onnx_run, inexact, tmp_path, passes):
    whole = np.arange(-400, 400, dtype=np.float32)
    divisors = np.resize(np.float32([41, 47, 3, 7, 55, 1000.5, -13]), 800)
    graph = """(float[800] x, float[800] d, float[800] ties, float[800] squares)
        => (float[800] row, int32[800] count, int8[800] level, float[800] side) {
        q = Div(x, d)
        row = Floor(q)
        r = Div(x, d)
        count = Cast<to=6>(r)
        level = QuantizeLinear(ties, scale, zero)
        root = Sqrt(squares)
        side = Ceil(root)
    }"""
    halves = whole % 200 / 2
    inputs = [whole * divisors, divisors, halves * 7, whole * whole]
    outputs = [whole, whole.astype(np.int32), np.round(halves).astype(np.int8), np.abs(whole)]
    case = save_case(tmp_path, graph, inputs, outputs, scale=np.float32(7), zero=np.int8(0))
    onnx_run("test", case, *passes, env=inexact)


def test_corrected_quotients_keep_special_values(onnx_run, inexact, tmp_path):
    values = np.float32([0, -0.0, 1, -3, 2**100, np.inf, -np.inf, np.nan])
    a, b = (grid.ravel() for grid in np.meshgrid(values, values))
    graph = (
        "(float[64] a, float[64] b) => (float[64] y, float[64] r) { y = Div(a, b)  r = Sqrt(a) }"
    )
    with np.errstate(all="ignore"):
        onnx_run("test", save_case(tmp_path, graph, [a, b], [a / b, np.sqrt(a)]), env=inexact)


def test_a_range_has_its_exact_length(onnx_run, inexact, tmp_path):
    graph = "(float limit, float step) => (float[n] y) { y = Range(start, limit, step) }"
    save_model(tmp_path / "model.onnx", graph, start=np.float32(0))
    for index, step in enumerate(np.float32([7, 3, 11, 41, 47, 5])):
        inputs = [np.array(3 * step), np.array(step)]
        save_data_set(tmp_path, inputs, [np.float32([0, step, 2 * step])], index, EXACT)
    onnx_run("test", tmp_path, env=inexact)


def test_shared_division_cases(onnx_run, inexact, shared):
    onnx_run("test", shared / "faults/inexact-division", env=inexact)


def test_a_dot_product_gets_the_language_that_declares_it(onnx_run, shim, tmp_path):
    a, b = np.random.default_rng(0).integers(0, 128, (2, 16, 16))
    graph = "(uint8[16,16] a) => (int32[16,16] y) { y = MatMulInteger(a, b) }"
    inputs, outputs = [a.astype(np.uint8)], [(a @ b).astype(np.int32)]
    case = save_case(tmp_path, graph, inputs, outputs, b=b.astype(np.int8))
    flags = ["--variant", "native_quantized:dot=1"]
    assert "warning" not in onnx_run("test", case, *flags, env=shim(integer_dot_product=1)).stderr


@pytest.mark.parametrize(("limit", "target"), [(1024, "Mali-G610"), (256, "H100")])
def test_arguments_stay_within_the_limit(onnx_run, shim, tmp_path, limit, target):
    terms = np.arange(1, 141, dtype=np.float32) / 64
    sums = " ".join(f"t{i + 1} = Add(t{i}, k{i})" for i in range(len(terms)))
    graph = f"(float[n,6] t0) => (float[n,1] y) {{ {sums} y = ReduceMax(t{len(terms)}, axes) }}"
    x = np.arange(30, dtype=np.float32).reshape(5, 6)
    weights = {f"k{i}": term for i, term in enumerate(terms)}
    y = x.max(axis=1, keepdims=True) + terms.sum()
    case = save_case(tmp_path, graph, [x], [y], axes=np.array([1]), **weights)
    onnx_run("test", case, "--target", target, "--no-cache", env=shim(parameter_bytes=limit))


def test_a_kernel_that_cannot_fit_is_refused_by_name(onnx_run, shim, tmp_path):
    graph = "(float[4] a, float[4] b) => (float[4] y) { y = Add(a, b) }"
    model = save_model(tmp_path / "model.onnx", graph)
    message = onnx_run(model, env=shim(parameter_bytes=32), status=2).stderr
    assert "(Add)" in message and "the device allows 32" in message


def test_shared_case_with_many_arguments(onnx_run, shim, shared):
    onnx_run("test", shared / "faults/many_arguments", env=shim(parameter_bytes=1024))


def test_an_embedded_profile_without_long_integers_is_no_device(onnx_run, shim, root):
    message = onnx_run(root / "models/demo/model.onnx", env=shim(embedded=1), status=3).stderr
    assert "embedded profile" in message and "cles_khr_int64" in message


def test_only_the_nodes_with_float64_leave_the_device(onnx_run, shim, tmp_path):
    x, w = np.random.default_rng(0).uniform(-1, 1, (2, 8, 8)).astype(np.float32)
    graph = """(float[n,8] x) => (float[n,8] y, double[n,8] wide, float[n,8] first) {
        first = MatMul(x, w)
        wide = Cast<to=11>(first)
        shifted = Add(wide, large)
        back = Sub(shifted, large)
        narrow = Cast<to=1>(back)
        sum = Add(narrow, first)
        y = MatMul(sum, w)
    }"""
    save_model(tmp_path / "model.onnx", graph, w=w, large=np.float64(1e6))
    for index, rows in enumerate([x, x[:5]]):
        outputs = [2 * rows @ w @ w, (rows @ w).astype(np.float64), rows @ w]
        save_data_set(tmp_path, [rows], outputs, index, {"rel_l2": 1e-5})
    result = onnx_run("test", tmp_path, "--json", env=shim(small_gpu=1))
    case = json.loads(result.stdout)["cases"][0]
    assert case["host_nodes"] == 4 and case["launches"] >= 2
    assert "has no float64" in result.stderr
