"""The kernel templates as text, and what Clang makes of the programs that come from them."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest
from template_cases import CASES
from text_models import save_model

CLANG = [
    "clang",
    "-x",
    "cl",
    "-cl-std=CL1.2",
    "-Wundef",
    "-Werror",
    "-Wno-constant-logical-operand",
    "-Wno-tautological-compare",
]
# Up to assembly, since only the back end checks constraints.
NVPTX = ["--target=nvptx64-nvidia-nvcl", "-Dasm=__asm__", "-O1", "-Wno-pass-failed", "-S"]

# What the drivers that have these extensions declare.
EXTENSIONS = """
#define DECLARE __attribute__((overloadable))
DECLARE int arm_dot(char4, char4);
DECLARE uint arm_dot(uchar4, uchar4);
DECLARE int arm_dot_acc(char4, char4, int);
DECLARE uint arm_dot_acc(uchar4, uchar4, uint);
DECLARE float arm_matrix_multiply(float, float, float);
DECLARE int arm_matrix_multiply(char4, char4, int);
DECLARE uint arm_matrix_multiply(uchar4, uchar4, uint);
DECLARE int qcom_dot8_acc(uint, uint, int);
DECLARE int qcom_udot8_acc(uint, uint, int);
DECLARE int dot_4x8packed_us_int(uint, uint);
DECLARE uint dot_4x8packed_uu_uint(uint, uint);
DECLARE uint get_max_sub_group_size(void);
DECLARE float sub_group_shuffle_xor(float, uint);
"""


def cache(path):
    graph = """(float[1,9,8] past, float[1,1,8] x, int64[1] at) => (float[1,9,8] present) {
        present = TensorScatter(past, x, at) }"""
    return save_model(path, graph, opset=24)


def has_assembly(text):
    return re.search(r"\b_*asm_*\b", text) is not None


def has_ptx(text):
    return re.search(r"\basm\b", text) is not None


def clang(*arguments):
    result = subprocess.run([*CLANG, *arguments], capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stderr[:4000]
    return result.stdout


@pytest.fixture(scope="module")
def templates(root):
    folder = root / "cl_kernels"
    return {str(path.relative_to(folder)): path.read_text() for path in folder.rglob("*.cl")}


@pytest.fixture(scope="module")
def programs(onnx_run, root, tmp_path_factory):
    folder = tmp_path_factory.mktemp("programs")
    for model, flags in [*CASES, (cache, "--target H100")]:
        path = model(folder / "model.onnx")
        onnx_run("inspect", path, "--plan", "--dump-kernels", folder, *flags.split())
    for path in (root / "cl_kernels/standalone").iterdir():
        shutil.copy(path, folder)
    return sorted(folder.glob("*.cl"))


def test_assembly_is_only_in_the_folders_of_its_drivers(root, templates):
    folders = {name.split("/")[0] for name in templates if has_assembly(templates[name])}
    assert folders == {"nvidia", "pocl"}
    for folder in ("ops", "runtime", "frontend"):
        for path in (root / folder).rglob("*"):
            if path.suffix in (".cc", ".h") and path.parent != root / "ops/cl/nvidia":
                assert not has_assembly(path.read_text()), path


def test_templates_reach_a_vendor_only_through_intrinsics(templates):
    for name, text in templates.items():
        assert name.startswith("nvidia/") or '#include "nvidia/' not in text, name


def test_every_kernel_lists_what_it_takes_and_tests_values(templates):
    for name, text in templates.items():
        if "\nKERNEL {" in text:
            assert re.search("^// (Defines|Arguments): ", text, re.MULTILINE), name
        # These would hide a misspelt name from -Wundef. Extensions are the compiler's to define.
        assert not re.search(r"#ifn?def (?!ONCE_)|defined\((?!cl_|__)", text), name


def test_a_bundle_can_keep_every_kernels_names_apart(templates):
    """See runtime/cl/bundle.h."""
    shared = {"common", "inline", "arithmetic", "bytes", "erf", "half", "half_vectors"}
    shared |= {"bit_coded_types", "exact_division"}
    forms = (
        r"INLINE (JOIN\(.*?\)|[^(]*) [a-z]\w*\(|typedef |} \w+;|DEFINE_\w+\([a-z_]+,|KERNEL {|}$"
    )
    for name, text in templates.items():
        if Path(name).stem in shared:
            assert Path(name).stem == "common" or "#if " not in text, name
        elif not name.startswith("standalone/") and Path(name).stem not in {"chain", "chain_table"}:
            declarations = re.findall(r"^[\w}].*", text, re.MULTILINE)
            assert [line for line in declarations if not re.match(forms, line)] == [], name
            assert not re.search(r"^ *(INLINE [^(]*|DEFINE_\w+\(\w+)##|^ +#", text, re.M), name


def test_the_cases_reach_every_template(programs, templates):
    # Without its header, and with comments: a file's first line shows unless an #if left it out.
    kept = set(clang("-E", "-C", "-cl-no-stdinc", *programs).splitlines())
    assert [name for name, text in templates.items() if text.splitlines()[0] not in kept] == []


def test_portable_programs_build_without_warnings(programs, tmp_path):
    (tmp_path / "extensions.h").write_text(EXTENSIONS)
    portable = [path for path in programs if not has_ptx(path.read_text())]
    flags = ["--target=spir64", "-fsyntax-only", "-Wno-ignored-pragmas"]
    clang(*flags, "-include", tmp_path / "extensions.h", *portable)


def test_ptx_programs_compile_to_assembly(programs):
    with_ptx = [path for path in programs if has_ptx(path.read_text())]
    assembly = "".join(clang(*NVPTX, "-o", "-", path) for path in with_ptx)
    for instruction in (
        *("cp.async.c", "ldmatrix", "mma.sync", "wgmma.mma_async", "dp4a", "shfl.sync.bfly"),
        *(
            "cvt.rna.tf32",
            "cvt.pack.sat",
            "div.full",
            "ex2.approx",
            "atom.acq_rel",
            "L2::evict_first",
            "ld.acquire.gpu",
        ),
    ):
        assert instruction in assembly
