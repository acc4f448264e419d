"""Shared by the tests of the library as applications get it."""

import os
import re
import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BINDINGS = ROOT / "runtime/bindings"
DEMO = ROOT / "models/demo"


def run(*command, env=None, cwd=None, timeout=600):
    """Everything that a successful command prints."""
    result = subprocess.run(
        list(map(str, command)),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        env={**os.environ, **(env or {})},
        cwd=cwd,
        timeout=timeout,
        check=False,
    )
    assert result.returncode == 0, result.stdout
    return result.stdout


def samples(page, language):
    text = (ROOT / "docs" / page).read_text()
    found = re.findall(rf"^```{language}\n(.*?)^```", text, re.MULTILINE | re.DOTALL)
    assert found, f"{page} has no {language} sample"
    return found


def declared_functions():
    header = (BINDINGS / "c/include/onnxcl/onnxcl.h").read_text()
    return set(re.findall(r"^ONNXCL_API [^(]*\b(onnxcl_\w+)\(", header, re.MULTILINE))


def exported_symbols(library):
    rows = map(str.split, run("readelf", "--dyn-syms", "--wide", library).splitlines())
    return {row[7] for row in rows if len(row) == 8 and row[6].isdigit() and row[4] != "LOCAL"}


def needed_libraries(library):
    return set(re.findall(r"Shared library: \[([^.]+)", run("readelf", "--dynamic", library)))
