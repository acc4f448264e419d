"""Runs onnx-run and measures what the process used."""

import os
import subprocess
import sys
from collections import namedtuple

Run = namedtuple("Run", "status errors seconds peak_bytes")


def measured_run(build_dir, *arguments):
    """The seconds are processor time, which a busy machine does not inflate."""
    # A process's peak memory starts at its parent's, so a bare interpreter stands in between.
    command = [sys.executable, "-I", "-S", __file__, build_dir / "onnx-run", *map(str, arguments)]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    status, seconds, peak_bytes = result.stdout.split()
    return Run(int(status), result.stderr, float(seconds), int(peak_bytes))


def print_usage_of(command):
    _, status, usage = os.wait4(subprocess.Popen(command, stdout=subprocess.DEVNULL).pid, 0)
    print(os.waitstatus_to_exitcode(status), usage.ru_utime + usage.ru_stime, usage.ru_maxrss << 10)


if __name__ == "__main__":
    print_usage_of(sys.argv[1:])
