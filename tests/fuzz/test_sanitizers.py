"""Builds with sanitizers, which take long."""

import subprocess
import sys

import pytest

pytestmark = pytest.mark.full

THREADED_PROGRAMS = ["driver", "frontend"]


def build_and_test(root, preset, targets, pattern):
    for command in (
        ["cmake", "--preset", preset],
        ["cmake", "--build", f"build/{preset}", "--target", *targets],
        ["ctest", "--test-dir", f"build/{preset}", "-R", pattern, "-V", "--no-tests=error"],
    ):
        subprocess.run(command, cwd=root, check=True)


def test_unit_tests_are_clean_under_asan_and_ubsan(root, monkeypatch):
    # PoCL and its LLVM are not instrumented, and keep memory until the process ends.
    monkeypatch.setenv("ASAN_OPTIONS", "detect_leaks=0:allocator_may_return_null=1")
    # The fuzzers' build has both sanitizers, which saves a second one.
    build_and_test(root, "fuzz", ["all"], ".")


def test_threads_are_clean_under_tsan(root):
    targets = [f"{name}_test" for name in THREADED_PROGRAMS]
    build_and_test(root, "tsan", targets, "|".join(THREADED_PROGRAMS))


def test_fuzzers_find_nothing(root):
    subprocess.run([sys.executable, root / "tests/fuzz/fuzz.py", "--seconds", "60"], check=True)
