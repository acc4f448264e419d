"""Measures onnx-run."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import model_folder
import numpy as np
from numpy.typing import NDArray

from benchmarking import workloads
from benchmarking.results import relative_l2

REL_L2_BOUNDS = {
    "fp32": model_folder.FLOAT_TOLERANCE,
    "tf32": 1e-2,
    "fp16": 1e-2,
    "int8": model_folder.QUANTIZED_TOLERANCE,
}
KEPT_FIELDS = (
    "median_ms",
    "p90_ms",
    "first_run_ms",
    "kernel_ms",
    "launches",
    "host_nodes",
    "arena_bytes",
    "arena_lower_bound_bytes",
    "device_bytes",
)
MATMUL_RUNS = 9
STARTS = 3
NO_DRIVER_CACHES = {"CUDA_CACHE_DISABLE": "1", "POCL_KERNEL_CACHE": "0"}
# A child's peak starts from its parent's, so a small process has to stand between.
PRINT_PEAK_KIB = (
    "import resource, subprocess, sys;"
    "subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL);"
    "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
)


@dataclass
class OnnxRun:
    program: Path
    work: Path
    # Given to every command that runs a model.
    flags: Sequence[str]
    timeout: float
    runs: int = 1
    # Where to save each model's launch times, if anywhere.
    profiles: Path | None = None

    def device(self, selector: str | None) -> dict[str, Any]:
        choice = ["--device", selector] if selector else []
        listing = json.loads(self._execute([self.program, "devices", "--json", *choice]))
        device: dict[str, Any] = listing["devices"][listing["default"]]
        return device

    def version(self) -> str:
        return self._execute([self.program, "--version"]).split()[-1]

    def time_model(self, name: str, precision: str) -> dict[str, float]:
        folder = self._exported(name)
        report, output = self._bench(folder, precision, self.runs, self.profiles is not None)
        values = {name: report[name] for name in KEPT_FIELDS if name in report}
        (expected,) = model_folder.read_tensors(folder, "output").values()
        bound = REL_L2_BOUNDS[precision]
        return {**values, "rel_l2": relative_l2(output, expected), "rel_l2_bound": bound}

    def time_matmul(self, product: workloads.MatMul) -> dict[str, float]:
        folder = product.folder(self.work)
        report, output = self._bench(folder, product.precision, min(self.runs, MATMUL_RUNS), True)
        launches = [x for x in report["profile"] if x["nodes"][0]["op"].startswith("MatMul")]
        operations = 2 * product.size**3
        if sum(launch["flops"] for launch in launches) < operations:
            raise RuntimeError("the plan computes only the checked rows")
        milliseconds = sum(launch["time_ms"] for launch in launches)
        return {
            "kernel_ms": milliseconds,
            "tera_ops": operations / milliseconds / 1e9,
            "rel_l2": relative_l2(output, np.load(folder / "checked_rows.npy")),
            "rel_l2_bound": 0.0
            if product.precision == "int8"
            else REL_L2_BOUNDS[product.precision],
        }

    def time_startup(self, name: str) -> dict[str, float]:
        """From process start to exit, with one run between. A one-node model shows the floor."""
        folder = self._exported(name)
        command = [self.program, *self._model_arguments(folder)]
        self._execute(command)  # Fills the driver's own cache.
        return {
            "warm_s": statistics.median(self._seconds(command, {}) for _ in range(STARTS)),
            "cold_s": self._cold_seconds(folder),
            "cold_floor_s": self._cold_seconds(workloads.write_one_node(self.work)),
        }

    def measure_memory(self, name: str) -> dict[str, float]:
        folder = self._exported(name)
        extra = self._peak_bytes(folder) - self._peak_bytes(workloads.write_one_node(self.work))
        return {"extra_bytes": extra, "file_bytes": (folder / "model.onnx").stat().st_size}

    def _exported(self, name: str) -> Path:
        if not model_folder.is_complete(self.work / name):
            raise RuntimeError("the export failed")
        return self.work / name

    def _model_arguments(self, folder: Path, cache: Path | None = None) -> list[str | Path]:
        inputs = [f"--input={file}" for file in model_folder.tensor_files(folder, "input")]
        cache_flag = f"--cache-dir={cache or self.work / 'cache'}"
        return [folder / "model.onnx", *inputs, cache_flag, "--quiet", *self.flags]

    def _bench(
        self, folder: Path, precision: str, runs: int, profile: bool
    ) -> tuple[dict[str, Any], NDArray[Any]]:
        command = [self.program, "bench", *self._model_arguments(folder), "--no-transfer", "--json"]
        command += [f"--runs={runs}", f"--warmup={max(1, runs // 5)}"]
        if precision != "int8":
            command.append(f"--precision={precision}")
        if profile:
            command.append("--profile")
        with tempfile.TemporaryDirectory(dir=self.work) as outputs:
            text = self._execute([*command, f"--output-dir={outputs}"])
            output = np.load(Path(outputs) / "output_0.npy")
        if self.profiles is not None:
            self.profiles.mkdir(parents=True, exist_ok=True)
            (self.profiles / f"{folder.name}.{precision}.json").write_text(text)
        return json.loads(text), output

    def _peak_bytes(self, folder: Path) -> int:
        command = [self.program, *self._model_arguments(folder)]
        self._execute(command)  # Leaves the driver's compiler out of the measurement.
        return 1024 * int(self._execute([sys.executable, "-S", "-c", PRINT_PEAK_KIB, *command]))

    def _cold_seconds(self, folder: Path) -> float:
        times = []
        for _ in range(STARTS):
            with tempfile.TemporaryDirectory(dir=self.work) as cache:
                command = [self.program, *self._model_arguments(folder, Path(cache))]
                times.append(self._seconds(command, NO_DRIVER_CACHES))
        return statistics.median(times)

    def _seconds(self, command: Sequence[str | Path], environment: Mapping[str, str]) -> float:
        start = time.perf_counter()
        self._execute(command, environment)
        return time.perf_counter() - start

    def _execute(
        self, command: Sequence[str | Path], environment: Mapping[str, str] | None = None
    ) -> str:
        result = subprocess.run(
            command,
            env={**os.environ, **(environment or {})},
            capture_output=True,
            text=True,
            timeout=self.timeout,
            check=False,
        )
        if result.returncode != 0:
            raise RuntimeError(f"exit status {result.returncode}: {result.stderr.strip()[-2000:]}")
        return result.stdout
