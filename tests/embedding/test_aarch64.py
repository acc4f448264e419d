"""The cross build, which takes the Android preset's route, under qemu-user with arm64 PoCL."""

import pytest
from embedding_support import (
    DEMO,
    ROOT,
    declared_functions,
    exported_symbols,
    needed_libraries,
    run,
)

pytestmark = pytest.mark.full
SCRIPT = ROOT / "tools/cross-aarch64"
PAGE_BYTES = 16384


@pytest.fixture(scope="module")
def library():
    run(SCRIPT, "build", timeout=3600)
    return ROOT / "build/linux-aarch64/libonnxcl.so"


def test_library_suits_16_kb_pages(library):
    rows = map(str.split, run("readelf", "--segments", "--wide", library).splitlines())
    loads = [row for row in rows if row[:1] == ["LOAD"]]
    assert "AArch64" in run("readelf", "--file-header", library)
    assert loads
    for _, offset, address, *_, alignment in loads:
        assert int(alignment, 16) % PAGE_BYTES == 0
        assert (int(address, 16) - int(offset, 16)) % PAGE_BYTES == 0


def test_library_is_self_contained(library):
    assert exported_symbols(library) - {"JNI_OnLoad"} == declared_functions()
    system = {"libc", "libm", "libdl", "libstdc++", "libgcc_s", "ld-linux-aarch64"}
    assert needed_libraries(library) <= system


def test_demo_passes(library):
    assert "1 passed, 0 failed" in run(SCRIPT, "run", "test", DEMO, timeout=1800)


def test_mnist_passes(library, shared):
    assert " 0 failed" in run(SCRIPT, "run", "test", shared / "models/mnist", timeout=1800)
