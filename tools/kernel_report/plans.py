"""Finds the programs that models launch on a target."""

import json
import os
import subprocess
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import random_networks
from decoder import Decoder

ROOT = Path(__file__).resolve().parents[2]


@dataclass(frozen=True)
class Workload:
    name: str
    model: Path
    inputs: Path | None = None


@dataclass
class Program:
    source: Path
    variant: str
    parameters: str = ""
    # Each as "WORKLOAD PRECISION".
    users: list[str] = field(default_factory=list)


def workload_of(path: Path) -> Workload:
    has_inputs = (path / "test_data_set_0").is_dir()
    return Workload(path.stem if path.is_file() else path.name, path, path if has_inputs else None)


def standard_workloads(folder: Path) -> list[Workload]:
    """MobileNetV2 and ResNet-50, also in int8, and one layer of a 4-bit decoder."""
    workloads = [workload_of(path) for path in random_networks.save_all(folder)]
    for dtype in "float32", "float16":
        decoder = Decoder(layers=1, vocabulary=1024, dtype=dtype)
        model = decoder.save(folder / f"decoder-{dtype}.onnx")
        for step, count, past in ("prompt", 128, 0), ("token", 1, 512):
            inputs = folder / f"decoder-{dtype}-{step}.npz"
            np.savez(inputs, **decoder.feeds(count, past))  # type: ignore[arg-type, unused-ignore]
            workloads.append(Workload(inputs.stem, model, inputs))
    return workloads


def dump_programs(
    workloads: list[Workload], target: str, precisions: list[str], flags: list[str], folder: Path
) -> list[Program]:
    """Those of every run. Programs that only prepare weights are left out."""
    onnx_run = ROOT / os.environ.get("ONNXCL_BUILD", "build/release") / "onnx-run"
    programs: dict[str, Program] = {}
    for workload in workloads:
        for precision in precisions:
            command: list[str | Path] = [onnx_run, "inspect", workload.model, "--plan", "--json"]
            command += ["--device", "reference", "--target", target, "--precision", precision]
            command += ["--dump-kernels", folder, *flags]
            command += ["--input", workload.inputs] if workload.inputs else []
            result = subprocess.run(command, capture_output=True, text=True, check=False)
            if result.returncode != 0:
                raise SystemExit(f"{workload.name} in {precision}: {result.stderr}")
            user = f"{workload.name} {precision}"
            for step in json.loads(result.stdout)["plan"]:
                if name := step.get("file"):
                    new = Program(folder / name, step["variant"], step["parameters"])
                    users = programs.setdefault(name, new).users
                    users += [] if user in users else [user]
    return sorted(programs.values(), key=lambda program: (program.variant, program.parameters))
