"""The build with the NDK's compiler and standard library, for this machine."""

import pytest
from embedding_support import DEMO, ROOT, needed_libraries, run


@pytest.mark.full
def test_builds_and_runs_with_clang_19_and_libcxx():
    run("cmake", "--preset", "libcxx", cwd=ROOT)
    run("cmake", "--build", "--preset", "libcxx", cwd=ROOT, timeout=3600)
    needed = needed_libraries(ROOT / "build/libcxx/libonnxcl.so")
    assert "libc++" in needed
    assert "libstdc++" not in needed
    assert "1 passed, 0 failed" in run(ROOT / "build/libcxx/onnx-run", "test", DEMO)
