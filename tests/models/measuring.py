"""Runs onnx-run and measures what the process used."""

import os
import subprocess
from collections import namedtuple

Run = namedtuple("Run", "status errors seconds peak_bytes")


def measured_run(build_dir, *arguments):
    """The seconds are processor time, which a busy machine does not inflate."""
    command = [build_dir / "onnx-run", *map(str, arguments)]
    pipes = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, text=True, **pipes) as process:
        errors = process.stderr.read()
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
    return Run(process.returncode, errors, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024)
