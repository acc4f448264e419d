"""Every kernel under Oclgrind, which finds the races and overruns that PoCL hides."""

import json
import re
from pathlib import Path

import pytest

pytestmark = pytest.mark.full

# Small problems only: the simulator is slow.
PRODUCTS = ("tiny", "matmul_blocks", "conv3d_groups/f32", "conv2d_variable/f32")
WINDOWS = ("depthwise/", "depthwise_odd", "transposed_conv_strided/f32", "pool")
ROWS = ("sum_", "max_", "min_", "arg_", "softmax", "_norm", "prefix", "sort", "top_k")
OTHERS = ("scatter", "lstm", "gru", "tile/", "transpose/", "transpose_squares", "map/", "erf")
DECODER = (
    *("decoding_sink/float16 default", "decoding_sink/float32", "decoder_attention_prompt_window"),
    *("decoder_product_odd_blocks", "decoder_product_prompt/float16_uint4 default"),
    *(f"decoder_product_gated/{types} default" for types in ("float16_int4", "float32_int8")),
)
COPIED = tuple(f"{name}/f16 tiled_tma" for name in ("matmul_aligned", "matmul_large_row_major"))
TARGETS = {
    "H100": (
        *PRODUCTS,
        *WINDOWS,
        *ROWS,
        *OTHERS,
        *DECODER,
        "matmul_vector/tf32",
        "requantize",
        *COPIED,
    ),
    "CPU": (*WINDOWS, *ROWS, "tiny_conv/f32", "conv2d_stem/f32 default"),
    "Mali-G610": tuple(
        f"{name}/float16 default" for name in ("attention_decoding", "prompt_window")
    ),
    "Freedreno-740": (
        *("fused_pair_odd/f32 default", "fused_gate/f32 default"),
        *("grouped_odd/", "grouped_4_bits_odd/", "linear_attention/float32"),
    ),
    # For images, and for each dot instruction in its software form.
    **dict.fromkeys(
        ("Mali-G77", "Mali-G715", "Adreno-740"),
        (
            "tiny_conv/f32 default",
            "tiny_conv/f16 default",
            "tiny_matmul/u8s8 native",
            "tiny_conv/u8s8 indirect",
            "fused_pair_odd/u8u8 default",
            "pointwise_in_arena/f32 default",
        ),
    ),
}


@pytest.fixture
def simulate(onnx_run, tmp_path):
    """Gives the self-test's cases and Oclgrind's complaints."""
    library = next(Path("/usr/lib").glob("**/oclgrind/liboclgrind-rt.so"), None)
    if library is None:
        pytest.skip("Oclgrind is not installed")
    log = tmp_path / "oclgrind.log"

    def run(target, filters, build_options=""):
        settings = {
            "ONNXCL_OPENCL_LIBRARY": str(library),
            "OCLGRIND_DATA_RACES": "1",
            "OCLGRIND_LOCAL_MEM_SIZE": "262144",
            "OCLGRIND_LOG": str(log),
            "OCLGRIND_BUILD_OPTIONS": build_options,
        }
        flags = ["--json", "--no-cache", "--thorough", "--target", target]
        flags += [f"--filter={name}" for name in filters]
        result = onnx_run("selftest", *flags, env=settings, status=None, timeout=None)
        report = json.loads(result.stdout)
        assert "Oclgrind" in report["device"]
        return report["cases"], log.read_text() if log.exists() else ""

    return run


def documented_variants(root):
    """The names in the first column of the manual's tables of variants."""
    tables = re.findall(
        r"^\| variant \|.*\n((?:\|.*\n)+)", (root / "docs/kernels.md").read_text(), re.M
    )
    cells = [row.split("|")[1] for table in tables for row in table.splitlines()]
    return {name for cell in cells for name in re.findall(r"`(\w+)`", cell)}


def test_every_variant_is_clean(simulate, root):
    seen = set()
    for target, filters in TARGETS.items():
        cases, complaints = simulate(target, filters)
        assert complaints == "", target
        assert [case for case in cases if not case["passed"]] == []
        seen |= {kernel.split(":")[0] for case in cases for kernel in case["kernels"]}
    # Steps are other variants' launches, and a table is filled by `map`'s kernel before the run.
    assert documented_variants(root) - seen == {"attention_steps", "offset_table"}


def test_a_missing_barrier_is_found(simulate):
    _, complaints = simulate("H100", ["tiny_conv/f32 default"], "-Dbarrier=mem_fence")
    assert "data race" in complaints
