"""Operators, code generation and the compiler go by the policy, never by what a device is."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
CHECKED = ("ops/cl", "ops/codegen", "runtime/compiler", "runtime/planner", "runtime/passes")
EXEMPT = ("ops/cl/targets", "ops/cl/nvidia")
BRANDS = "nvidia|mali|adreno|qualcomm|amd|intel|powervr|oclgrind|pocl|h100|a100"
# Looking at what a device is. Its name may still go into a message or a cache key.
ASKS = re.compile(
    r"nvidia_capability|DeviceType|family_name|\bFamily\b|\bHardware::|\bProfile\b|targets/family\.h"
    r"|unified_memory|builds_ptx|\.ptx\b|UsesPtx|-cl-nv-"
    r"|(device|limits|info|info\(\))(\.|->)type\b"
    r"|(device|limits|info|info\(\))(\.|->)(name|vendor|platform)( *[!=]=|\.(find|starts|ends))"
    r"|model\.target *[!=]="
    rf'|"[^"/]*\b(?i:{BRANDS})(\b|_)[^"/]*"'
)


def offences(text):
    return [line for line in text.splitlines() if ASKS.search(line.split("//")[0])]


def test_no_source_tests_a_vendor_or_family():
    files = [
        file
        for folder in CHECKED
        for file in (ROOT / folder).rglob("*")
        if file.suffix in (".cc", ".h") and not str(file.relative_to(ROOT)).startswith(EXEMPT)
    ]
    assert len(files) > 50
    assert {str(file): lines for file in files if (lines := offences(file.read_text()))} == {}


@pytest.mark.parametrize(
    "line",
    [
        'if (context.target.family_name == "Acme") {',
        "return context.options.device.type == ocl::DeviceType::kCpu;",
        "if (limits.nvidia_capability >= 80) {",
        'device.info().platform != "Oclgrind"',
        'absl::StrContains(text, "adreno")',
        'context.Works("nvidia_mma")',
        "context.code.ptx ? 1024 : 128",
    ],
)
def test_each_way_of_asking_is_seen(line):
    assert offences(line) == [line]
