"""What each target's tables choose, and that those choices compute the right answer here."""

import numpy as np
import pytest
from numpy import float16, float32, int8, uint8
from onnx import TensorProto
from product_models import Runner, block_quantized, conv, dense, matmul, sample

full = pytest.mark.full


@pytest.fixture
def runner(onnx_run, tmp_path):
    return Runner(onnx_run, tmp_path)


def blocks(parameters):
    return parameters["m0"], parameters["n0"], parameters["k0"]


@pytest.mark.parametrize(
    ("dtype", "channels", "columns", "image", "expected", "in_image"),
    [
        (float32, 32, 3, (7, 5), (1, 2, 16), 0),
        (float32, 6, 9, (7, 5), (4, 4, 4), 1),
        (float16, 16, 3, (7, 5), (1, 3, 16), 0),
        (float16, 24, 4, (7, 5), (1, 4, 8), 1),
        (float16, 5, 2, (7, 5), (1, 2, 4), 0),
        (float16, 3, 5, (127, 126), (4, 4, 3), 1),
        (float16, 10, 9, (7, 5), (4, 4, 8), 1),
    ],
)
def test_g77_picks_each_row_of_the_convolution_table(
    runner, dtype, channels, columns, image, expected, in_image
):
    plan = runner.check(conv(dtype, channels, columns, image), "--target", "Mali-G77")
    assert blocks(plan["indirect_conv_float"]) == expected
    assert plan["indirect_conv_float"]["image"] == in_image


def test_weights_that_make_no_whole_pixels_stay_in_a_buffer(runner):
    flags = ("--target", "Mali-G77", "--variant", "indirect_conv_float:n0=2,image=1")
    assert runner.plan(conv(float32, 4, 8, (2, 2)), *flags)["indirect_conv_float"]["image"] == 0


def test_an_image_grows_wider_rather_than_too_tall(runner):
    plan = runner.check(dense(float32, 9, 2052, 2048), "--target", "Adreno-740")
    assert plan["native_float"]["image"] == 1


@pytest.mark.parametrize("transposed", ["", "a", "b", "ab"])
@pytest.mark.parametrize(
    ("dtype", "constant"),
    [(float32, True), (float32, False), (float16, True), (float16, False), (int8, False)],
)
@pytest.mark.parametrize("runs", [False, pytest.param(True, marks=full)])
def test_g710_needs_no_copy_for_any_entry_of_the_matmul_table(
    runner, transposed, dtype, constant, runs
):
    # Large enough that a transposed constant stays a view.
    case = dense(dtype, 13, 110, 368, transposed=transposed, constant=constant)
    plan = (runner.check if runs else runner.plan)(case, "--target", "Mali-G710")
    variant = "native_quantized" if dtype == int8 else "native_float"
    assert list(plan) == [variant]
    assert plan[variant].get("image", 0) == constant


def test_g710_tells_which_operand_is_transposed(runner):
    def depth(transposed):
        case = dense(int8, 13, 110, 368, transposed=transposed, constant=False)
        return runner.plan(case, "--target", "Mali-G710")["native_quantized"]["k0"]

    # Steps are deepest where the channels of both operands are neighbours in memory.
    assert depth("b") > depth("a") > depth("")


@pytest.mark.parametrize(("dtype", "transposed"), [(float32, "a"), (float16, "b"), (uint8, "ab")])
def test_transposed_operands_are_read_in_place(runner, dtype, transposed):
    a, b = sample(dtype, 2, 1, 13, 37), sample(dtype, 1, 3, 37, 11)
    plan = runner.check(matmul(a, b, transposed, constant=False), "--target", "Mali-G710")
    assert list(plan) == ["native_quantized" if dtype == uint8 else "native_float"]


@pytest.mark.parametrize(
    ("choice", "dtype"),
    [
        ("native_float:m0=4", float16),
        ("arm_mmul_float:m0=4", float32),
        ("native_quantized:m0=4", int8),
    ],
)
def test_whole_blocks_of_a_transposed_operand_are_vectors(runner, choice, dtype):
    case = dense(dtype, 12, 9, 22, transposed="a", constant=False)
    plan = runner.check(case, "--target", "Mali-G715", "--variant", choice)
    assert choice.split(":")[0] in plan


