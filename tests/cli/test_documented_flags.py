"""The manual of the command line names no flag that the program lacks."""

import re

FLAG = r"--[a-z][a-z0-9-]*"


def test_every_flag_of_the_manual_is_in_a_help_text(onnx_run, root):
    manual = (root / "docs/cli.md").read_text()
    commands = re.findall(r"^\| `onnx-run (\w+)", manual, re.MULTILINE)
    helps = "".join(onnx_run(command, "--help").stdout for command in commands)
    assert set(re.findall(f"`({FLAG})", manual)) - set(re.findall(FLAG, helps)) == set()
