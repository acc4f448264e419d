"""Builds with sanitizers, which take long."""

import subprocess
import sys

import pytest

pytestmark = pytest.mark.full


@pytest.mark.parametrize("preset", ["asan", "tsan"])
def test_unit_tests_are_clean(root, monkeypatch, preset):
    # PoCL and its LLVM are not instrumented, and keep memory until the process ends.
    monkeypatch.setenv("ASAN_OPTIONS", "detect_leaks=0:allocator_may_return_null=1")
    monkeypatch.setenv("TSAN_OPTIONS", "ignore_noninstrumented_modules=1")
    for command in (
        ["cmake", "--preset", preset],
        ["cmake", "--build", "--preset", preset],
        ["ctest", "--test-dir", f"build/{preset}", "--output-on-failure", "--no-tests=error"],
    ):
        subprocess.run(command, cwd=root, check=True)


def test_fuzzers_find_nothing(root):
    subprocess.run([sys.executable, root / "tests/fuzz/fuzz.py", "--seconds", "60"], check=True)
