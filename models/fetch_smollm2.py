#!/usr/bin/env python3
"""Fetches SmolLM2-135M-Instruct from Hugging Face, and exports it with 4-bit weights."""

import argparse
import subprocess
import sys
import tempfile
from importlib import metadata
from pathlib import Path

CHECKPOINT = "HuggingFaceTB/SmolLM2-135M-Instruct"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--output", type=Path, default=Path(__file__).parent / "downloads")
    folder = parser.parse_args().output.resolve() / "smollm2-int4"

    # As a script, since importing the package would load its runtime, which is not needed.
    builder = metadata.distribution("onnxruntime-genai").locate_file(
        "onnxruntime_genai/models/builder.py"
    )
    with tempfile.TemporaryDirectory() as cache:
        flags = ["-m", CHECKPOINT, "-o", str(folder), "-p", "int4", "-e", "cpu", "-c", cache]
        command = [sys.executable, str(builder), *flags, "--extra_options", "hf_token=false"]
        subprocess.run(command, check=True)
    print(f"Wrote {folder}")


if __name__ == "__main__":
    main()