@pytest.mark.parametrize(
    ("case", "variant", "expected"),
    [
        (dense(float32, 13, 19, 20), "arm_mmul_float", (1, 4, 1)),
        (dense(uint8, 13, 19, 32, int8), "arm_mmul_quantized", (4, 16, 4)),
        (conv(float16, 8, 5, (4, 4, 5)), "arm_mmul_float", (4, 4, 1)),
        (conv(float32, 8, 5, (7, 7)), "indirect_conv_float", (4, 4, 4)),
        pytest.param(conv(uint8, 16, 5, (9, 8)), "arm_mmul_quantized", (4, 4, 4), marks=full),
        pytest.param(dense(float32, 13, 19, 21), "native_float", (4, 4, 16), marks=full),
    ],
)
def test_g715_picks_the_matrix_unit_where_the_channels_suit_it(runner, case, variant, expected):
    assert blocks(runner.check(case, "--target", "Mali-G715")[variant]) == expected


def test_the_matrix_units_software_form_multiplies_one_block(runner):
    """Only the probe, on a Mali, can tell whether the instruction has this lane layout."""
    a, b = np.random.default_rng(0).permutation(32).astype(float32).reshape(2, 4, 4)
    case = matmul(a, b, constant=False)
    flags = ["--variant", "arm_mmul_float:m0=1,n0=1"]
    assert list(runner.plan(case, *flags)) == ["arm_mmul_float"]
    np.testing.assert_array_equal(runner.run(case, *flags), a @ b)


@pytest.mark.parametrize(
    ("target", "a", "b", "dot"),
    [
        pytest.param("Mali-G71", uint8, int8, 0, marks=full),
        ("Mali-G715", int8, uint8, 1),
        ("Mali-G77", uint8, int8, 2),
        pytest.param("Mali-G77", int8, uint8, 2, marks=full),
        ("Adreno-740", int8, int8, 3),
        ("Panfrost-G610", uint8, int8, 1),
    ],
)
def test_8_bit_convolution_uses_the_targets_dot_product(runner, target, a, b, dot):
    plan = runner.check(conv(a, 7, 5, (6, 5), weight_type=b), "--target", target)
    assert plan["indirect_conv_quantized"]["dot"] == dot


@pytest.mark.parametrize(
    ("dtype", "columns", "variant", "expected"),
    [
        (float32, 5, "direct_conv_float", (1, 4, 8)),
        pytest.param(float32, 17, "direct_conv_float", (2, 4, 8), marks=full),
        (int8, 17, "direct_conv_quantized", (3, 4, 8)),
    ],
)
def test_conv3d_is_direct(runner, dtype, columns, variant, expected):
    plan = runner.check(conv(dtype, 9, columns, (3, 4, 5)), "--target", "Mali-G77")
    assert blocks(plan[variant]) == expected


@pytest.mark.parametrize("case", [dense(float32, 19, 35, 33), conv(float16, 33, 35, (5, 7), 1)])
def test_bifrost_picks_the_reshaped_product(runner, case):
    assert list(runner.check(case, "--target", "Mali-G76")) == ["reshape_lhs", "reshaped"]


@full
def test_the_reshaped_product_reads_transposed_blocks(runner):
    choice = "reshaped:transpose=1,m0=3,n0=2,k0=3,v0=3,lhs_interleave=1,rhs_interleave=0"
    case = matmul(sample(uint8, 2, 11, 7), sample(int8, 2, 7, 9), constant=False)
    assert list(runner.check(case, "--variant", choice)) == [
        "reshape_lhs",
        "reshape_rhs",
        "reshaped",
    ]


@pytest.mark.parametrize(
    ("target", "case"),
    [
        ("H100", dense(float16, 1, 37, 333)),
        ("Mali-G77", dense(float32, 3, 37, 70, constant=False)),
        ("CPU", dense(float32, 2, 37, 70, transposed="b", constant=False)),
    ],
)
def test_few_rows_use_the_matrix_vector_kernel(runner, target, case):
    assert list(runner.check(case, "--target", target)) == ["matvec"]


@pytest.mark.parametrize(
    ("target", "case"),
    [
        ("CPU", block_quantized(TensorProto.INT4, 7, 19, 70, 32)),
        ("Adreno-740", block_quantized(TensorProto.UINT4, 21, 32, 256, 32)),
        ("Mali-G77", block_quantized(TensorProto.INT8, 3, 19, 70, 6)),
    ],
)
def test_block_quantized_weights_are_read_packed(runner, target, case):
    assert list(runner.check(case, "--target", target)) == ["block_packed"]


def test_block_quantized_weights_can_be_expanded_in_each_run(runner):
    case = block_quantized(TensorProto.INT4, 5, 20, 70, 12)
    assert list(runner.check(case, "--variant", "block_expanded")) == [
        "block_expanded",
        "native_float",
    ]


