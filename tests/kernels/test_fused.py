"""Kernels that cover several nodes, and activations that are read through images."""

import json

import numpy as np
import pytest
from template_cases import mobile_block
from text_models import save_model

ADRENO = ("--target", "Adreno-740")


@pytest.fixture
def model(tmp_path):
    return mobile_block(tmp_path / "model.onnx")


def steps(onnx_run, model, *flags):
    return json.loads(onnx_run("inspect", model, "--plan", "--json", *flags).stdout)["plan"]


def total(plan, field):
    return sum(step[field] for step in plan)


def test_fusing_moves_fewer_bytes_and_repeats_no_work(onnx_run, model):
    fused = steps(onnx_run, model, *ADRENO)
    separate = steps(onnx_run, model, *ADRENO, "--variant", "separate")
    assert [step["variant"] for step in fused] == [
        *("native_float", "depthwise_pointwise", "native_float", "excitation", "scaled_pointwise")
    ]
    assert [node["op"] for node in fused[1]["nodes"]] == ["Conv", "Relu", "Conv", "Add"]
    assert len(separate) == 9
    assert total(fused, "flops") == total(separate, "flops")
    assert total(fused, "bytes") < 0.75 * total(separate, "bytes")


def test_forcing_one_nodes_variant_keeps_it_separate(onnx_run, model):
    plan = steps(onnx_run, model, *ADRENO, "--variant", "native_float:m0=3")
    assert sum("m0=3" in step["parameters"] for step in plan) == 6


def test_images_in_the_arena_give_the_references_result(onnx_run, model, tmp_path):
    parameters = [step["parameters"].split(",") for step in steps(onnx_run, model, *ADRENO)]
    assert "image=1" in parameters[1]
    assert "left_image=1" in parameters[2]
    onnx_run("run", model, *ADRENO, "-o", tmp_path / "device")
    onnx_run("run", model, "--device", "reference", "-o", tmp_path / "host")
    outputs = [np.load(tmp_path / name / "output_0.npy") for name in ("device", "host")]
    np.testing.assert_allclose(*outputs, atol=1e-5)


def test_tune_compares_with_separate_launches(onnx_run, model, tmp_path):
    flags = ("--target", "Mali-G610", "--tuning-file", tmp_path / "tuning.txt")
    report = json.loads(onnx_run("tune", model, "--json", "--budget=0", *flags).stdout)
    (key,) = (p["key"] for p in report["problems"] if p["key"].startswith("depthwise_pointwise"))
    flags[3].write_text(
        f"onnxcl tuning 2\ndevice {report['device']} as Mali-G610\n{key} separate\n"
    )
    assert "depthwise" in [step["variant"] for step in steps(onnx_run, model, *flags)]


@pytest.mark.full
def test_tune_times_and_checks_fusions(onnx_run, model, tmp_path):
    flags = ("--target", "Mali-G610", "--tuning-file", tmp_path / "tuning.txt")
    report = json.loads(onnx_run("tune", model, "--json", "--candidates=2", *flags).stdout)
    for problem in report["problems"]:
        assert all(trial["ms"] > 0 for trial in problem["candidates"])
        if not problem["key"].startswith("product"):
            assert "separate" in [trial["choice"] for trial in problem["candidates"]]


def passed(result):
    cases = json.loads(result.stdout)["cases"]
    assert [case for case in cases if not case["passed"]] == []
    return {kernel.split(":")[0] for case in cases for kernel in case["kernels"]}


def test_the_fused_kernels(onnx_run):
    flags = ("--filter=fused_", "--variant=depthwise_pointwise", "--variant=excitation")
    result = onnx_run("selftest", "--json", *ADRENO, *flags, status=None)
    assert passed(result) >= {"depthwise_pointwise", "excitation", "scaled_pointwise"}


@pytest.mark.full
@pytest.mark.parametrize("target", ["Adreno-640", "Adreno-740"])
def test_with_real_halves_images_and_subgroups(onnx_run, other_driver, target):
    names = ("fused_pair/", "fused_pair_odd/", "fused_gate/", "in_arena/")
    types = ("f32", "f16fast", "u8s8", "u8u8")
    filters = [f"--filter={name}{dtype} default" for name in names for dtype in types]
    filters += [f"--filter={name}/float32 default" for name in ("sum_rows", "softmax", "_norm")]
    filters += ["--filter=tiny_conv/half_math", "--filter=matmul_vector/f32 default"]
    products = ("gated/half_math_uint4", "gated/half_math_float16", "prompt/half_math_uint4")
    filters += [f"--filter=decoder_product_{name} default" for name in products]
    flags = ("--json", "--thorough", "--target", target, *filters)
    variants = passed(onnx_run("selftest", *flags, driver=other_driver, status=None))
    assert variants >= {"depthwise_pointwise", "excitation", "native_float", "softmax"}
    assert variants >= {"winograd", "matvec", "few_rows", "block_packed"}


@pytest.mark.parametrize(
    ("flags", "copies"),
    [
        ((), ["pack"] * 3),  # The image, and the padding at each side.
        (("--target=AMD", "--precision=fp16"), ["pack"]),
        (("--target=Mali-G610",), ["map"]),
    ],
)
def test_an_images_formula_joins_the_copy_that_folds_its_taps(onnx_run, tmp_path, flags, copies):
    graph = """(uint8[2,9,11,3] x) => (float[2,8,5,6] y) {
        floats = Cast<to=1>(x)
        centred = Sub(floats, means)
        planes = Transpose<perm=[0,3,1,2]>(centred)
        y = Conv<pads=[1,1,1,1], strides=[2,2]>(planes, w)
    }"""
    means = np.array([100, 120, 140], "f")
    w = np.random.default_rng(0).integers(-1, 2, (8, 3, 3, 3)).astype("f")
    model = save_model(tmp_path / "model.onnx", graph, means=means, w=w)
    assert [step["variant"] for step in steps(onnx_run, model, *flags)][:-1] == copies
    onnx_run("run", model, *flags, "-o", tmp_path / "device")
    onnx_run("run", model, "--device", "reference", "-o", tmp_path / "host")
    np.testing.assert_array_equal(
        *(np.load(tmp_path / n / "output_0.npy") for n in ("device", "host"))
    )


@pytest.mark.parametrize(("columns", "launches"), [(8, 3), (4096, 4)])
def test_only_a_large_product_is_worth_narrowing_a_state(onnx_run, tmp_path, columns, launches):
    graph = f"""(float[8,16] past, float[8,16] x) => (float[16,16] state, float[16,{columns}] y) {{
        state = Concat<axis=0>(past, x) y = MatMul(state, w) }}"""
    model = save_model(tmp_path / "model.onnx", graph, w=np.ones((16, columns), np.float32))
    assert len(steps(onnx_run, model, "--target=AMD", "--precision=fp16")) == launches
