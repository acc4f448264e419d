"""Half arithmetic, weight images and Winograd in the plans for phones."""

import numpy as np
import pytest
from numpy import float16, float32, int8, uint8
from product_models import Runner, conv, dense, matmul

FAST = ("--precision", "fp16-fast")


@pytest.fixture
def runner(onnx_run, tmp_path):
    return Runner(onnx_run, tmp_path)


@pytest.fixture
def dumped(runner, tmp_path):
    """The report on a plan as its target would make it, with each launch's source."""

    def dump(case, *flags):
        flags = ("--device", "reference", "--plan", "--dump-kernels", tmp_path, *flags)
        report = runner.report("inspect", case, *flags)
        return {step["variant"]: (tmp_path / step["file"]).read_text() for step in report["plan"]}

    return dump


@pytest.mark.parametrize(
    ("target", "precision", "in_half"),
    [
        ("Mali-G610", "fp16-fast", True),
        ("Adreno-740", "fp16-fast", True),
        ("Adreno-740", "fp16", False),
        ("CPU", "fp16-fast", False),
    ],
)
def test_only_fp16_fast_with_the_extension_multiplies_halves(dumped, target, precision, in_half):
    flags = ("--target", target, "--precision", precision)
    depthwise = conv(float16, 8, 8, (9, 9), group=8)
    depthwise.constants["w"] = depthwise.constants["w"][:, :1]
    for case, variant in (dense(float16, 9, 8, 64), "native_float"), (depthwise, "depthwise"):
        assert ("#define USES_HALF_ARITHMETIC 1" in dumped(case, *flags)[variant]) == in_half


@pytest.mark.parametrize("target", ["Mali-G610", "Adreno-740", "PowerVR-BXM"])
@pytest.mark.parametrize("dtype", [float32, float16, int8])
def test_weight_images_have_almost_no_padding(runner, target, dtype):
    case = conv(dtype, 20, 40, (7, 5))
    variant = "indirect_conv_quantized" if dtype == int8 else "indirect_conv_float"

    def weight_bytes(image):
        flags = ("--target", target, "--variant", f"{variant}:n0=8,image={image}")
        assert runner.plan(case, *flags)[variant]["image"] == image
        return runner.report("inspect", case, "--plan", *flags)["weight_bytes"]

    assert weight_bytes(1) <= weight_bytes(0) + 1024


@pytest.mark.parametrize("target", ["Adreno-640", "Adreno-740"])
def test_adreno_reads_8_bit_weights_as_an_image(runner, target):
    plan = runner.check(conv(uint8, 22, 19, (6, 5), weight_type=int8), "--target", target)
    assert plan["indirect_conv_quantized"]["image"] == 1


@pytest.mark.parametrize("target", ["Mali-G610", "Adreno-740"])
@pytest.mark.parametrize(("precision", "tile"), [("fp32", 4), ("fp16", 4), ("fp16-fast", 2)])
def test_phones_use_winograd_on_wide_layers(dumped, target, precision, tile):
    flags = ("--target", target, "--precision", precision)
    assert f"#define TILE {tile}" in dumped(conv(float32, 128, 128, (28, 28)), *flags)["winograd"]
    assert "winograd" not in dumped(conv(float32, 8, 8, (28, 28)), *flags)


@pytest.mark.full
@pytest.mark.parametrize("target", ["Mali-G610", "Mali-G71", "Adreno-740", "AMD"])
def test_a_long_sum_keeps_the_range_of_float(onnx_run, runner, tmp_path, target):
    case = matmul(np.full((32, 4099), 30, float32), np.full((4099, 32), 32, float32))
    flags = ("--target", target, *FAST, "--output-dir", tmp_path)
    onnx_run("run", *runner.save(case), *flags, driver="intel")
    np.testing.assert_array_equal(np.load(tmp_path / "output_0.npy"), 4099 * 30 * 32)