@pytest.mark.parametrize(("rows", "variant"), [(1, "few_rows"), (64, "tiled_fma")])
def test_4_bit_weights_keep_their_size_on_the_device(runner, rows, variant):
    case = block_quantized(TensorProto.UINT4, rows, 256, 512, 64)
    report = runner.report("inspect", case, "--plan", "--target", "H100")
    (step,) = report["plan"]
    assert step["variant"] == variant
    assert report["weight_bytes"] < 0.6 * 256 * 512
    # The arena holds only the partial sums of work-groups that share a tile.
    splits = int(dict(x.split("=") for x in step["parameters"].split(",")).get("splits", 0))
    assert report["arena_bytes"] <= splits * rows * 256 * 4


@pytest.mark.parametrize(
    ("target", "sizes"),
    [
        # Blocks in registers do not depend on sizes that vary.
        ("Mali-G77", (5, 2, 64, 1001)),
        ("CPU", (5, 2, 64, 1001)),
        # Tiles depend on the size's class.
        ("H100", (128, 64, 101, 255)),
    ],
)
def test_new_sizes_build_no_new_programs(runner, tmp_path, target, sizes):
    built = []
    for rows in sizes:
        case = dense(float32, rows, 8, 8)
        case.dynamic = True
        flags = ["--runs", 1, "--target", target, "--cache-dir", tmp_path / "cache"]
        built.append(runner.report("bench", case, *flags)["programs_built"])
    assert built[0] > 0
    assert built[1:] == [0, 0, 0]


def test_an_unknown_target_lists_the_known_ones(runner):
    arguments = runner.save(dense(float32, 2, 2, 2))
    result = runner.onnx_run("inspect", *arguments, "--plan", "--target", "Mali-G7", status=2)
    assert "Mali-G77" in result.stderr


@full
@pytest.mark.parametrize(
    ("choice", "case"),
    [
        ("native_float:m0=7,n0=3,k0=3", dense(float16, 9, 8, 10, transposed="a", constant=False)),
        ("native_float:m0=8,n0=1,k0=2", dense(float32, 9, 5, 7, transposed="a", constant=False)),
        ("native_float:n0=16,k0=16,image=1", dense(float32, 5, 19, 21)),
        ("native_float:n0=24,k0=3,image=1", dense(float16, 5, 50, 23)),
        ("native_quantized:dot=0,n0=8,image=1", dense(uint8, 5, 19, 21, int8)),
        ("native_quantized:dot=2,n0=8,k0=8,image=1", dense(uint8, 5, 19, 21, int8)),
        ("arm_mmul_quantized:image=1", conv(int8, 5, 9, (4, 5))),
        ("native_quantized:dot=4,n0=3,k0=8", dense(uint8, 5, 7, 21, int8, constant=False)),
        ("direct_conv_quantized:dot=3,n0=8", conv(uint8, 5, 9, (4, 5), weight_type=int8)),
        ("indirect_conv_float:n0=24", conv(float32, 3, 29, (4, 5), strides=[2, 1])),
        ("arm_mmul_float:m0=3,n0=2", dense(float32, 14, 9, 7, transposed="ab", constant=False)),
        ("arm_mmul_quantized:m0=2,n0=3", dense(int8, 9, 14, 21, uint8, constant=False)),
        ("arm_mmul_quantized:indirect=0", conv(uint8, 5, 3, (4, 5), weight_type=int8)),
        ("matvec:slices=4,n0=3", dense(uint8, 6, 7, 45, int8)),
        ("matvec:slices=2,group=8,k0=4", dense(float16, 2, 21, 45, constant=False)),
        ("reshaped:m0=5,n0=8,k0=2,h0=3", dense(float32, 11, 29, 7, transposed="a")),
        ("block_packed:m0=3,n0=2,slices=4", block_quantized(TensorProto.UINT8, 4, 17, 50, 16)),
    ],
)
def test_forced_blocks_on_odd_sizes(runner, choice, case):
    assert choice.split(":")[0] in runner.check(case, "--variant", choice)


@pytest.mark.parametrize(("size", "width"), [(3, 8), (5, 4)])
def test_a_small_layer_of_wide_windows_takes_four_halves_at_a_time(runner, size, width):
    depthwise = conv(float16, 16, 16, (9, 9), size, group=16)
    depthwise.constants["w"] = depthwise.constants["w"][:, :1]
    assert runner.check(depthwise, "--target", "AMD")["depthwise"]["width"] == width
